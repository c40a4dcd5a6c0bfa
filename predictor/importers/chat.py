"""Parsing of chats whose messages have timestamps: WhatsApp, Signal, Telegram Desktop and iMessage."""

from collections import Counter
from collections.abc import Iterator

import regex

from predictor.importers.patterns import (
    TIME_REGEX,
    TIMESTAMP_LINE_PATTERN,
    TIMESTAMP_REGEX,
    compile_boilerplate_pattern,
)
from predictor.importers.speakers import OWN_SPEAKER, THIRD_PARTY, is_name, normalize_name
from predictor.importers.table import join_cells
from predictor.text.parser import Turn
from predictor.text_files import SNIFF_CHARACTERS

# A chat has a message header within this many lines, or else more than this many headers.
MAX_TITLE_LINES = 5

_SYSTEM_TEXT_MARK = "\u200e"  # iOS puts this before text that no person wrote
_WHATSAPP_HEADER_PATTERN = regex.compile(
    rf"^[^\w\n]{{0,8}}{TIMESTAMP_REGEX}"
    r"(?:[\p{L}\p{M}\p{Zs}.'’]|\b-\b){0,24}"  # the period of the day: "in the evening", "après-midi"
    r"(?:\]|\p{Zs}[-–])\s",  # iOS ends a timestamp with a bracket, and Android with a dash
    regex.M,
)
_WHATSAPP_MESSAGE_PATTERN = regex.compile(
    r"(?P<speaker>[^:\n]{1,60}?)(?: in reply to [^:\n]{1,60})?:(?:\s|$)(?P<text>.*)", regex.S
)
_CSV_SYNTAX_PATTERN = regex.compile(r'[";\t]')  # occurs in a timestamp only if a spreadsheet saved the file
_TELEGRAM_HEADER_PATTERN = regex.compile(
    rf"^(.{{1,130}}),\p{{Zs}}\[(?=[^\]\n]{{0,40}}?{TIME_REGEX})[^\]\n]{{4,60}}+\]:?$", regex.M
)

_IMESSAGE_TIMESTAMP_REGEX = r"\p{L}{3}\s\d\d?,\s\d{4}\s{1,2}\d\d?:\d\d:\d\d\s[AP]M"
_IMESSAGE_HEADER_PATTERN = regex.compile(  # the indentation of a reply, the timestamp and the sender
    rf"^([ \t]*+)({_IMESSAGE_TIMESTAMP_REGEX})(?:\s\(.*\))?\n(.+)", regex.M
)
_IMESSAGE_TRAILER_PATTERN = regex.compile(  # reactions, or an announcement such as a renamed group
    rf"^[ \t]*+(?:Tapbacks|Reactions):$|\n\n{_IMESSAGE_TIMESTAMP_REGEX}", regex.M
)
_IMESSAGE_VERSION_PATTERN = regex.compile(  # precedes each version of an edited message
    rf"\A{_IMESSAGE_TIMESTAMP_REGEX} |^Edited .{{1,60}}? later: ", regex.M
)
# The first line of a link preview or of an app's message, whose other lines the sender did not write.
_IMESSAGE_PREVIEW_PATTERN = regex.compile(
    r"^(?:https?://\S++|.{1,40} message:|Lyrics:|SharePlay Message)$", regex.M
)

_QUOTATION_PATTERN = regex.compile(
    r"\A\s*+>\n(?s:.*?)\n>$"  # older Signal exports enclose a quotation in two lines of ">"
    r"|\A\s*?\n>.*+(?:\n.++)*+(?=\n\n.)"  # newer ones end it with a blank line
    r"|^>(?: .*)?$",
    regex.M,
)
_ATTACHMENT_OR_MENTION_PATTERN = regex.compile(
    rf"<[^<>\n]*+>$|{_SYSTEM_TEXT_MARK}.*|@\u2068[^\u2068\u2069]*+\u2069"
    r"|!?\[[^\[\]\n]*+\]\(\.?/?media/(?:[^()\n]|\(\d+\))*+\)",
    regex.M,
)


