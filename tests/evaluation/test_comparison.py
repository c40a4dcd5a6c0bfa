"""Tests of `predictor compare` and of `--plot`, on a fake predictor."""

import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from predictor import PredictorError
from predictor.cli import main
from predictor.evaluation.comparison import compare_runs, read_run
from predictor.evaluation.settings import PredictorSettings

WORDS = ["tea", "toast", "tomato", "trifle", "jam"]
TEXT = "Trifle, jam!\n\nTea.\n" + "Tomato toast\ntrifle tea\n" * 5
QUERIES = "".join(json.dumps({"before": "Some ", "prefix": "", "target": word}) + "\n" for word in WORDS * 4)


@pytest.fixture(autouse=True)
def fake_model(monkeypatch, tmp_path, make_predictor):
    monkeypatch.setattr(PredictorSettings, "load_model", lambda self: None)
    monkeypatch.setattr(PredictorSettings, "build_predictor", lambda self, model: make_predictor(WORDS))
    monkeypatch.setattr(PredictorSettings, "describe", lambda self, model: {"model": "fake"})
    monkeypatch.chdir(tmp_path)


def run_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stderr if exit_code else result.stdout


def save_run(name, *options, text=TEXT):
    Path("input.txt").write_text(text, encoding="utf-8")
    Path(name).write_text(run_cli("evaluate", "input.txt", "--natural-context", "--json", *options))
    return Path(name)


def get_error_code(path_a, path_b):
    with pytest.raises(PredictorError) as error:
        compare_runs(read_run(path_a), read_run(path_b), 5)
    return error.value.code


def test_a_run_does_not_differ_from_itself():
    path = save_run("a.json")
    comparison = json.loads(run_cli("compare", path, path, "--json"))
    assert (comparison["savings"]["difference"], comparison["savings"]["interval"]) == (0, [0, 0])
    assert comparison["gained_most"] == comparison["lost_most"] == []
    assert "No difference" in run_cli("compare", path, path)


def test_five_slots_are_clearly_better_than_two():
    paths = save_run("a.json", "--limit=2"), save_run("b.json")
    a, b = (json.loads(path.read_text()) for path in paths)
    comparison = json.loads(run_cli("compare", *paths, "--json", "--lines=1"))
    low, high = comparison["savings"]["interval"]
    assert 0 < low < comparison["savings"]["difference"] < high
    assert comparison["savings"]["difference"] == pytest.approx(b["savings"] - a["savings"])
    assert comparison["all_keys_savings"]["b"] == pytest.approx(b["all_keys"]["savings"])
    assert comparison["gained_most"] == [{"line": 1, "a": 3 + 2, "b": 1 + 1, "gain": 3}]
    assert comparison["changed_settings"] == {"limit": {"a": 2, "b": 5}}
    assert "B is clearly worse" in run_cli("compare", *reversed(paths))


def test_the_interval_is_paired():
    text = "tea egg jam\ntea tea jam\negg egg jam\n" * 3  # the savings vary, but each line gains one key
    paths = save_run("a.json", "--limit=4", text=text), save_run("b.json", text=text)
    assert json.loads(run_cli("compare", *paths, "--json"))["savings"]["interval"] == pytest.approx(
        [1 / 12] * 2
    )


def test_hit_rates_are_compared():
    paths = save_run("a.json", "--limit=2", text=QUERIES), save_run("b.json", text=QUERIES)
    assert json.loads(run_cli("compare", *paths, "--json"))["hit_rate"]["difference"] == pytest.approx(0.6)
    assert "Some [ -> tomato]" in run_cli("compare", *paths)


def test_a_reply_is_listed_with_its_turn():
    text = '{"turns": ["Hello?", "Tea.", "Trifle!"]}'
    output = run_cli("compare", save_run("a.json", "--limit=1", text=text), save_run("b.json", text=text))
    assert output.split("1, turn 3")[1].split()[:4] == ["3", "1", "+2", "Trifle!"]


