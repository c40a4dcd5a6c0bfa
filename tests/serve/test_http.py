import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from types import SimpleNamespace

import pytest

from predictor import ProfileError
from predictor.serve.access_control import AccessPolicy
from predictor.serve.http import MAX_IDLE_CONNECTION_COUNT, create_app
from predictor.serve.methods import MAX_REQUEST_BYTES, METHODS
from predictor.serve.scheduler import QueueFullError
from tests.serve.backends import (
    JSON_HEADERS,
    TIMEOUT_SECONDS,
    HttpClient,
    get_words,
    interrupt_process,
    start_process,
)

REQUEST_START = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
MESSAGES = ["My feet are", "We saw a film", "Is it raining", "Pass the salt", "Not that one", "Thank you so"]
MESSAGES += ["Who rang me", "Turn it down"]


def connect_and_send(server, data):
    connection = socket.create_connection(server.address, TIMEOUT_SECONDS)
    connection.sendall(data)
    return connection


def is_closed_by_server(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def parse_error_code(body):
    """Return the code in the error response `body`, and assert that the only other field is the message."""
    response = json.loads(body)
    assert response.keys() == {"error", "code"}
    return response["code"]


def request_with_failing_dispatcher(path, error):
    """Return (status, headers, body) for a GET of `path`, from an app whose calls raise `error`."""

    async def raise_error(*arguments):
        raise error

    async def receive_message():
        return {"type": "http.request"}

    async def send_message(message):
        messages.append(message)

    messages = []
    dispatcher = SimpleNamespace(dispatch_call=raise_error, get_profile_status=raise_error)
    headers = [(b"host", b"localhost"), (b"authorization", b"Bearer sesame")]
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}
    asyncio.run(create_app(dispatcher, AccessPolicy(token="sesame"))(scope, receive_message, send_message))
    start, body = messages
    return start["status"], dict(start["headers"]), body["body"]


