"""Detection of a document's format, and extraction of its messages to learn or its entries to teach."""

from collections.abc import Sequence

from predictor.errors import InputError
from predictor.importers import chat, json_formats
from predictor.importers.columns import extract_entries, extract_messages
from predictor.importers.mail import is_mail, parse_mail
from predictor.importers.prose import reject_conversation, reject_syntax
from predictor.importers.speakers import UNIDENTIFIED_SPEAKER, Utterance, mask_false_speakers, select_messages
from predictor.importers.table import Table, is_table
from predictor.importers.transcript import parse_transcript
from predictor.language.wordlist import parse_word_list
from predictor.text.normalization import normalize_whitespace
from predictor.text.parser import Turn
from predictor.text_files import get_line_number, reject_markup, strip_formatting
from predictor.validation import validate_string

__all__ = ["parse_document", "parse_entries", "select_messages"]

_CONVERSATION_ERROR = "this is a chat, a log or mail, which would be stored word for word; learn it instead"


def parse_document(
    text: str, speaker: str | None = None, column: str | None = None, suffix: str = "", data: bytes = b""
) -> Sequence[Utterance]:
    """Detect the format of the document `text`, and return the messages of all its speakers, in order.

    Args:
        text: The decoded document.
        speaker: The user's name in the document. It guides detection; `select_messages` does the selecting.
        column: The name or 1-based number of the column that contains the messages, for a table.
        suffix: The file name's extension, if the document is a file.
        data: The file's undecoded bytes. Mail needs them, because each part declares its own encoding.

    Raises:
        InputError: `text` is neither a known format nor plain text, or needs `speaker` or `column`.
    """
    for name, value in [("speaker", speaker), ("column", column)]:
        validate_string(name, "" if value is None else value)
    text = strip_formatting(text)
    if is_mail(text):
        return list(parse_mail(data if data and b"\0" not in data else text))
    root = json_formats.load_json_object(text)
    if (utterances := json_formats.parse_board_log(root)) is not None:
        return utterances
    if (turns := _parse_chat(text, root)) is not None:
        return _require_speaker(mask_false_speakers(turns, speaker, has_name_field=True), speaker)
    if (entries := _parse_vocabulary(text, root, suffix)) is not None:
        return [(None, entry) for entry, _ in entries]
    reject_markup(text, suffix)
    if column is not None or is_table(text, suffix):
        return _parse_table_messages(text, speaker, column)
    return _parse_lines(text, speaker)


def parse_entries(text: str, suffix: str = "") -> list[tuple[str, str]]:
    """Return the (entry, shortcut) pairs to teach from `text`: a board, a word list, a table or plain lines.

    `suffix` is the file name's extension. An entry with no shortcut has "".

    Raises:
        InputError: `text` is a conversation, or is neither a known format nor plain text.
    """
    text = strip_formatting(text)
    root = json_formats.load_json_object(text)
    if (entries := _parse_vocabulary(text, root, suffix)) is not None:
        return entries
    if is_mail(text) or _parse_chat(text, root) is not None or json_formats.parse_board_log(root) is not None:
        raise InputError(_CONVERSATION_ERROR)
    reject_markup(text, suffix)
    if is_table(text, suffix):
        entries = extract_entries(Table.parse(text))
        _reject_unless_plain_text("\n".join(entry for entry, _ in entries), unit="entry")
    else:  # individual lines may still have a shortcut after a tab
        _reject_unless_plain_text(text)
        entries = [
            (entry, shortcut)
            for line in text.splitlines()
            for entry, _, shortcut in [line.strip().partition("\t")]
        ]
    return [
        (entry, normalize_whitespace(shortcut).strip())
        for entry, shortcut in entries
        if normalize_whitespace(entry)
    ]


def _parse_chat(text: str, root: json_formats.JsonObject) -> list[Turn] | None:
    """Return the messages of `text`, whose JSON object is `root`, if a chat program exported it."""
    if root:
        return json_formats.parse_telegram_export(root)
    parsers = chat.parse_whatsapp, chat.parse_imessage, chat.parse_telegram
    return next((turns for parse in parsers if (turns := parse(text)) is not None), None)


def _parse_vocabulary(text: str, root: json_formats.JsonObject, suffix: str) -> list[tuple[str, str]] | None:
    """Return the (entry, shortcut) pairs if `root` is a board or `text` is a word list, or else None."""
    if (button_texts := json_formats.parse_board(root)) is not None:
        return [(button_text, "") for button_text in button_texts]
    return parse_word_list(text, suffix)


def _parse_table_messages(text: str, speaker: str | None, column: str | None) -> Sequence[Utterance]:
    """Return the messages in the table `text`. Its only column may be a chat that a spreadsheet has saved."""
    table = Table.parse(text, column)
    if len(indices := table.nonempty_columns) == 1:
        table.resolve_column(column)
        return _parse_lines("\n".join(table.get_cells(indices[0])), speaker, unit="row")
    return extract_messages(table, speaker, column)


def _parse_lines(text: str, speaker: str | None, unit: str = "line") -> Sequence[Utterance]:
    """Return the messages of `text`, a transcript or plain text. Errors call a line of it a `unit`."""
    reject_syntax(text, unit)
    if (turns := parse_transcript(text, assume_transcript=speaker is not None)) is not None:
        return _require_speaker(mask_false_speakers(turns, speaker, has_name_field=False), speaker)
    reject_conversation(text, unit)
    if speaker is not None:
        raise InputError(
            "speaker is set, but this text names no speakers; it is not a recognised chat or mail"
        )
    return [(None, line) for line in text.splitlines()]


def _reject_unless_plain_text(text: str, unit: str = "line") -> None:
    """Raise `InputError` if `text` is a conversation or has program syntax. Errors call a line a `unit`."""
    reject_syntax(text, unit)
    if turns := parse_transcript(text, assume_transcript=False):
        line_number = get_line_number(text, max(0, text.find(turns[0].speaker)))
        raise InputError(f"{unit} {line_number} starts with a speaker's name, so {_CONVERSATION_ERROR}")
    reject_conversation(text, unit)


def _require_speaker(utterances: list[Utterance], speaker: str | None) -> list[Utterance]:
    """Return `utterances`, or raise `InputError` if `speaker` is None and only one person speaks in them.

    That person may be the partner. `select_messages` raises the error if several people speak.
    """
    names = {name for name, _ in utterances if name}
    if speaker is None and len(names) == 1 and UNIDENTIFIED_SPEAKER not in names:
        raise InputError(
            f"the only speaker here is {names.pop()}; if that is you, set speaker to that name",
            code="speaker_required",
        )
    return utterances