def test_no_json_holds_the_text_and_only_the_evaluated_text_is_shown():
    paths = save_run("a.json", "--limit=2"), save_run("b.json")
    assert "trifle" not in (paths[0].read_text() + run_cli("compare", *paths, "--json")).lower()
    assert "Trifle, jam!" in run_cli("compare", *paths)
    Path("input.txt").rename("moved.txt")
    Path("input.txt").write_text(TEXT.replace("Tea", "Egg"))
    assert "Trifle" not in run_cli("compare", *paths)
    assert "Trifle, jam!" in run_cli("compare", *paths, "--text=moved.txt")
    assert "is not the text" in run_cli("compare", *paths, "--text=input.txt", exit_code=1)


@pytest.mark.parametrize(
    ("option", "text", "expected_code"),
    [
        ("--every=1", TEXT.replace("Tea", "Jam"), "different_text"),
        ("--every=2", TEXT, "different_text"),
        ("--every=1", QUERIES, "different_text"),
        ("--verb=letters", TEXT, "unsupported_run"),
    ],
)
def test_runs_that_cannot_be_paired_are_rejected(option, text, expected_code):
    assert get_error_code(save_run("a.json"), save_run("b.json", option, text=text)) == expected_code


@pytest.mark.parametrize(
    ("content", "expected_code"),
    [
        ('{"savings": 0.5, "settings": {"verb": "words"}}', "outdated_run"),
        ('{"savings": 0.5, "per_line": [{"line": 1}]}', "invalid_input"),
        ('{"latency": {}, "settings": {}}', "not_a_run"),
        ("savings 50%", "not_a_run"),
        ("[]", "not_a_run"),
        ("", "not_a_run"),
    ],
)
def test_other_files_are_rejected(content, expected_code):
    Path("b.json").write_text(content)
    assert get_error_code(save_run("a.json"), Path("b.json")) == expected_code


def test_a_single_line_has_no_interval():
    paths = save_run("a.json", "--limit=1", text="Trifle"), save_run("b.json", text="Trifle")
    assert json.loads(paths[0].read_text())["interval"] is None
    assert "interval" not in run_cli("evaluate", "input.txt")
    assert "95%" not in run_cli("compare", *paths)


def test_savings_by_slots_equal_those_of_separate_runs():
    metrics = json.loads(save_run("a.json", "--plot=plot.png", "--limit=3").read_text())
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert {limit: run["savings"] for limit, run in metrics["savings_by_slots"].items()} == {
        limit: json.loads(save_run("b.json", "--limit", limit).read_text())["savings"] for limit in "123"
    }


@pytest.mark.parametrize("text", [TEXT, QUERIES, "Tea"], ids=["text", "queries", "one line"])
def test_a_comparison_is_plotted(text):
    paths = save_run("a.json", "--limit=2", text=text), save_run("$_$.json", "--plot=b.svg", text=text)
    run_cli("compare", *paths, "--plot=plot.svg")
    assert "Hit rate by letters typed" in Path("plot.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", ["evaluate input.txt", "bench", "compare input.txt input.txt"])
def test_a_plot_that_cannot_be_saved_is_rejected_before_the_run(monkeypatch, command):
    Path("input.txt").write_text(TEXT)
    monkeypatch.delattr(PredictorSettings, "load_model")
    assert "does not exist" in run_cli(*command.split(), "--plot=missing/plot.png", exit_code=2)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "[plot]" in run_cli(*command.split(), "--plot=plot.png", exit_code=1)


def iter_commands(command, names=()):
    yield names, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, (*names, name))


@pytest.mark.parametrize(
    "names",
    [
        names
        for names, command in iter_commands(main)
        if any("--model" in each.opts for each in command.params)
    ],
    ids=" ".join,
)
def test_a_second_model_is_an_error(names):
    assert "--model was given 2 times" in run_cli(*names, "--model=a", "--model=b", exit_code=2)