def test_openapi_describes_every_method_and_no_viewer_is_served(server):
    assert server.get_json("/health") == {"ok": True, "profile": "ok"}
    paths = server.get_json("/openapi.json")["paths"]
    assert paths.keys() == {"/health", *(f"/v1/{name}" for name in METHODS)}
    schema = paths["/v1/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert schema["required"] == ["text"]
    assert server.request("GET", "/docs")[0] == 404


@pytest.mark.parametrize("has_session_names", [True, False])
def test_eight_concurrent_clients_get_the_same_responses_as_sequential_ones(server, has_session_names):
    def type_message(message):
        """Return the responses for three keystrokes near the end of `message`."""
        session = message if has_session_names else None
        texts = [message[:end] for end in range(len(message) - 3, len(message))]
        return [server.call("predict", text=text, session=session, deadline_ms=None) for text in texts]

    with ThreadPoolExecutor(8) as executor:
        concurrent_responses = list(executor.map(type_message, MESSAGES))
    for message, responses in zip(MESSAGES, concurrent_responses, strict=True):
        # Without the reset, the session would return its cached copies of `responses`.
        assert server.call("reset", session=message if has_session_names else None) == {"ok": True}
        assert responses == type_message(message)
        assert all(response["suggestions"] for response in responses)


@pytest.mark.parametrize(
    ("body", "headers", "expected_status", "expected_code"),
    [
        (b"{", JSON_HEADERS, 422, "invalid_input"),
        (b"[" * 100_000, JSON_HEADERS, 422, "invalid_input"),
        (b"\xff", JSON_HEADERS, 422, "invalid_input"),
        (b'{"text": ""}', {}, 415, "unsupported_media_type"),
    ],
    ids=["truncated", "deeply nested", "not UTF-8", "no content type"],
)
def test_a_malformed_body_is_rejected(server, body, headers, expected_status, expected_code):
    status, _, response_body = server.request("POST", "/v1/predict", body, headers)
    assert (status, parse_error_code(response_body)) == (expected_status, expected_code)


@pytest.mark.parametrize(
    ("path", "headers", "expected_status", "expected_code"),
    [
        ("/v1/missing", {}, 404, "not_found"),
        ("/v1/predict", {}, 405, "method_not_allowed"),
        ("/word/predict", {"Origin": "https://other.example"}, 403, "forbidden"),
    ],
)
def test_a_rejected_get_request_has_an_error_code(server, path, headers, expected_status, expected_code):
    status, _, body = server.request("GET", path, headers=headers)
    assert (status, parse_error_code(body)) == (expected_status, expected_code)


@pytest.mark.parametrize(
    ("data", "expected_status", "expected_code"),
    [
        (b"\x16\x03 not HTTP\r\n\r\n", 400, "bad_request"),
        (REQUEST_START + b"X: " + b"x" * (128 << 10), 400, "bad_request"),
        (REQUEST_START + b"Content-Length: 99999999999\r\n\r\n", 413, "request_too_large"),
        (
            REQUEST_START + b"Transfer-Encoding: chunked\r\n\r\nfffffff\r\n" + b" " * (MAX_REQUEST_BYTES + 1),
            413,
            "request_too_large",
        ),
    ],
    ids=["not HTTP", "large headers", "large content length", "large chunk"],
)
def test_invalid_and_oversized_requests_are_rejected_before_they_end(
    server, data, expected_status, expected_code
):
    with connect_and_send(server, data) as connection, HTTPResponse(connection) as response:
        response.begin()
        assert (response.status, parse_error_code(response.read())) == (expected_status, expected_code)
        assert response.headers["Cache-Control"] == "no-store"


def test_a_full_queue_is_reported_as_busy():
    status, headers, body = request_with_failing_dispatcher("/word/predict", QueueFullError("queue is full"))
    assert (status, headers[b"retry-after"], parse_error_code(body)) == (503, b"1", "busy")


@pytest.mark.parametrize("path", ["/word/predict", "/health"])
@pytest.mark.parametrize(
    ("error", "expected_code"),
    [(KeyError("secret"), "internal_error"), (ProfileError("locked", code="profile_busy"), "profile_busy")],
)
def test_a_server_error_has_the_code_of_its_exception(path, error, expected_code):
    status, _, body = request_with_failing_dispatcher(path, error)
    assert (status, parse_error_code(body)) == (500, expected_code)
    assert b"secret" not in body


def test_stalled_and_disconnected_clients_do_not_affect_others(server):
    body = b'{"text": "I was about to say", "session": "disconnected"}'
    request = REQUEST_START + b"Content-Length: %d\r\n\r\n" % len(body) + body
    with ExitStack() as stalled_connections:
        for length in range(len(request)):
            stalled_connections.enter_context(connect_and_send(server, request[:length]))
        connect_and_send(server, request).close()
        response = server.call("predict", text="Could you close the wi", session="active", deadline_ms=None)
        assert get_words(response)[0] == "window"
    assert server.get_json("/health")


def test_idle_connections_are_evicted_and_unused_ones_cannot_evict_a_keyboard(server):
    def is_healthy(connection):
        connection.request("GET", "/health")
        return json.load(connection.getresponse())["ok"]

    with ExitStack() as stack:

        def open_connection():
            return stack.enter_context(closing(HTTPConnection(*server.address, timeout=TIMEOUT_SECONDS)))

        keyboard_connection = open_connection()
        assert is_healthy(keyboard_connection)
        unused_connections = [
            stack.enter_context(connect_and_send(server, b"")) for _ in range(MAX_IDLE_CONNECTION_COUNT + 1)
        ]
        assert is_closed_by_server(unused_connections[0])
        assert is_healthy(keyboard_connection)
        for _ in range(MAX_IDLE_CONNECTION_COUNT):
            assert is_healthy(open_connection())
        assert is_closed_by_server(keyboard_connection.sock)


def test_a_token_is_required_except_for_the_page_and_ctrl_c_exits_cleanly(home):
    with start_process(
        "predictor", "serve", "--port", 0, PREDICTOR_HOME=home, PREDICTOR_TOKEN="sesame"
    ) as process:
        server = HttpClient(process)
        expected_statuses = {"": 401, "Bearer sesam": 401, "Bearer é": 401, "Bearer sesame": 200}
        for authorization, expected_status in expected_statuses.items():
            headers = JSON_HEADERS | {"Authorization": authorization}
            assert server.request("POST", "/v1/list", b"", headers)[0] == expected_status
        status, _, body = server.request("GET", "/word/predict?left=")
        assert (status, parse_error_code(body)) == (401, "unauthorized")
        stalled_request = REQUEST_START + b"Authorization: Bearer sesame\r\nContent-Length: 9\r\n\r\n"
        with connect_and_send(server, stalled_request):
            assert server.request("GET", "/")[0] == 200
            assert interrupt_process(process) == (0, b"")


def test_a_port_in_use_is_reported_in_one_line(server):
    with start_process("predictor", "serve", "--port", server.address[1]) as process:
        [line] = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert b"cannot listen" in line
