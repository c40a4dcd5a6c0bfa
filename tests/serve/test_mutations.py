"""Fuzz tests: 10,000 seeded mutations of valid requests get a response or an error, never a crash or a hang.

The framed protocols exit on an invalid request, so their loops run in this process, with the real model.
"""

import io
import json
import random
import socket
import sys
from contextlib import closing, suppress
from itertools import islice

import pytest

from predictor import InputError, Profile
from predictor.serve.scheduler import SessionPool
from predictor.serve.switchify import serve_bridge, serve_worker
from tests.serve.backends import TIMEOUT_SECONDS, read_frame

MUTATION_COUNT = 2500  # for each of the four protocols
# Under Wine, the lookup of a connection's owner slows down as closed connections accumulate.
HTTP_MUTATION_COUNT = 200 if sys.platform == "win32" else MUTATION_COUNT
EDGE_VALUES = [
    *(None, True, -1, 0, 2**64, 1e308, float("nan")),
    *("", "\0", "\ud800", "é" * 200, "İ"),
    *([], [[]], [""], {}),
]
WORKER_FIELDS = {"id": 1, "session": 1, "before": "Hi"}
WORKER_REQUESTS = [
    "Reset",
    {"Generate": WORKER_FIELDS | {"prefix": "t", "exclude": ["to"], "limit": 1}},
    {"Predict": WORKER_FIELDS | {"candidates": ["to", "a"], "limit": 1}},
]
BRIDGE_REQUESTS = [
    {"shutdown": True},
    {"id": 1, "before": "", "prefix": "the", "keys": [["t", 0.5, 0.5], ["r", 1, 0]]},
]


def build_profile_export():
    profile = Profile()
    profile.import_text("We need more tea.\nWe need more tea now.")
    profile.block("shed")
    return profile.export()


NATIVE_REQUESTS = [
    {
        "verb": "predict",
        "text": "the",
        "limit": 1,
        "exclude": ["to"],
        "keys": {"t": [0, 1]},
        "deadline_ms": 5,
    },
    {"verb": "rank", "text": "", "candidates": ["to", "a"], "deadline_ms": 5},
    {"verb": "unlist", "word": "tea"},
    {"verb": "import", "profile": build_profile_export()},
]


def mutate_value(value, rng):
    """Return a copy of the JSON `value` with one random node replaced by one of `EDGE_VALUES`."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(EDGE_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    mutated = value.copy()
    mutated[key] = mutate_value(value[key], rng)
    return mutated


def mutate_bytes(data, rng):
    """Return `data` with one random range deleted, repeated or replaced by random bytes."""
    start = rng.randrange(len(data))
    end = start + rng.choice([0, 1, 1, 4, len(data)])
    replacement = rng.choice([b"", rng.randbytes(1), rng.randbytes(4), data[start:end] * 9])
    return data[:start] + replacement + data[end:]


def generate_mutations(requests, add_framing, seed):
    """Yield mutations of `requests` as bytes, each framed by `add_framing(request, body)`.

    They cycle through three kinds: a mutated JSON value, mutated body bytes, and mutated bytes anywhere.
    """
    rng = random.Random(seed)
    for index in range(MUTATION_COUNT):
        request = rng.choice(requests)
        body = json.dumps(mutate_value(request, rng) if index % 3 == 0 else request).encode()
        data = add_framing(request, mutate_bytes(body, rng) if index % 3 == 1 else body)
        yield mutate_bytes(data, rng) if index % 3 == 2 else data


@pytest.mark.parametrize(
    ("serve_protocol", "requests"),
    [(serve_worker, WORKER_REQUESTS), (serve_bridge, BRIDGE_REQUESTS)],
    ids=["worker", "bridge"],
)
def test_mutated_frames_get_a_response_or_an_input_error(predictor, serve_protocol, requests):
    def add_length_prefix(request, body):
        return len(body).to_bytes(4, "little") + body

    response_count = 0
    with closing(SessionPool(lambda: predictor)) as sessions:
        for data in generate_mutations(requests, add_length_prefix, seed=1):
            output_stream = io.BytesIO()
            with suppress(InputError):
                serve_protocol(sessions, io.BytesIO(data), output_stream)
            output_stream.seek(0)
            read_frame(output_stream)  # the ready message
            response_count += bool(output_stream.read())
    assert 0 < response_count < MUTATION_COUNT


@pytest.mark.parametrize("fields", NATIVE_REQUESTS, ids=lambda fields: fields["verb"])
def test_the_unmutated_requests_are_valid(stream, fields):
    assert "error" not in stream.send_line(json.dumps(fields).encode())


def test_mutated_json_lines_cause_no_internal_error(stream):
    for line in generate_mutations(NATIVE_REQUESTS, lambda _, body: body, seed=2):
        if line.strip():
            assert stream.send_line(line.replace(b"\n", b" ")).get("code") != "internal_error"


def test_mutated_http_requests_cause_no_internal_error(server):
    requests = [request.copy() for request in NATIVE_REQUESTS]
    method_names = {id(request): request.pop("verb") for request in requests}

    def add_http_headers(request, body):
        return (
            f"POST /v1/{method_names[id(request)]} HTTP/1.1\r\nHost: localhost\r\n"
            f"Content-Type: application/json\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    statuses = set()
    mutations = islice(generate_mutations(requests, add_http_headers, seed=3), HTTP_MUTATION_COUNT)
    for index, data in enumerate(mutations):
        with (
            socket.create_connection(server.address, TIMEOUT_SECONDS) as connection,
            suppress(ConnectionResetError),
        ):
            connection.sendall(data)
            if index % 3 == 2:  # the request may be truncated, so that the server waits for the rest
                connection.shutdown(socket.SHUT_WR)
            statuses.add(connection.recv(12)[9:])
    assert {b"200", b"400", b"422"} <= statuses
    assert b"500" not in statuses
