"""Tests of the scripts that evaluate Presage and that measure the documented figures."""

import ctypes.util
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from predictor import PredictorError
from predictor.evaluation.comparison import read_run

SCRIPTS_DIRECTORY = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def make_session(monkeypatch, tmp_path):
    """Return a function that opens a session on `tmp_path`, while the code's revision is "abc"."""
    monkeypatch.syspath_prepend(SCRIPTS_DIRECTORY)
    module = import_module("figures.session")
    monkeypatch.setattr(module, "get_revision", lambda: "abc")

    def make_session(commit="abc", output_name="output"):
        session = module.Session(tmp_path, tmp_path / output_name, {"commit": commit, "sampling_stride": 3})
        session.record_conditions()
        return session

    return make_session


@pytest.mark.skipif(not ctypes.util.find_library("presage"), reason="Presage is not installed")
def test_presage_does_not_learn_and_its_report_can_be_compared(tmp_path):
    text_path, report_path = tmp_path / "text.txt", tmp_path / "presage.json"
    text_path.write_text("I don't know the tovrikson.\n" * 3)
    command = [sys.executable, SCRIPTS_DIRECTORY / "presage_evaluate.py", text_path, "--json"]
    report_path.write_bytes(subprocess.check_output(command))
    report = read_run(report_path).report
    assert len({record.keys for record in report.per_line}) == 1
    assert report.savings > 0.2


def test_a_stored_result_is_reused_until_its_input_changes(make_session, tmp_path):
    script_path = tmp_path / "script.py"
    script_path.write_text("import json, sys, uuid; print(json.dumps({uuid.uuid4().hex: sys.argv[1:]}))")
    result = make_session().measure(script_path, every=2)
    assert list(result.values()) == [["--every=6", "--json"]]
    assert make_session().measure(script_path, every=2) == result
    script_path.write_text("print({})")
    assert make_session().measure(script_path, every=2) == {}


def test_a_failed_command_stores_no_result(make_session, tmp_path):
    with pytest.raises(PredictorError):
        make_session().measure("-c", "print({}); raise SystemExit(1)")
    assert [path.name for path in (tmp_path / "output").iterdir()] == ["conditions.json"]


def test_results_of_two_commits_are_never_mixed(make_session, tmp_path):
    make_session()
    with pytest.raises(PredictorError) as resume_error:
        make_session("def")
    with pytest.raises(PredictorError) as run_error:
        make_session("def", "other").measure("-c", "print({})")
    assert resume_error.value.code == run_error.value.code == "conditions_changed"
    assert json.loads((tmp_path / "output" / "conditions.json").read_text())["commit"] == "abc"
