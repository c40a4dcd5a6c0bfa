"""Parsing of the JSON formats: Open Board Format boards and logs, and Telegram Desktop's export."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import regex

from predictor.errors import InputError
from predictor.importers.speakers import BLANK_SPEAKER, THIRD_PARTY, Utterance
from predictor.text.parser import Turn
from predictor.text_files import get_line_number

type JsonObject = dict[str, Any]

_OBJECT_START_PATTERN = regex.compile(r'\s*+(?:/\*.*?\*/\s*+)?+(?=\{\s*+")', regex.S)  # a log has a comment
_COMMAND_PATTERN = regex.compile(r"[+:]\p{L}")  # an action that is stored as a vocalization, such as ":clear"
# The types of Telegram's text entities that are the sender's own words, unlike a quotation or a mention.
_OWN_ENTITY_TYPES = ("plain", "bold", "italic", "underline", "strikethrough", "spoiler", "text_link")


def load_json_object(text: str) -> JsonObject:
    """Return the JSON object in `text`, or an empty one if `text` does not start like a JSON object.

    Raises:
        InputError: `text` starts like a JSON object, but is not valid.
    """
    if not (start := _OBJECT_START_PATTERN.match(text)):
        return {}
    try:
        return dict(json.loads(text[start.end() :]))
    except (ValueError, RecursionError) as error:
        line_number = get_line_number(text, start.end() + getattr(error, "pos", 0))
        raise InputError(f"this is JSON, and line {line_number} is not valid; export it again") from None


def parse_board(root: JsonObject) -> list[str] | None:
    """Return the distinct texts that the buttons of the board `root` speak, or None if it is not a board.

    A button speaks its vocalization, or else its label. It speaks nothing if it has an action, or if it opens
    another board and has no vocalization.
    """
    if not regex.match(r"open-board-\d", _get_string(root, "format")) or "buttons" not in root:
        return None
    texts = (
        _get_string(button, "vocalization")
        or ("" if button.get("load_board") else _get_string(button, "label"))
        for button in _get_objects(root, "buttons")
        if not button.get("action") and not button.get("actions")
    )
    return list(
        dict.fromkeys(" ".join(text.split()) for text in texts if text and not _COMMAND_PATTERN.match(text))
    )


def parse_board_log(root: JsonObject) -> list[Utterance] | None:
    """Return the utterances in `root`, or None if it is not an Open Board log.

    An utterance that a partner modeled on the user's device is attributed to `THIRD_PARTY`.

    Raises:
        InputError: The log is anonymized, or has no utterances.
    """
    if not _get_string(root, "format").startswith("open-board-log-"):
        return None
    if root.get("anonymized"):
        raise InputError("this Open Board log is anonymized, so its words are masked; export the full log")
    utterances: list[Utterance] = [
        (THIRD_PARTY if event.get("modeling") else None, _get_string(event, "text"))
        for session in _get_objects(root, "sessions")
        for event in _get_objects(session, "events")
        if event.get("type") == "utterance" and not event.get("redacted")
    ]
    if not utterances:
        raise InputError("this Open Board log has no utterance events; button presses are not learned")
    return utterances


def parse_telegram_export(root: JsonObject) -> list[Turn] | None:
    """Return the messages in `root`, or None if it is not Telegram's export of one chat or of an account.

    People who have the same name are distinguished by their ID in parentheses.
    """
    chats = [root, *_get_objects(root.get("chats"), "list"), *_get_objects(root.get("left_chats"), "list")]
    messages = [
        message
        for chat in chats
        for message in _get_objects(chat, "messages")
        if message.get("type") == "message" and "from" in message and "text" in message
    ]
    senders = [
        (_get_string(message, "from") or BLANK_SPEAKER, str(message.get("from_id"))) for message in messages
    ]
    id_counts = Counter(name for name, _ in set(senders))
    turns: list[Turn] = []
    for message, (name, sender_id) in zip(messages, senders, strict=True):
        turns += _split_telegram_message(message, name if id_counts[name] == 1 else f"{name} ({sender_id})")
    return turns if messages else None


def _split_telegram_message(message: JsonObject, sender: str) -> Iterator[Turn]:
    """Yield the quotation in `message` as `THIRD_PARTY`'s, then its text as `sender`'s unless forwarded."""
    parts = message["text"] if isinstance(message["text"], list) else [message["text"]]
    entities = [part if isinstance(part, dict) else {"type": "plain", "text": part} for part in parts]
    is_forwarded = any(key in message for key in ("forwarded_from", "saved_from", "via_bot"))
    for name, types in (
        (THIRD_PARTY, ("blockquote",)),
        (THIRD_PARTY if is_forwarded else sender, _OWN_ENTITY_TYPES),
    ):
        text = "".join(str(entity.get("text") or "") for entity in entities if entity.get("type") in types)
        if text.strip():
            yield Turn(name, text)


def _get_objects(parent: object, key: str) -> list[JsonObject]:
    """Return the objects in the array `parent[key]`, or [] if there is no such array."""
    items = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _get_string(parent: JsonObject, key: str) -> str:
    """Return the string or number `parent[key]` as a stripped string, or "" for any other value."""
    value = parent.get(key)
    return str(value).strip() if type(value) in (str, int, float) else ""