def parse_whatsapp(text: str) -> list[Turn] | None:
    """Return the messages of `text`, or None unless they look like "timestamp - Name: words".

    WhatsApp, signal-export and recent versions of Telegram Desktop write this form. A message extends to the
    next timestamp, and one with no speaker is a system notice.
    """
    if not _has_headers(text, _WHATSAPP_HEADER_PATTERN):
        return None
    if any(_CSV_SYNTAX_PATTERN.search(header) for header in _WHATSAPP_HEADER_PATTERN.findall(text)):
        text = join_cells(text)
    records = _WHATSAPP_HEADER_PATTERN.split(text)[1:]
    # The stripped characters are a spreadsheet's empty cells.
    matches = (_WHATSAPP_MESSAGE_PATTERN.match(record.rstrip(",;\t\n")) for record in records)
    if not (messages := [(match["speaker"], match["text"]) for match in matches if match]):
        return None  # a diary has timestamps too
    return [
        turn
        for speaker, body in messages
        if not body.startswith(_SYSTEM_TEXT_MARK)
        for turn in split_message(speaker, body)
    ]


def parse_telegram(text: str) -> list[Turn] | None:
    """Return the messages of `text`, or None unless each follows a line like "Name, [timestamp]"."""
    if not _has_headers(text, _TELEGRAM_HEADER_PATTERN):
        return None
    fields = _TELEGRAM_HEADER_PATTERN.split(text)
    messages = zip(fields[1::2], fields[2::2], strict=True)
    return [turn for speaker, body in messages for turn in split_message(speaker, body)]


def parse_imessage(text: str) -> list[Turn] | None:
    """Return the messages of `text`, or None if it is not the text output of imessage-exporter.

    The exporter writes a reply twice: indented below the message that it answers, and in chronological
    order. It is returned once. An edited message is returned in its last version.
    """
    if not _has_headers(text, _IMESSAGE_HEADER_PATTERN):
        return None
    fields = _IMESSAGE_HEADER_PATTERN.split(text)
    senders = [sender.strip() for sender in fields[3::4]]
    sender_counts = Counter(senders)
    has_receipts = " (Read by " in text
    if (
        not has_receipts
        and OWN_SPEAKER not in sender_counts
        and not any(count > 1 and is_name(normalize_name(sender)) for sender, count in sender_counts.items())
    ):
        return None  # in a diary, the line after a timestamp is no name
    records = list(zip(fields[1::4], fields[2::4], senders, fields[4::4], strict=True))
    top_level_keys = {(timestamp, sender) for indentation, timestamp, sender, _ in records if not indentation}
    turns: list[Turn] = []
    for indentation, timestamp, sender, body in records:
        if indentation:
            if (timestamp, sender) in top_level_keys:
                continue
            # A line that is not indented may be a later part of the message that was answered.
            body = "\n".join(line.strip() for line in body.split("\n") if line.startswith(indentation))
        body = _IMESSAGE_TRAILER_PATTERN.split(body, 1)[0].strip()
        body = _IMESSAGE_VERSION_PATTERN.split(body)[-1]
        turns += split_message(sender, _IMESSAGE_PREVIEW_PATTERN.split(body, 1)[0])
    return turns


def split_message(speaker: str, body: str) -> Iterator[Turn]:
    """Yield the non-blank parts of the chat message `body`, without notices, attachments or mentions.

    Only what `speaker` wrote is attributed to them. A quotation is attributed to `THIRD_PARTY`, as is all
    that follows a forwarding notice or a line with a timestamp, which may be the header of a pasted message.
    """
    quotation = "\n".join(_QUOTATION_PATTERN.findall(body)) if ">" in body else ""
    body = _QUOTATION_PATTERN.sub("", body) if quotation else body
    patterns = compile_boilerplate_pattern("forwards"), TIMESTAMP_LINE_PATTERN
    # The first line continues the header's line, so a timestamp there is the speaker's own text.
    matches = (pattern.search(body, pos=offset) for offset, pattern in enumerate(patterns))
    end = min((match.start() for match in matches if match), default=len(body))
    own_text = compile_boilerplate_pattern("notices").sub(
        "", _ATTACHMENT_OR_MENTION_PATTERN.sub("", body[:end])
    )
    for name, text in (THIRD_PARTY, quotation), (speaker, own_text), (THIRD_PARTY, body[end:]):
        if text := text.strip():
            yield Turn(name, text)


def _has_headers(text: str, header_pattern: regex.Pattern[str]) -> bool:
    """Return whether `header_pattern` matches near the start of `text`, or often after a longer preface."""
    sample = "\n".join(line for line in text.lstrip()[:SNIFF_CHARACTERS].split("\n") if line.strip())
    offsets = [header.start() for header in header_pattern.finditer(sample)]
    return len(offsets) > MAX_TITLE_LINES or (
        bool(offsets) and sample.count("\n", 0, offsets[0]) < MAX_TITLE_LINES
    )
