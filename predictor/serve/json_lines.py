"""`predictor stream`: the native API as JSON lines, with one response for each request, in order."""

from collections.abc import Iterator
from typing import BinaryIO

from predictor.errors import InputError
from predictor.serve import log
from predictor.serve.messages import (
    Json,
    Message,
    build_error_body,
    decode_json,
    encode_json,
    validate_message,
)
from predictor.serve.methods import MAX_IMPORT_BYTES, MAX_REQUEST_BYTES, METHODS
from predictor.serve.scheduler import SessionPool


class RequestId(Message):
    """The optional `id` field of a request, which its response repeats."""

    id: str | int | float | None


def serve_json_lines(sessions: SessionPool, input_stream: BinaryIO, output_stream: BinaryIO) -> None:
    """Write a response line to `output_stream` for each request line of `input_stream`, until it ends."""
    for line in _read_lines(input_stream):
        with log.record_request() as log_entry:
            response = _handle_line(sessions, line, log_entry)
        output_stream.write(encode_json(response) + b"\n")
        output_stream.flush()


def _read_lines(input_stream: BinaryIO) -> Iterator[bytes]:
    """Yield the non-blank lines of `input_stream`, each truncated to `MAX_IMPORT_BYTES + 1` bytes."""
    while line := input_stream.readline(MAX_IMPORT_BYTES + 1):
        chunk = line
        while len(chunk) > MAX_IMPORT_BYTES and not chunk.endswith(b"\n"):  # discard the rest of the line
            chunk = input_stream.readline(MAX_IMPORT_BYTES + 1)
        if not line.isspace():
            yield line


def _validate_size(line: bytes, max_bytes: int) -> None:
    if len(line) > max_bytes:
        raise InputError(f"the request is larger than {max_bytes >> 20} MiB", code="request_too_large")


def _handle_line(sessions: SessionPool, line: bytes, log_entry: log.LogEntry) -> Json:
    """Return the response or error response to the request `line`, and record its outcome in `log_entry`."""
    id_field: Json = {}
    try:
        # Decoding is slow, so first reject a line that is too large for any method that it could name.
        _validate_size(line, MAX_IMPORT_BYTES if b'"import"' in line else MAX_REQUEST_BYTES)
        fields = decode_json(line)
        if not isinstance(fields, dict):
            raise InputError("the request must be a JSON object")
        if "id" in fields:
            id_field["id"] = validate_message(RequestId, {"id": fields.pop("id")}).id
        method_name = fields.pop("verb", "predict")
        if not isinstance(method_name, str) or method_name not in METHODS:
            raise InputError(f"verb must be one of {', '.join(METHODS)}")
        log_entry.name = method_name
        method = METHODS[method_name]
        _validate_size(line, method.max_request_bytes)
        call = method.parse_call(fields)
        if method.uses_profile:
            return id_field | sessions.run_profile_call(call)
        with sessions.acquire_predictor(call.session) as predictor:
            return id_field | call.run(predictor)
    except Exception as error:
        log_entry.outcome = type(error).__name__
        return id_field | build_error_body(error)
