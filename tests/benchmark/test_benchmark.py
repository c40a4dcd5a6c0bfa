"""Tests of `predictor bench` and its measurements, on the real model."""

import json
import sys
import time
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner

from predictor import Predictor, Profile
from predictor.benchmark import backends, latency, processes, stress
from predictor.cli import main
from predictor.cli.measure import TRANSPORTS
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import Line, Query

pytestmark = pytest.mark.usefixtures("model")


@pytest.fixture
def settings():
    with PredictorSettings().use_temporary_profile() as settings:
        yield settings


def run_bench(*arguments):
    result = CliRunner().invoke(main, ["bench", *arguments, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_bench_runs_without_an_input_file():
    metrics = run_bench("--every=20", "--stress=long-text", "--stress=memory", "--keystrokes=8")
    typing_query_count = metrics["latency"]["typing"]["queries"]
    assert metrics["latency"]["fresh"]["passes"] >= 1
    assert len(metrics["latencies_ms"]["typing"]) == typing_query_count
    assert metrics["settings"]["cpu"]
    assert sum(row["queries"] for row in metrics["typing_by_prefix_length"].values()) == typing_query_count
    assert [row["queries"] for row in metrics["long_text"].values()] == 2 * [typing_query_count]
    assert metrics["process"]["start_peak_mib"] > 50
    assert 1 < metrics["process"]["further_session_mib"] < metrics["process"]["session_peak_mib"] / 4
    assert metrics["memory"]["quarter_4_mib"] > 50


def test_the_learning_scenario_learns_the_word_counts_that_it_reports(monkeypatch):
    learned_word_counts = []
    original_close = Profile.close

    def record_count_and_close(profile):
        learned_word_counts.append(profile.learned_word_count)
        original_close(profile)

    monkeypatch.setattr(Profile, "close", record_count_and_close)
    monkeypatch.setattr(
        stress,
        "measure_learning",
        partial(stress.measure_learning, stored_word_count=200, sentence_count=5, import_word_count=500),
    )
    metrics = run_bench("--every=100", "--stress=learning")["learning"]
    assert 0 < metrics["sentence_median_ms"] <= metrics["sentence_p95_ms"]
    assert metrics["import_seconds"] > 0
    assert learned_word_counts[-2:] == pytest.approx([200 + 5 * stress.SENTENCE_WORD_COUNT, 500], rel=0.05)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_each_backend_responds_and_is_killed_on_exit(transport, settings):
    with backends.connect_backend(transport, settings) as client:
        assert "water" in str(client.suggest(Query("A glass of ", "wat", "water")))
    assert not client.process.is_running()


@pytest.mark.skipif(sys.platform == "win32", reason="Wine does not report another process's CPU time")
def test_paced_typing_reports_the_cpu_time_of_the_backend(predictor, settings):
    queries = [Query(f"{number} glasses of ", "", "water") for number in ("Two", "Three", "Four", "Five")]
    metrics = backends.measure_paced_typing("stream", settings, predictor, queries, pause_ms=1)
    assert metrics["queries"] == len(queries)
    assert metrics["processor_ms"] > 0 < metrics["library_processor_ms"]


def test_every_interface_responds_to_every_request_type(predictor, settings):
    query = Query("A glass of ", "w", "water")
    table = stress.measure_requests(predictor, settings, [query])
    assert list(table) == [request.label for request in stress.build_requests(query)]
    assert {tuple(row) for row in table.values()} == {("library_ms", "http_ms", "stream_ms")}


def test_the_busy_process_exits_after_the_measurement(predictor):
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # multiprocessing's own child process, which lasts until exit
    expected_children = psutil.Process().children()
    metrics = stress.measure_busy_core(predictor, [Query("A glass of ", "", "water")])
    assert list(metrics) == ["quiet", "busy"]
    assert psutil.Process().children() == expected_children


@pytest.mark.parametrize("suffix", ["", ".exe"])
def test_the_frozen_app_is_started_without_interpreter_options(monkeypatch, suffix):
    executable, worker_executable = (
        str(Path("app", name + suffix)) for name in ("predictor", "predictor-worker")
    )
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", executable)
    command = processes.build_cli_command("serve", PredictorSettings(model="tiny"), "--port=0")
    assert command == [executable, "serve", "--model=tiny", "--language=en", "--port=0"]
    assert processes.build_worker_command(Path("bundle")) == [worker_executable, "bundle"]


def test_the_features_scenario_enables_phrases_and_history(model):
    predictors = [Predictor(model) for _ in range(4)]
    for predictor in predictors:  # the query and row counts must not depend on the machine's load
        predictor.predict = partial(predictor.predict, deadline_ms=None)
    table = stress.measure_features(predictors, [Line(1, "Thank you.")])
    assert table["with_phrases"]["queries"] < table["alone"]["queries"]
    assert predictors[1].rows > predictors[0].rows + 50


def test_the_phrases_ratio_is_its_median_latency_over_that_of_predict(monkeypatch):
    class FakeClockPredictor:
        """A predictor whose methods only advance a fake clock: 1 s for `predict`, more for `phrases`."""

        seconds = 0

        def reset(self):
            self.seconds += 1000  # must not be timed

        def predict(self, text):
            self.seconds += 1

        def phrases(self, text):
            self.seconds += len(text)

    predictor = FakeClockPredictor()
    monkeypatch.setattr(
        latency, "time", SimpleNamespace(perf_counter=lambda: predictor.seconds, sleep=time.sleep)
    )
    table = stress.measure_phrases_method(predictor, [Query("", "a" * length, "a") for length in (2, 3, 10)])
    assert (table["predict"]["median_ms"], table["phrases"]["median_ms"]) == (1000, 3000)
    assert table["phrases"]["median_ratio"] == 3
