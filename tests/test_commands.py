import json
import subprocess
import sys
from functools import partialmethod

import pytest
from click.testing import CliRunner

from predictor import Predictor
from predictor.cli import main


@pytest.fixture
def run_command(model, tmp_path, monkeypatch):
    """Return a function that runs a command with a temporary profile and no prediction deadline."""
    monkeypatch.setattr(Predictor, "predict", partialmethod(Predictor.predict, deadline_ms=None))

    def run_command(*arguments, stdin=None):
        return CliRunner().invoke(main, [*arguments, "--profile", str(tmp_path / "profile")], input=stdin)

    return run_command


def test_suggest_prints_one_word_per_line(run_command):
    assert run_command("suggest", "Good morn", "--limit", "1").stdout == "morning\n"


def test_the_language_comes_from_the_option_or_the_environment(run_command, monkeypatch):
    assert run_command("suggest", "Muchas grac", "--limit", "1", "--language", "es").stdout == "gracias\n"
    monkeypatch.setenv("PREDICTOR_LANGUAGE", "fr")
    assert run_command("suggest", "Merci beauc", "--limit", "1").stdout == "beaucoup\n"


def test_standard_input_is_equivalent_to_the_argument(run_command):
    expected = json.loads(run_command("suggest", "--json", "Good morn").stdout)
    assert (
        json.loads(run_command("suggest", "--json", stdin="\ufeffGood morn\r\n".encode()).stdout) == expected
    )
    assert (expected["prefix"], expected["suggestions"][0]["text"]) == ("morn", "morning")


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected_message"),
    [([], b"c\0a\0f\0", "not plain text"), (["--model", "missing.gguf", "a"], None, "missing.gguf")],
)
def test_invalid_input_prints_a_one_line_error(run_command, arguments, stdin, expected_message):
    result = run_command("suggest", *arguments, stdin=stdin)
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert expected_message in result.stderr


@pytest.mark.skipif(sys.platform != "win32", reason="only on Windows do programs expand their own arguments")
def test_wildcards_and_variables_in_the_text_are_not_expanded(model, tmp_path):
    for name in ("a", "b"):  # files for "*" to match
        (tmp_path / name).touch()
    command = [sys.executable, "-m", "predictor", "suggest", "--json", "--profile", tmp_path / "profile"]
    for text in ("*", "~", "%OS%"):
        process = subprocess.run([*command, text], cwd=tmp_path, capture_output=True, check=True)
        assert json.loads(process.stdout)["prefix"] == ""


def test_a_closed_output_pipe_prints_no_error():
    command = [sys.executable, "-m", "predictor", "info"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_info_reports_the_selected_kernel(run_command, monkeypatch):
    monkeypatch.setenv("PREDICTOR_KERNEL", "portable")
    assert json.loads(run_command("info", "--json").stdout)["kernel"] == "portable"


def test_the_environment_sets_the_thread_count(run_command, monkeypatch):
    monkeypatch.setenv("PREDICTOR_THREADS", "3")
    assert json.loads(run_command("info", "--json").stdout)["threads"] == 3
    monkeypatch.setenv("PREDICTOR_THREADS", "many")
    assert "PREDICTOR_THREADS must be" in run_command("info").stderr


def test_suggest_accepts_history_topic_and_phrases(run_command):
    output = run_command("suggest", "", "--history", "me: Hello", "--history", "Ann: Tea or coffee?").stdout
    turns = [{"speaker": "me", "text": "Hello"}, {"speaker": "Ann", "text": "Tea or coffee?"}]
    assert "Tea\n" in output
    assert run_command("suggest", "", "--history", json.dumps(turns)).stdout == output
    assert "Oszkuro" in run_command("suggest", "Ask Osz", "--topic", "Oszkuro").stdout
    assert "like to" in run_command("suggest", "I would li", "--phrases").stdout
    assert "secret" not in run_command("suggest", "", "--history", "secret").output


def test_suggest_accepts_taps_and_the_text_after_the_cursor(run_command):
    assert run_command("suggest", "Good ", "--taps", "mno,mno, pqrs", "--limit=1").stdout == "morning\n"
    result = json.loads(
        run_command("suggest", "Good m", "--taps", '[{"o": 1}, [3.5, 0.5]]', "--after=nnig", "--json").stdout
    )
    assert (result["prefix"], result["suffix"], result["suggestions"][0]["text"]) == ("m", "nnig", "morning")
    assert "or a JSON list" in run_command("suggest", "", "--taps", "[").stderr
