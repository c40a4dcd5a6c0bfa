"""Read and decode user-supplied text files, and reject files that are not plain text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import regex

from predictor.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipFile

MAX_FILE_BYTES = 64 << 20  # about ten million words
STANDARD_INPUT = Path("-")
SNIFF_CHARACTERS = 4096  # length of the prefix from which a text's format is detected

# Matches a NUL that indicates binary data. NULs that pad the end of a field do not match, and are removed.
_BINARY_PATTERN = regex.compile(r"\0[^\0\s,;\"]")
# UTF-8 that text in Windows-1252 does not contain by chance: a Latin letter, a punctuation mark, an emoji, a
# byte order mark, or two consecutive characters of another script.
_UTF8_SEQUENCE_PATTERN = regex.compile(
    rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x9e][\x80-\xbf]|\xf0\x9f|\xef\xbb\xbf|(?<=[a-z])\xcc[\x80-\xa7]"
    rb"|(?:[\xc6-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}){2}"
)
_COLOR_CODE_PATTERN = regex.compile(r"\x1b\[[\d;]*+m")
_CODE_FENCE_PATTERN = regex.compile(r"^```\w*+$", regex.M)
# Maps each format's name to its file suffixes and to a pattern that matches the start of its text.
_MARKUP_FORMATS = {
    "HTML": (".html .htm .xhtml", r"(?is)\s*(?:<!doctype html|<html\b)|\s*<(\w++)[^<>]*+>.*</\1>"),
    "XML": (".xml .plist .svg", r"\s*<[?!]"),
    "RTF": (".rtf", r"\s*\{\\rtf"),
    "JSON": (".json .jsonl .obf .obl", r'\s*(?:\[\s*)*\{\s*"|\s*\[\s*"'),
    "LaTeX": (".tex", r"\s*\\documentclass"),
    "subtitles": (".srt .vtt", r"WEBVTT\b|\s*\d+\s*\n[\d:,.]+ --> "),
}
_BINARY_FORMATS_BY_SIGNATURE = {b"%PDF-": "a PDF", b"\xd0\xcf\x11\xe0": "an Office document"}
_ZIP_SIGNATURE = b"PK\3\4"


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Return the text of the file at `path`, or of standard input for "-", with newlines normalized.

    Raises:
        InputError: The file is unreadable, larger than `max_bytes` or not plain text.
    """
    name = describe_path(path)
    with open_file_or_archive(path, max_bytes) as source:
        data = source if isinstance(source, bytes) else read_text_member(source, name, max_bytes)
    return decode_text(data, name)


