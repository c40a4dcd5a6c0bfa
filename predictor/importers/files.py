"""Reading of a file as one or more documents: a text, the boards of an .obz, or the sheets of an .xlsx."""

import csv
import warnings
from collections.abc import Callable
from io import BytesIO, StringIO
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from predictor import text_files
from predictor.errors import InputError
from predictor.importers.mail import MAX_HEADER_CHARACTERS, is_mail
from predictor.importers.table import MAX_COLUMN_COUNT, has_header


class Document(NamedTuple):
    """The input to a parser."""

    name: str  # for error messages
    text: str
    suffix: str  # the lowercase file extension of the text's format
    data: bytes = b""  # the undecoded bytes of mail


def read_documents(path: Path, report_skipped: Callable[[str], None]) -> list[Document]:
    """Return the documents in the file at `path`, or in standard input for "-".

    `report_skipped` receives a message about each sheet of a workbook that is omitted.

    Raises:
        InputError: The file is unreadable or not text, or its unpacked text exceeds `MAX_FILE_BYTES`.
    """
    name = text_files.describe_path(path)
    with text_files.open_file_or_archive(path) as source:
        if isinstance(source, bytes):
            data = source
        elif "xl/workbook.xml" in source.namelist():
            return _read_sheets(source, name, report_skipped)
        elif boards := text_files.read_members(source, (".obf",), name):
            return [
                Document(f"{name}, board {number}", text_files.decode_text(board, name), ".obf")
                for number, board in enumerate(boards.values(), 1)
            ]
        else:
            data = text_files.read_text_member(source, name)
    if is_mail(data[:MAX_HEADER_CHARACTERS].decode("latin-1")):  # each mail declares its own encoding
        return [Document(name, data.decode("latin-1"), path.suffix.lower(), data)]
    return [Document(name, text_files.decode_text(data, name), path.suffix.lower())]


def _read_sheets(archive: ZipFile, name: str, report_skipped: Callable[[str], None]) -> list[Document]:
    """Return each visible sheet of the workbook `archive` that has any text, as a table of quoted cells.

    If some sheets have a header, the others are assumed to be notes, and are passed to `report_skipped`.
    """
    import openpyxl

    # The workbook is repacked without its images, so that the size limit applies to all that is parsed.
    with ZipFile(workbook_file := BytesIO(), "w") as workbook_archive:
        for member_name, data in text_files.read_members(archive, (".xml", ".rels"), name).items():
            workbook_archive.writestr(member_name, data)
    tables = []
    try:
        with warnings.catch_warnings(action="ignore"):  # a warning may quote a cell
            workbook = openpyxl.load_workbook(workbook_file, read_only=True, data_only=True, keep_links=False)
            for number, sheet in enumerate(workbook.worksheets, 1):
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs store wrong ones
                    rows = [list(map(_format_cell, row[: MAX_COLUMN_COUNT + 1])) for row in sheet.values]
                    tables.append((number, rows))
    except Exception:  # openpyxl has no exception class for malformed content
        raise InputError(f"{name} is a workbook that cannot be read; save it again, or as CSV") from None
    documents = []
    for number, rows in tables:
        if any(map(any, rows)):
            csv.writer(text := StringIO(), csv.unix_dialect).writerows(rows)
            documents.append(Document(f"{name}, sheet {number}", text.getvalue(), ".csv"))
    headed_documents = [document for document in documents if has_header(document.text)]
    for document in documents:
        if headed_documents and document not in headed_documents:
            report_skipped(
                f"Skipped {document.name}, which has no header row although another sheet has one."
            )
    return headed_documents or documents


def _format_cell(value: object) -> str:
    """Return the text of the cell `value`, with no time of day for a date."""
    return (
        ""
        if value is None
        else str(value)
        if isinstance(value, str)
        else str(value).removesuffix(" 00:00:00")
    )
