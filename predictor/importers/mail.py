"""Parsing of mail (.eml and .mbox) into each sender's text, without quotations or signatures."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.errors import MessageError
from email.header import decode_header
from email.message import Message
from email.utils import parseaddr
from functools import cache

import regex

from predictor.importers.patterns import compile_boilerplate_pattern, compile_term_pattern
from predictor.importers.speakers import THIRD_PARTY, normalize_name
from predictor.text.parser import Turn
from predictor.text_files import decode_text

MAX_HEADER_CHARACTERS = 1 << 16
MAX_FIELD_CHARACTERS = 1000  # the prefix of a From or Subject field that is decoded
MAX_QUOTATION_CHARACTERS = 1000  # the prefix of a quotation that is returned as the previous turn

_HEADERS_PATTERN = regex.compile(r"\s*+(?:From(?: .*)?\n)?((?:[!-9;-~]++:.*+\n(?:[ \t]++\S.*+\n)*+)++)\s*?\n")
_FROM_HEADER_PATTERN = regex.compile(r"^From:.*(?:\n[ \t].*)?@", regex.I | regex.M)
# Thunderbird writes neither a sender nor a date after "From".
_MBOX_SEPARATOR_PATTERN = regex.compile(rb"^From(?: *+-? *+| (?=.*\d).*+)\n(?=[!-9;-~]++:)", regex.M)
_MBOX_ESCAPE_PATTERN = regex.compile(r"^>(?=From )", regex.M)  # added to lines that resemble a separator
_DELETED_STATUS_PATTERN = regex.compile(r"\w{3}[89a-f]", regex.I)  # X-Mozilla-Status with the flag 0x0008
# Mail programs declare these for text that is really Windows-1252 or UTF-8.
_UNRELIABLE_CHARSETS = ("us-ascii", "iso-8859-1", "latin-1", "windows-1252")
_INVISIBLE_PATTERN = regex.compile(r"[\ufeff\u200b\u200e\u200f\u202a-\u202e]")
# A line that starts with ">", and the end of a long one that was wrapped without it.
_QUOTED_LINE_PATTERN = regex.compile(r"^[ \t]*+>(?:.{60,}+\n\p{Ll}.{0,30}+(?=\n>)|.*)\n?", regex.M)
_QUOTE_START_PATTERN = regex.compile(r"\s*+>")
# The line above a signature, or above the mail that is being answered.
_DIVIDER_PATTERN = regex.compile(r"^(?:--|[-_]{8,}+)$", regex.M)
_LINE_WRAP_PATTERN = regex.compile(r"\n(?<=.{45}\n)(?=\S)")  # after a long line, the mail program added it
_QUOTATION_SELECTOR = "blockquote, .gmail_quote, .yahoo_quoted, .moz-forward-container, .protonmail_quote"
_BOILERPLATE_SELECTOR = "head, .gmail_signature, .moz-cite-prefix, .moz-signature, #Signature"
_BLOCK_TAGS = ["p", "div", "li", "tr", "h1", "h2", "h3", "br"]


def is_mail(text: str) -> bool:
    """Return whether `text` starts with mail headers that include a From address."""
    headers = _HEADERS_PATTERN.match(regex.sub(r"\r\n?", "\n", text[:MAX_HEADER_CHARACTERS]))
    return bool(headers and _FROM_HEADER_PATTERN.search(headers[1]))


def parse_mail(source: str | bytes) -> Iterator[Turn]:
    """Yield a turn for each mail in `source`, with its From header, "Name <address>", as the speaker.

    A turn of `THIRD_PARTY` precedes it, with its subject and what it quotes, which may ask for a secret.
    """
    data = source.encode(errors="replace") if isinstance(source, str) else source
    parse_sender = cache(_parse_sender)
    for raw_mail in filter(bytes.strip, _MBOX_SEPARATOR_PATTERN.split(regex.sub(rb"\r\n?", b"\n", data))):
        try:
            # The default policy is used because the modern one parses every header, which is much slower.
            mail = message_from_bytes(raw_mail.lstrip())
            sender = parse_sender(_get_field(mail, "from"))
            subject = _decode_field(_get_field(mail, "subject"))
            body = _extract_body(mail, is_decoded=isinstance(source, str))
        except LookupError, ValueError, MessageError, RecursionError:
            continue  # one malformed mail must not abort the import of a whole mailbox
        if not sender or _DELETED_STATUS_PATTERN.match(_get_field(mail, "x-mozilla-status")):
            continue
        text, quotation = _split_quotations(body)
        if not quotation and _is_inline_forward(mail, subject):
            text, quotation = "", text  # nothing marks where the forwarded text starts
        if context := f"{subject}\n{quotation[:MAX_QUOTATION_CHARACTERS]}".strip():
            yield Turn(THIRD_PARTY, context)
        if text := _LINE_WRAP_PATTERN.sub(" ", _strip_signature(text)).strip():
            yield Turn(sender, text)


def _parse_sender(field: str) -> str:
    """Return the From header `field` in the form "Name <address>", or "" if it has no address."""
    name, address = parseaddr(field)
    return address and normalize_name(f"{_decode_field(name)} <{address}>")


def _is_inline_forward(mail: Message, subject: str) -> bool:
    """Return whether `subject` marks `mail` as forwarded, and the original is not attached."""
    prefix, colon, _ = subject.partition(":")
    is_forward = colon and compile_term_pattern("labels", "forward_prefixes").fullmatch(prefix.strip())
    return bool(is_forward) and all(part.get_content_maintype() != "message" for part in mail.walk())


def _get_field(mail: Message, name: str) -> str:
    """Return the header of `mail` with the lowercase `name`, on one line, or "" if it is absent."""
    value = next((value for key, value in mail.raw_items() if key.lower() == name), "")[:MAX_FIELD_CHARACTERS]
    if not value.isascii():
        value = decode_text(value.encode(errors="surrogateescape"), "a mail")
    return " ".join(value.split())


def _decode_field(value: str) -> str:
    """Return the header text `value` with its RFC 2047 encoded words decoded."""
    return "".join(
        part if isinstance(part, str) else _decode_bytes(part, charset)
        for part, charset in decode_header(value)
    )


def _decode_bytes(data: bytes, charset: str | None) -> str:
    """Decode `data` with its declared `charset` or, if that is missing or wrong, like a text file."""
    if charset and charset not in _UNRELIABLE_CHARSETS:
        with suppress(LookupError, UnicodeError):
            return data.decode(charset)
    return data.decode() if data.isascii() else decode_text(data, "a mail")


def _iter_inline_parts(part: Message) -> Iterator[Message]:
    """Yield the leaf parts of `part` that are neither attachments nor inside an enclosed mail."""
    if part.get_content_disposition() == "attachment":
        return
    if part.get_content_maintype() != "multipart":
        yield part
        return
    for subpart in part.get_payload():
        if isinstance(subpart, Message):
            yield from _iter_inline_parts(subpart)


def _extract_body(mail: Message, *, is_decoded: bool) -> str:
    """Return the body of `mail` as plain text, with no invisible characters or trailing whitespace.

    If `is_decoded`, the mail was read as text and re-encoded in UTF-8, so its declared charset applies only
    to base64 and quoted-printable content.
    """
    parts_by_type = {part.get_content_type(): part for part in reversed(list(_iter_inline_parts(mail)))}
    body = parts_by_type.get("text/plain", parts_by_type.get("text/html"))
    if body is None or not isinstance(payload := body.get_payload(decode=True), bytes):
        return ""
    is_encoded = _get_field(body, "content-transfer-encoding").lower() in ("base64", "quoted-printable")
    text = _decode_bytes(payload, "utf-8" if is_decoded and not is_encoded else body.get_content_charset())
    if body.get_content_subtype() == "html":
        text = _convert_html_to_text(text)
    text = _MBOX_ESCAPE_PATTERN.sub("", _INVISIBLE_PATTERN.sub("", text))
    return "\n".join(line.rstrip() for line in text.splitlines())


def _convert_html_to_text(html: str) -> str:
    """Return the text of `html`, one paragraph per block element, with ">" before each quotation element."""
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):  # a warning would quote the private text
        soup = BeautifulSoup(" ".join(html.split()), "html.parser")
    for tag in soup.select(_BOILERPLATE_SELECTOR):
        tag.clear()
    for tag in soup.select(_QUOTATION_SELECTOR):
        tag.string = f"\n> {tag.get_text(' ')}\n"
    for tag in soup.find_all("hr"):
        tag.string = f"\n{'_' * 8}\n"
    for tag in soup.find_all(_BLOCK_TAGS):
        tag.insert(0, "\n")
        tag.append("\n")
    return "\n\n".join(filter(None, map(str.strip, soup.get_text().split("\n"))))


def _split_quotations(body: str) -> tuple[str, str]:
    """Return the text of `body` that its sender wrote, and the text that it quotes or forwards.

    A quotation whose lines are not marked with ">" is assumed to extend to the end of the mail.
    """
    parts, offset, unmarked_quotation = [], 0, ""
    for heading in compile_boilerplate_pattern("quotations").finditer(body):
        parts.append(body[offset : heading.start()])
        offset = heading.end()
        if not _QUOTE_START_PATTERN.match(body, offset):
            unmarked_quotation = body[heading.start() :]
            break
    else:
        parts.append(body[offset:])
    text = "".join(parts)
    quotation = "".join(_QUOTED_LINE_PATTERN.findall(text)) + unmarked_quotation
    return _QUOTED_LINE_PATTERN.sub("", text).strip(), quotation.strip()


def _strip_signature(text: str) -> str:
    """Return `text` up to its first divider, or its first closing formula after the first line."""
    matches = _DIVIDER_PATTERN.search(text), compile_boilerplate_pattern("signatures").search(text, pos=1)
    return text[: min((match.start() for match in matches if match), default=None)]
