"""Helpers that run the backend commands as real processes, and minimal clients for their protocols."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

SCRIPTS_DIRECTORY = sysconfig.get_path("scripts")
JSON_HEADERS = {"Content-Type": "application/json"}
TIMEOUT_SECONDS = 120  # after which a blocked operation fails its test


@contextmanager
def start_process(program, *arguments, **environment):
    """Yield a process of `program` with piped standard streams, and kill it when the block ends or hangs."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [shutil.which(program, path=SCRIPTS_DIRECTORY) or program, *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        watchdog = threading.Timer(5 * TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def interrupt_process(process):
    """Send SIGINT to `process`, and return its exit status and its standard error."""
    if sys.platform == "win32":
        pytest.skip("the last step is Ctrl-C, which Windows sends to a whole console, not to one process")
    process.send_signal(signal.SIGINT)
    try:
        process.wait(TIMEOUT_SECONDS / 4)
    except subprocess.TimeoutExpired:  # Python misses a signal that arrives just before a read blocks
        process.send_signal(signal.SIGINT)
    return process.wait(), process.stderr.read()


class HttpClient:
    """A client of the `predictor serve` in `process`. The constructor blocks until the server is ready."""

    def __init__(self, process):
        self.process = process
        line = process.stdout.readline().decode()
        assert line, process.stderr.read()
        self.url = re.search(r"http://\S+", line)[0]
        self.address = (urlsplit(self.url).hostname, urlsplit(self.url).port)

    def request(self, http_method, path, body=None, headers=None):
        """Send one request on a new connection, and return the response's (status, headers, body)."""
        with closing(HTTPConnection(*self.address, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request(http_method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def get_json(self, path):
        """Return the decoded response to a GET request for `path`, whose status must be 200."""
        status, _, body = self.request("GET", path)
        assert status == 200, body
        return json.loads(body)

    def call(self, method, **fields):
        """Return the decoded response of the native API's `method`, even if it is an error."""
        return json.loads(self.request("POST", f"/v1/{method}", json.dumps(fields), JSON_HEADERS)[2])


class JsonLinesClient:
    """A client of the `predictor stream` in `process`."""

    def __init__(self, process):
        self.process = process

    def send_line(self, line):
        """Send the bytes `line` and a newline, and return the decoded response."""
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def call(self, method, **fields):
        """Return the decoded response of the native API's `method`, even if it is an error."""
        return self.send_line(json.dumps({"verb": method, **fields}).encode())


def encode_frame(value):
    body = json.dumps(value, ensure_ascii=False).encode()
    return len(body).to_bytes(4, "little") + body


def read_frame(pipe):
    return json.loads(pipe.read(int.from_bytes(pipe.read(4), "little")))


def exchange_frames(process, request):
    """Send `request` to `process` as one frame, and return the decoded response frame."""
    process.stdin.write(encode_frame(request))
    process.stdin.flush()
    return read_frame(process.stdout)


def get_words(response):
    return [suggestion["text"] for suggestion in response["suggestions"]]
