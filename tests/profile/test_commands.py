import errno
import json
import os
import sys

import pytest
from click.testing import CliRunner

from predictor.cli import main


def test_forget_reports_when_nothing_matched(run_command):
    run_command("teach", input="Pen y Fan")
    assert run_command("forget", "Pen y Fan") == ""
    assert "Nothing matched" in run_command("forget", "Pen y Fan")


def test_settings_are_stored_and_listed(run_command):
    run_command("set", "filter", "child")
    run_command("set", "learning", "off")
    assert "standard, child, off" in run_command("set", "filter", "on", exit_code=2)
    assert "Learning is off" in run_command("learn", input="More tea")
    assert "filter child\n  learning off" in run_command("list")


def test_undo_affects_only_its_own_list(run_command):
    run_command("block", "tea", "toast")
    run_command("allow", "Zelvrak")
    assert "not allowed" in run_command("allow", "--undo", "tea", exit_code=1)
    run_command("block", "--undo", "Toast")
    listing = json.loads(run_command("list", "--json"))
    assert (listing["blocked"], listing["allowed"]) == (["tea"], ["zelvrak"])


def test_importing_an_export_restores_a_cleared_profile(run_command, tmp_path):
    run_command("learn", input="Please ask Zelvrak for tea.")
    initial_output = run_command("list")
    run_command("export", tmp_path / "saved.json")
    run_command("clear", input="n", exit_code=1)
    assert run_command("list") == initial_output
    run_command("clear", "--yes")
    assert "Words (0)" in run_command("list")
    run_command("import", tmp_path / "saved.json")
    assert run_command("list") == initial_output
    assert "not an exported profile" in run_command("import", input="More tea", exit_code=1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and named pipes")
def test_export_does_not_replace_a_database_link_or_pipe(run_command, tmp_path):
    run_command("learn", "--profile", tmp_path, input="Ask Zelvrak")
    run_command("export", "--profile", tmp_path, tmp_path / "profile.sqlite", exit_code=1)
    (tmp_path / "link").symlink_to("saved.json")
    run_command("export", "--profile", tmp_path, tmp_path / "link")
    assert "Zelvrak" in (tmp_path / "saved.json").read_text()
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        run_command("export", "--profile", tmp_path, tmp_path / "pipe")
        assert "Zelvrak" in pipe.read()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_export_replaces_a_readable_file_with_a_private_one(run_command, tmp_path):
    (path := tmp_path / "saved.json").touch()
    path.chmod(0o644)
    run_command("export", path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.glob("*saved.json*")) == [path]


def test_a_failed_export_leaves_the_previous_file_intact(run_command, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "saved.json").write_text("previous export")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in run_command("export", path, exit_code=1)
    assert path.read_text() == "previous export"
    assert list(tmp_path.glob("*saved.json*")) == [path]


def test_list_output_is_utf8_in_any_locale(run_command, tmp_path):
    run_command("allow", "--profile", tmp_path, "łukasz")
    result = CliRunner(charset="cp1252").invoke(main, ["profile", "list", "--profile", str(tmp_path)])
    assert "łukasz".encode() in result.stdout_bytes


def test_unquoted_text_is_not_echoed_in_the_error():
    result = CliRunner().invoke(main, ["suggest", "ask", "Zelvrak"])
    assert result.exit_code == 2 and "Zelvrak" not in result.output


def test_forget_lists_the_taught_entries_that_it_keeps(run_command):
    run_command("teach", input="Please call Zelvrak on Monday.\n")
    assert "Please call Zelvrak on Monday." in run_command("forget", "Zelvrak")
    assert "Please call Zelvrak on Monday." in run_command("list")
