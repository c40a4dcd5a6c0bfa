import io
import json
import zipfile

import openpyxl
import pytest

from predictor.errors import InputError
from predictor.importers import documents
from predictor.text_files import read_text


def build_zip(files):
    """Return the bytes of a zip archive of `files`, which maps each file name to its text."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def test_a_file_and_standard_input_are_equivalent(run_command, tmp_path):
    (tmp_path / "notes.txt").write_bytes("\ufeffIt’s Zelvrak\r\n\r\nMore tea\r\n".encode())
    assert "Learned 4 words" in run_command("learn", tmp_path / "notes.txt")
    assert "Learned 0 words" in run_command("learn", input="It's Zelvrak\nMore tea")
    assert "1  Zelvrak" in run_command("list")
    run_command("forget", "zelvrak")
    assert "Zelvrak" not in run_command("list")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_common_encodings_are_decoded(run_command, encoding):
    run_command("learn", input="It’s Zoë".encode(encoding))
    run_command("teach", input="Zoë’s £5\tzf".encode(encoding))
    listing = json.loads(run_command("list", "--json"))
    assert listing["words"] == {"it's": 1, "Zoë": 1}
    assert listing["taught"] == [{"text": "Zoë’s £5", "shortcut": "zf"}]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.txt", b"<!DOCTYPE html><p>Tea</p>", "HTML"),
        ("a.txt", b"<p>Tea</p>\n", "HTML"),
        ("a.htm", b"Tea<br>", "HTML"),
        ("a.txt", b"{\\rtf1 Tea}", "RTF"),
        ("a.txt", b'<?xml version="1.0"?><a/>', "XML"),
        ("a.txt", b'[{"text": "Tea"}]', "JSON"),
        ("a.txt", b"%PDF-1.7", "PDF"),
        ("a.docx", build_zip({"word/document.xml": "<w/>"}), "Office"),
        ("a.zip", b"PK\3\4 cut short", "zip"),
        ("a.txt", "Tea".encode("utf-16-le"), "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_markup_and_binary_formats_are_rejected_by_name(
    run_command, tmp_path, name, content, expected_message
):
    (tmp_path / name).write_bytes(content)
    for command in ("learn", "teach"):
        assert expected_message in run_command(command, tmp_path / name, exit_code=1)
    assert not (tmp_path / "profile").exists()


def test_a_zipped_chat_requires_a_speaker(run_command, tmp_path):
    chat = "[3/2/24, 09:15:00] Ann: Tea?\r\n[3/2/24, 09:16:00] Bo: Yes please\r\n"
    (tmp_path / "chat.zip").write_bytes(
        build_zip({"_chat.txt": chat, "photo.jpg": "", "__MACOSX/._chat.txt": ""})
    )
    assert "Ann (1), Bo (1) (use --speaker)" in run_command("learn", tmp_path / "chat.zip", exit_code=1)
    assert "Learned 2 words" in run_command("learn", tmp_path / "chat.zip", "--speaker", "bo")


def test_a_table_with_several_text_columns_requires_a_column(run_command, tmp_path):
    (path := tmp_path / "table.csv").write_text(
        "More tea please,Good night now\nOpen the door,See you soon\n"
    )
    assert run_command("learn", path, exit_code=1).endswith(" (use --column)\n")
    assert "Learned 6 words" in run_command("learn", path, "--column", "2")


@pytest.mark.parametrize(
    ("code", "expected_hint"),
    [("speaker_required", " (use --speaker)"), ("column_required", " (use --column)"), (None, "")],
)
def test_the_option_hint_depends_only_on_the_error_code(run_command, monkeypatch, code, expected_hint):
    def raise_input_error(*_):
        raise InputError("choose a speaker", code=code)

    monkeypatch.setattr(documents, "parse_document", raise_input_error)
    output = run_command("learn", input="More tea", exit_code=1)
    assert output == f"Error: standard input: choose a speaker{expected_hint}\n"


def test_a_dry_run_prints_only_changes_and_stores_nothing(run_command):
    run_command("learn", input="Toast")
    initial_output = run_command("export")
    output = run_command("learn", "--dry-run", input="Ask Zelvrak abuot it\nMy PIN is quince")
    assert "1  Zelvrak" in output and "abuot: it" in output
    assert "quince" not in output and "Toast" not in output
    assert "U2  (shortcut: ut)" in run_command("teach", "--dry-run", input="U2\tut")
    assert run_command("export") == initial_output


def test_an_entry_with_an_invalid_shortcut_is_still_taught(run_command):
    assert "my no" in run_command("teach", input="entry\tshortcut\n0161 496 0000\tmy no")
    assert "  0161 496 0000\n" in run_command("list")


def test_mail_files_from_several_senders_require_a_speaker(run_command, tmp_path):
    mail_paths = [tmp_path / f"{name}.eml" for name in ("ann", "bo")]
    for path in mail_paths:
        path.write_text(f"From: {path.stem}@mail.example\n\nMore tea")
    output = run_command("learn", *mail_paths, exit_code=1)
    assert "<ann@mail.example> (1), <bo@mail.example> (1) (use --speaker)" in output
    assert "Learned 2 words" in run_command("learn", mail_paths[1])
    mail_paths[1].write_text("From: bo@mail.example\n\nGood night now")
    assert "Learned 3 words" in run_command("learn", *mail_paths, "--speaker", "bo@mail.example")
    assert "does not speak here" in run_command("learn", *mail_paths, "--speaker", "cy", exit_code=1)


def list_taught(run_command):
    return {
        entry["text"]: entry["shortcut"] or ""
        for entry in json.loads(run_command("list", "--json"))["taught"]
    }


def test_mixed_encodings_are_rejected_by_line_number(run_command):
    data = "Zoë\n".encode() + "crème\n".encode("cp1252")
    assert "line 2 is not UTF-8" in run_command("teach", input=data, exit_code=1)
    run_command("teach", input="„Gruß“\n«\xa0café\xa0»".encode("cp1252"))
    assert len(list_taught(run_command)) == 2


def test_a_mailbox_may_have_a_different_encoding_in_each_mail(run_command):
    template = "From - 1\nFrom: bo@mail.example\nContent-Type: text/plain; charset={}\n\nZoë\n\n"
    run_command("learn", input=b"".join(template.format(name).encode(name) for name in ("utf-8", "cp850")))
    assert json.loads(run_command("list", "--json"))["words"] == {"Zoë": 2}


def test_the_size_limit_applies_to_the_text_in_an_archive(tmp_path):
    max_bytes = 1 << 20
    files = {"WhatsApp Chat with Ann.txt": "Tea", "recipe.txt": "Excluded", "video.mp4": bytes(2 * max_bytes)}
    (path := tmp_path / "chat.zip").write_bytes(build_zip(files))
    assert read_text(path, max_bytes) == "Tea"
    path.write_bytes(build_zip({"_chat.txt": "a" * (max_bytes + 1)}))
    with pytest.raises(InputError, match="larger than 1 MiB"):
        read_text(path, max_bytes)


def test_every_board_in_an_archive_is_taught(run_command, tmp_path):
    boards = {
        f"boards/{label}.obf": json.dumps(
            {"format": "open-board-0.1", "buttons": [{"label": label}, {"label": "yes"}]}
        )
        for label in ("tea", "jam")
    }
    (path := tmp_path / "boards.obz").write_bytes(
        build_zip(boards | {"manifest.json": "{}", "licence.txt": "x"})
    )
    assert "Taught 3 entries" in run_command("teach", path)
    assert list_taught(run_command) == {"tea": "", "jam": "", "yes": ""}


def save_workbook(path, *sheets):
    """Write a workbook to `path` with the rows of each of `sheets`, and one hidden sheet."""
    workbook = openpyxl.Workbook()
    for rows in (*sheets, [["Excluded"]]):
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    sheet.sheet_state = "hidden"
    workbook.save(path)
    return path


def test_every_visible_sheet_of_a_workbook_is_taught(run_command, tmp_path):
    run_command("teach", save_workbook(tmp_path / "words.xlsx", [["No, thanks"], ["name"]], [[None, 999]]))
    assert list_taught(run_command) == {"No, thanks": "", "name": "", "999": ""}


def test_a_sheet_of_notes_is_skipped_and_reported(run_command, tmp_path):
    table = [["My words"], [], [None, "Entry", "Shortcut"], [None, 'Yes, "please"', "yp"]]
    output = run_command("teach", save_workbook(tmp_path / "words.xlsx", [["Written by Ann"]], table))
    assert "sheet 2, which has no header" in output
    assert list_taught(run_command) == {'Yes, "please"': "yp"}


def test_a_conversation_in_a_workbook_requires_a_speaker(run_command, tmp_path):
    rows = [["To", "From", "Message"], ["Bo", "Ann", "Excluded"], ["Ann", "Bo", "More tea"]]
    arguments = "learn", save_workbook(tmp_path / "chat.xlsx", rows), "--column", "message"
    assert "(use --speaker)" in run_command(*arguments, exit_code=1)
    assert "Learned 2 words" in run_command(*arguments, "--speaker", "Bo")


def test_a_corrupt_workbook_is_rejected(run_command):
    assert "cannot be read" in run_command("teach", input=build_zip({"xl/workbook.xml": "<"}), exit_code=1)
