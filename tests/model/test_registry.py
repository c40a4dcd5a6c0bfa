"""Test locating and downloading models. A local server fakes the Hub, and downloads run in subprocesses."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from predictor.errors import ModelError
from predictor.model.checkpoint import Checkpoint
from predictor.model.registry import DEFAULT_MODEL, load_manifests, locate_model
from tests.model.huggingface_files import write_bpe_json, write_model_directory
from tests.tiny import write_tiny

pytestmark = pytest.mark.usefixtures("home")


class FakeHubHandler(BaseHTTPRequestHandler):
    """Serves the files in the server's `directory` for every repository id."""

    def do_HEAD(self):
        self.send_response_headers()

    def send_response_headers(self):
        """Record the request, send the status line and headers, and return the response body."""
        self.server.requests.append((self.command, self.path))
        if failures := self.server.failures.get((self.command, self.path.rpartition(".")[2])):
            self.send_response(failures.pop(0))
            self.send_header("Retry-After", "0")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return b""
        file = self.server.directory / self.path.rpartition("/")[2]
        body = file.read_bytes() if file.exists() else b""
        self.send_response(200 if body else 404)
        if not body and file.suffix != ".model":  # tokenizer.model gets a mirror's 404, without this header
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.send_response_headers()
        if self.path.endswith(".safetensors"):
            self.server.weights_requested.set()
            self.server.weights_unblocked.wait()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """Run a fake Hub on the loopback interface that serves a tiny sharded model."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHubHandler) as server:
        server.directory = write_model_directory(
            tmp_path / "hub", write_tiny(tmp_path / "f.gguf", quant="F32"), shard_count=2
        )
        write_bpe_json(server.directory)
        server.requests = []
        server.weights_requested = threading.Event()
        server.weights_unblocked = threading.Event()  # clear it to block responses that contain weights
        server.failures = {}  # maps (method, file suffix) to the error statuses to return first
        server.weights_unblocked.set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.weights_unblocked.set()
        server.shutdown()


def start_model_command(port, *arguments):
    """Start `predictor model` with `arguments` in a subprocess that uses the Hub on the local `port`."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": os.environ["PREDICTOR_HOME"] + "-hub",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "127.0.0.1",
    }
    command = [sys.executable, "-c", "from predictor.cli import main; main()", "model", *arguments]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def run_model_command(port, *arguments):
    """Run `predictor model` with `arguments` against `port`, and return (exit code, stdout, stderr)."""
    process = start_model_command(port, *arguments)
    stdout, stderr = process.communicate()
    assert "Traceback" not in stderr
    return process.returncode, stdout.strip(), stderr


def list_cached_file_names(home):
    return [path.name for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_concurrent_first_runs_download_once_and_later_runs_are_offline(home, hub):
    processes = [start_model_command(hub.server_port, "path", "some/llama") for _ in range(2)]
    first_stdout, first_stderr = processes[0].communicate()
    second_stdout, second_stderr = processes[1].communicate()
    assert first_stdout == second_stdout
    assert "safetensors" in first_stderr + second_stderr
    assert Checkpoint(Path(first_stdout.strip())).shape.layers == 2
    assert list_cached_file_names(home) == [Path(first_stdout.strip()).name]
    downloads = [path for method, path in hub.requests if method == "GET"]
    assert len(downloads) == len(set(downloads)) == 5

    hub.requests.clear()
    exit_code, stdout, _ = run_model_command(hub.server_port, "get", "some/llama")
    assert (exit_code, stdout) == (0, f"Ready: {first_stdout.strip()}")
    assert not hub.requests


def test_a_killed_download_leaves_no_model_file(home, hub):
    hub.weights_unblocked.clear()
    process = start_model_command(hub.server_port, "path", "some/llama")
    assert hub.weights_requested.wait(60)
    process.kill()
    process.communicate()
    assert not list(home.rglob("*.gguf"))
    hub.weights_unblocked.set()
    exit_code, path, _ = run_model_command(hub.server_port, "path", "some/llama")
    assert (exit_code, list_cached_file_names(home)) == (0, [Path(path).name])


def test_a_download_retries_after_transient_http_errors(hub):
    hub.failures = {("HEAD", "json"): [429, 503], ("GET", "safetensors"): [500, 502]}
    exit_code, path, _ = run_model_command(hub.server_port, "path", "some/llama")
    assert (exit_code, Path(path).is_file()) == (0, True)
    assert not any(hub.failures.values())


def test_a_failed_download_reports_the_status_and_keeps_completed_files(home, hub):
    hub.failures = {("HEAD", "safetensors"): [503] * 99}
    exit_code, _, stderr = run_model_command(hub.server_port, "path", "some/llama")
    assert (exit_code, "503 Service Unavailable" in stderr, "internet" in stderr) == (1, True, False)
    hub.failures.clear()
    hub.requests.clear()
    exit_code, path, _ = run_model_command(hub.server_port, "path", "some/llama")
    assert (exit_code, list_cached_file_names(home)) == (0, [Path(path).name])
    assert {Path(path).suffix for method, path in hub.requests if method == "GET"} == {".safetensors"}


def test_a_named_model_uses_its_pinned_revision_and_verifies_hashes(home, hub):
    exit_code, _, stderr = run_model_command(hub.server_port, "path")
    assert exit_code == 1
    assert "wrong SHA-256" in stderr
    assert all(load_manifests()[DEFAULT_MODEL].revision in path for _, path in hub.requests)
    assert "config.json" not in list_cached_file_names(home)


def test_an_unsupported_architecture_is_rejected_before_downloading_weights(hub):
    (hub.directory / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    assert "unsupported architecture" in run_model_command(hub.server_port, "path", "some/other")[2]
    assert not hub.weights_requested.is_set()


def test_a_connection_failure_gives_the_cause_and_instructions(home):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        exit_code, _, stderr = run_model_command(unlistening_socket.getsockname()[1], "get")
    assert exit_code == 1
    assert "refused" in stderr
    assert "Connect to the internet" in stderr
    assert not list_cached_file_names(home)


def test_list_shows_which_models_are_downloaded(hub):
    path = load_manifests()[DEFAULT_MODEL].path
    path.parent.mkdir(parents=True)
    write_tiny(path)
    lines = run_model_command(hub.server_port, "list")[1].splitlines()
    assert [line.split()[:2] for line in lines] == [["smollm2-135m", "fetched"], ["smollm2-360m", "not"]]


def test_a_case_insensitive_name_and_its_repository_id_resolve_to_one_file():
    manifest = load_manifests()[DEFAULT_MODEL]
    manifest.path.parent.mkdir(parents=True)
    manifest.path.write_bytes(b"GGUF")
    assert locate_model("SmolLM2-135M") == locate_model(manifest.repository) == manifest.path
    with pytest.raises(ModelError, match=r"truncated.*delete it"):
        Checkpoint(manifest.path)


def test_files_and_bundles_are_not_copied(tmp_path):
    path = write_tiny(tmp_path / "model.gguf")
    assert locate_model(path) == locate_model(str(path)) == locate_model(tmp_path) == path


@pytest.mark.parametrize(
    "model", ["", "smollm", "a/b.gguf", "empty", "empty/typo", "a\0b", "x" * 5000, None, 3]
)
def test_an_invalid_model_argument_is_rejected(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ModelError, match=r"no model|neither|name or a path|cannot read"):
        locate_model(model)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links")
def test_a_symbolic_link_loop_is_reported(tmp_path):
    (path := tmp_path / "model.gguf").symlink_to(path)
    with pytest.raises(ModelError, match=r"cannot read .*symbolic links"):
        locate_model(path)
