"""A fake backend with no model, which a test can script, block or fail.

It validates requests against the real server's schemas.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from predictor.serve.http import MEDIA_TYPES, PAGE_DIRECTORY
from predictor.serve.methods import METHODS

EMPTY_LISTING = {
    "words": {},
    "blocked": [],
    "allowed": [],
    "sentences": [],
    "taught": [],
    "messages": {},
    "withheld": {},
    "settings": {"filter": "standard", "learning": True},
}


class FakeBackend(ThreadingHTTPServer):
    request_queue_size = 64  # a browser requests all the page's files at once

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.suggestions = ["water", "tea", "some milk", "juice", "soup"]
        self.listing = dict(EMPTY_LISTING)
        self.languages = ["en"]
        self.token = None
        self.failure = None  # the arguments of `send_body` for every POST, or "disconnect"
        self.responses_enabled = threading.Event()  # `predict` requests block while this is clear
        self.responses_enabled.set()
        self.requests = []  # the method and the fields of each
        self.validation_errors = []

    def get_requests(self, method):
        """Return the fields of each request to `method`, oldest first."""
        return [fields for name, fields in self.requests if name == method]

    @property
    def learned_texts(self):
        return [fields["text"] for fields in self.get_requests("learn")]

    def handle_call(self, method, fields):
        """Validate and record a request to `method`, and return its response body as a dict."""
        try:
            METHODS[method].parse_call(fields)
        except Exception as error:
            self.validation_errors.append(error)
        self.requests.append((method, fields))
        if method == "predict":
            self.responses_enabled.wait()
            prefix = re.search(r"[^\W\d]*\Z", fields["text"])[0]
            return {
                "suggestions": [
                    {"text": text, "probability": 1 / rank, "corrected": not text.startswith(prefix)}
                    for rank, text in enumerate(self.suggestions, 1)
                ],
                "prefix": prefix,
                "suffix": re.match(r"[^\W\d]*", fields["after"])[0] if prefix else "",
                "space_before": False,
            }
        info = {"language": "en", "languages": self.languages, "profile": "ok"}
        return {"letters": {"letters": {}}, "list": self.listing, "info": info}.get(method, {"ok": True})

    def handle_error(self, request, client_address):
        """Ignore connection errors, which a closed tab causes."""


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url_path = self.path.split("?")[0]
        path = PAGE_DIRECTORY / (url_path.removeprefix("/page/") if url_path != "/" else "index.html")
        self.send_body(200, path.read_bytes(), MEDIA_TYPES[path.suffix])

    def do_POST(self):
        backend = self.server
        fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if backend.failure == "disconnect":
            return
        if backend.failure:
            self.send_body(*backend.failure)
        elif backend.token and self.headers["Authorization"] != f"Bearer {backend.token}":
            self.send_body(401, b'{"error": "invalid token", "code": "unauthorized"}')
        else:
            response = backend.handle_call(self.path.removeprefix("/v1/"), fields)
            self.send_body(200, json.dumps(response).encode())

    def send_body(self, status, body, media_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