@contextmanager
def open_file_or_archive(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Iterator[bytes | ZipFile]:
    """Yield the contents of the file at `path`, or of standard input for "-", or a `ZipFile` if it is one.

    An archive is read on demand and may have any size, unless it comes from a pipe.

    Raises:
        InputError: The file is unreadable, larger than `max_bytes`, a PDF or an old Office document.
    """
    name = describe_path(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            data = file.read(len(_ZIP_SIGNATURE))
            is_archive = data == _ZIP_SIGNATURE
            if not (is_archive and file.seekable()):
                data += file.read(max_bytes)
                _check_size(len(data), name, max_bytes)
            for signature, format_name in _BINARY_FORMATS_BY_SIGNATURE.items():
                if data.startswith(signature):
                    raise InputError(f"{name} is {format_name}; save it as plain text")
            if not is_archive:
                yield data
                return
            import zipfile
            import zlib

            try:
                with zipfile.ZipFile(file if file.seekable() else BytesIO(data)) as archive:
                    yield archive
            except zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, UnicodeError:
                raise InputError(f"{name} is a zip archive that cannot be opened; extract it first") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or 'it is corrupt'}") from None


def read_members(
    archive: ZipFile, suffixes: tuple[str, ...], name: str, max_bytes: int = MAX_FILE_BYTES
) -> dict[str, bytes]:
    """Return the contents of the files in `archive` that end in one of `suffixes`, by their paths.

    Raises:
        InputError: Together they exceed `max_bytes`. The message refers to the archive as `name`.
    """
    members = [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith(suffixes)
        and not PurePosixPath(member.filename).name.startswith("._")  # macOS stores metadata in these
    ]
    _check_size(sum(member.file_size for member in members), f"the text in {name}", max_bytes)
    contents = {}
    for member in members:
        with archive.open(member) as file:
            contents[member.filename] = file.read(member.file_size)
    return contents


def read_text_member(archive: ZipFile, name: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return the contents of the only .txt file in `archive`, or of the chat among several.

    Phones export chats and word lists as such archives. Error messages refer to the archive as `name`.
    """
    paths = [path for path in archive.namelist() if path.lower().endswith(".txt")]
    chat_paths = [
        path.lower() for path in paths if regex.search(r"(?:^|/)_chat\.txt$|^(?!.*/).*WhatsApp", path)
    ]
    contents = read_members(archive, tuple(chat_paths) or (".txt",), name, max_bytes)
    if len(contents) != 1:
        raise InputError(
            f"{name} is an Office document, or a zip archive without exactly one .txt file; "
            "save or extract its words as plain text"
        )
    return contents.popitem()[1]


def decode_text(data: bytes, name: str) -> str:
    """Decode `data` as UTF-8, UTF-16 with a byte order mark, or Windows-1252.

    The result has no byte order mark, and its line endings are normalized to LF.

    Raises:
        InputError: `data` is binary, or has another encoding or a mixture. The message calls it `name`.
    """
    from bs4 import UnicodeDammit

    if not data:
        return ""
    result = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, encoding = result.unicode_markup, result.original_encoding or ""
    if text is None or _BINARY_PATTERN.search(text):
        raise InputError(f"{name} is not plain text (it contains NUL bytes); save it as UTF-8")
    if not encoding.startswith("utf") and _UTF8_SEQUENCE_PATTERN.search(data):
        lines = data.splitlines()
        line_number = next(
            number for number, line in enumerate(lines, 1) if line.decode(errors="ignore").encode() != line
        )
        raise InputError(
            f"{name} mixes encodings: line {line_number} is not UTF-8; retype it and save as UTF-8"
        )
    if result.contains_replacement_characters or not encoding.startswith(("utf", "windows-1252")):
        raise InputError(f"{name} has an unsupported encoding; save it as UTF-8")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")


def strip_formatting(text: str) -> str:
    """Return `text` without what copying adds: a byte order mark, color codes, code fences, trailing spaces.

    Line endings are normalized to LF, and every line keeps its number.
    """
    text = _COLOR_CODE_PATTERN.sub("", text.removeprefix("\ufeff")).replace("\r\n", "\n").replace("\r", "\n")
    return _CODE_FENCE_PATTERN.sub("", "\n".join(line.rstrip(" \xa0") for line in text.split("\n")))


def get_line_number(text: str, offset: int) -> int:
    """Return the 1-based number of the line of `text` that contains the character at `offset`."""
    return text.count("\n", 0, offset) + 1


def reject_markup(text: str, suffix: str = "") -> None:
    """Raise `InputError` if the start of `text`, or its file's `suffix`, indicates markup such as HTML.

    The tags would otherwise be treated as the user's words.
    """
    for format_name, (suffixes, start_pattern) in _MARKUP_FORMATS.items():
        if suffix in suffixes.split() or regex.match(start_pattern, text[:SNIFF_CHARACTERS]):
            line_number = get_line_number(text, len(text) - len(text.lstrip()))
            raise InputError(
                f"this is {format_name} from line {line_number}, not plain text; "
                "save or copy its words as plain text"
            )


def describe_path(path: Path) -> str:
    """Return the name of `path` for error messages: "standard input" for "-", or else the path itself."""
    return "standard input" if path == STANDARD_INPUT else str(path)


def _check_size(byte_count: int, name: str, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InputError(f"{name} is larger than {max_bytes >> 20} MiB; split it")
