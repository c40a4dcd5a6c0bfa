"""Tests of the named data sets, which are downloaded from a loopback server."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from predictor import PredictorError
from predictor.cli import main
from predictor.evaluation import sources

SENTENCES = "Hola.\nSegunda línea.\nAdiós.\n".encode()


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """A mirror that responds to every request with its `status` and `body`, and an empty cache."""
    state = SimpleNamespace(status=200, body=SENTENCES, requested_paths=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requested_paths.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *arguments):
            pass

    source = sources.SOURCES["es-dev"]._replace(sha256=hashlib.sha256(SENTENCES).hexdigest())
    monkeypatch.setitem(sources.SOURCES, "es-dev", source)
    monkeypatch.setattr(sources, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("PREDICTOR_LANGUAGE", raising=False)
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        monkeypatch.setenv(sources.MIRROR_VARIABLE, f"http://127.0.0.1:{http_server.server_port}/")
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http_server.shutdown()


@pytest.fixture
def run_without_model(monkeypatch):
    """Return a function that runs a command, and returns the first text and the language that it measures."""

    def fake_evaluate(dataset, settings, keyboard, **options):
        return {"settings": {"text": dataset.lines[0].text, "language": settings.language}}, []

    def fake_benchmark(paths, settings, **options):
        return {"settings": {"text": paths[0].read_text("utf-8").split()[0], "language": settings.language}}

    def run_without_model(*arguments):
        result = CliRunner().invoke(main, [*arguments, "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        settings = json.loads(result.stdout)["settings"]
        return settings["text"], settings["language"]

    monkeypatch.setattr("predictor.evaluation.runner.evaluate_dataset", fake_evaluate)
    monkeypatch.setattr("predictor.benchmark.runner.run_benchmark", fake_benchmark)
    return run_without_model


@pytest.mark.parametrize("command", ["evaluate", "bench"])
def test_a_named_dataset_is_downloaded_once_and_sets_the_language(server, run_without_model, command):
    assert run_without_model(command, "es-dev") == ("Hola.", "es")
    assert run_without_model(command, "es-dev", "--language=en") == ("Hola.", "en")
    assert server.requested_paths == ["/" + sources.SOURCES["es-dev"].url_path]


def test_an_existing_file_takes_precedence_but_a_directory_does_not(server, run_without_model, tmp_path):
    (tmp_path / "aac-dev").write_text("Local.")
    assert run_without_model("evaluate", "aac-dev") == ("Local.", "en")
    assert not server.requested_paths
    (tmp_path / "es-dev").mkdir()
    assert run_without_model("evaluate", "es-dev") == ("Hola.", "es")


@pytest.mark.parametrize(
    ("status", "body", "expected_code"),
    [(200, SENTENCES[:-3], "hash_mismatch"), (200, b"", "hash_mismatch"), (404, b"", "download_failed")],
)
def test_a_failed_download_stores_nothing(server, tmp_path, status, body, expected_code):
    server.status, server.body = status, body
    with pytest.raises(PredictorError) as error:
        sources.download_dataset("es-dev")
    assert error.value.code == expected_code
    assert not (tmp_path / "cache").exists()


def test_a_modified_cache_is_never_used():
    path = sources.download_dataset("es-dev")
    path.write_text("Modified.")
    assert sources.find_cached_dataset("es-dev").read_text("utf-8") == "Hola.\nAdiós.\n"
    path.with_suffix(".download").write_text("Modified.")
    assert sources.find_cached_dataset("es-dev") is None


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("evaluate aac_dev", "aac-dev, dialogues-dev"),
        ("bench es-dev fr-dev", "different languages"),
        ("evaluate es-dev --plot=plot.txt", ".png"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_download(server, arguments, expected_text):
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 2
    assert expected_text in result.stderr
    assert not server.requested_paths


def test_only_the_dev_dialogues_are_kept_and_quotation_marks_are_literal():
    turns = ['"Tea?', "b", "c", "d", "e", "f"]
    rows = [
        ["set", "id", *(f"turn{n}" for n in range(1, 7))],
        ["train", "1", *"uvwxyz"],
        ["dev", "2", *turns],
        [],
    ]
    data = "".join("\t".join(row) + "\r\n" for row in rows).encode()
    assert json.loads(sources.convert_dev_dialogues(data)) == {"turns": turns}
