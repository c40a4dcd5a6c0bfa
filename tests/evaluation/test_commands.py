"""Tests of `predictor evaluate` on the real model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from predictor import Profile
from predictor.cli import main

SCRIPT_PATH = Path(__file__).parents[2] / "scripts" / "generation_evaluate.py"
TEXT = "Could you shut the door, please?\nHello. Tovrik is here.\nYes.\nNot yet.\nThank you so much.\n"

pytestmark = pytest.mark.usefixtures("model")


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture
def text_path(write_file):
    return write_file("text.txt", TEXT)


def run_evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def get_metrics(*arguments):
    result = run_evaluate(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_script_with_two_processes_matches_the_command_with_one(text_path, tmp_path):
    options = [text_path, "--natural-context", "--threads=1"]
    serial_rows_path, parallel_rows_path = tmp_path / "serial", tmp_path / "parallel"
    serial_metrics = get_metrics(*options, "--rows", serial_rows_path)
    parallel_output = subprocess.check_output(
        [sys.executable, SCRIPT_PATH, *options, "--processes=2", "--rows", parallel_rows_path, "--json"]
    )
    assert json.loads(parallel_output) == serial_metrics
    assert serial_rows_path.read_text() == parallel_rows_path.read_text()
    assert len(serial_rows_path.read_text().splitlines()) == serial_metrics["queries"]
    assert serial_metrics["savings"] > 0.3
    assert len(serial_metrics["settings"]["model_sha256"]) == 64


def test_learning_saves_keys_and_does_not_modify_the_stored_profile(text_path, write_file, tmp_path):
    with Profile(tmp_path / "profile") as profile:
        profile.learn("The kettle is on.")
        expected_export = profile.export()
    learn_path = write_file("earlier.txt", "Tovrik is late.\nI like Tovrik.\nAsk Tovrik.\n")
    options = [text_path, "--natural-context", "--profile", tmp_path / "profile"]
    assert get_metrics(*options, "--learn", learn_path)["keys"] < get_metrics(*options)["keys"]
    with Profile(tmp_path / "profile") as profile:
        assert profile.export() == expected_export


def test_a_personal_dataset_reports_user_words_and_misspellings(write_file):
    dataset = {
        "learn": ["Tovrik is late.", "I like Tovrik.", "Open the wnidow."],
        "test": ["Ask Tovrik."],
        "misspellings": ["wnidow"],
    }
    metrics = get_metrics(write_file("person.json", json.dumps(dataset)), "--natural-context")
    assert (metrics["offered_within_two_letters"], metrics["misspellings_offered"]) == (1, 0)


def test_no_corrections_disables_typo_correction(write_file):
    path = write_file("typos.jsonl", '{"before": "Please open the ", "typed": "wimdow", "meant": "window"}')
    assert get_metrics(path)["hit_rate"] == 1
    assert get_metrics(path, "--no-corrections")["hit_rate"] == 0


def test_the_letters_and_phrases_methods_report_metrics(text_path):
    assert 0 < get_metrics(text_path, "--verb=letters", "--every=4")["bits_per_character"] < 4
    assert get_metrics(text_path, "--verb=phrases", "--every=4")["queries"] == 5 + 3


def test_rows_does_not_overwrite_an_input_file(text_path):
    assert run_evaluate(text_path, "--rows", text_path).exit_code != 0
    assert text_path.read_text() == TEXT


def test_a_missing_profile_is_reported_and_not_created(text_path, tmp_path):
    assert "no profile" in run_evaluate(text_path, "--profile", tmp_path / "missing").output
    assert not (tmp_path / "missing").exists()


def test_a_dialogue_is_typed_with_its_history(write_file):
    path = write_file("dialogue.jsonl", '{"turns": ["Walnuts or figs?", "Walnuts.", "Why walnuts?"]}')
    with_history = get_metrics(path, "--natural-context")
    without_history = get_metrics(path, "--natural-context", "--history=0")
    assert with_history["words"] == without_history["words"] == 3
    assert with_history["keys"] < without_history["keys"]


def test_history_and_phrases_each_save_keys_on_a_text_file(write_file):
    path = write_file("text.txt", "Thank you for the walnuts.\n" * 2)
    baseline = get_metrics(path, "--natural-context")
    for option in "--history=1", "--phrases":
        metrics = get_metrics(path, "--natural-context", option)
        assert metrics["keys"] < baseline["keys"]
        assert metrics["keys_unaided"] == baseline["keys_unaided"]


def test_a_word_that_is_never_offered_for_its_taps_is_unreached(write_file):
    metrics = get_metrics(write_file("text.txt", "Thank you Tovrik"), "--natural-context", "--groups=four")
    assert (metrics["unreached"], metrics["keys_unaided"]) == (pytest.approx(1 / 3), 17)


def test_no_context_omits_the_text_before_the_word(write_file):
    path = write_file("queries.jsonl", json.dumps({"before": "Salt and ", "prefix": "p", "target": "pepper"}))
    assert get_metrics(path, "--natural-context")["hit_rate"] == 1
    assert get_metrics(path, "--natural-context", "--no-context")["hit_rate"] == 0


@pytest.mark.parametrize(
    "options", ["--nearest", "--groups=five", "--groups=four --scatter=1", "--scatter=nan", "--no-context"]
)
def test_invalid_options_are_rejected(text_path, options):
    result = run_evaluate(text_path, "--natural-context", *options.split())
    assert result.exit_code
    assert result.stderr.startswith("Error: ")
