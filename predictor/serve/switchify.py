"""Switchify's two protocols, which exchange length-prefixed JSON frames over standard input and output.

`predictor-worker BUNDLE` implements worker protocol 2 of Switchify's prediction library. `predictor bridge`
implements the protocol of Switchify PC's helper process.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, BinaryIO, ClassVar

import regex
from pydantic import AfterValidator, Field, Strict

from predictor import Model, Predictor, Profile
from predictor.directories import get_profile_directory
from predictor.errors import InputError
from predictor.language.language import DEFAULT_LANGUAGE, load_language
from predictor.serve import log
from predictor.serve.bundle import verify_bundle
from predictor.serve.completions import complete_word
from predictor.serve.messages import Message, decode_json, encode_json, report_error, validate_message
from predictor.serve.scheduler import SessionPool
from predictor.serve.stdio import reserve_standard_streams

WORKER_MAX_FRAME_BYTES = 65_536
WORKER_DEADLINE_MS = 1500  # the parent process kills a worker after 2,000 ms

BRIDGE_MAX_FRAME_BYTES = 16_384
BRIDGE_DEADLINE_MS = 900  # the app times out after 1,200 ms
BRIDGE_WORD_COUNT = 5

UInt64 = Annotated[int, Field(ge=0, lt=1 << 64)]


# Framing: a 4-byte little-endian length, then that many bytes of JSON.


def read_frames(input_stream: BinaryIO, max_bytes: int) -> Iterator[object]:
    """Yield the decoded JSON of each frame in `input_stream`, until the stream ends.

    A truncated last frame, which a killed parent process leaves, is ignored. Raise `InputError` for a frame
    that is empty, longer than `max_bytes` or not JSON.
    """
    while len(header := input_stream.read(4)) == 4:
        byte_count = int.from_bytes(header, "little")
        if not 1 <= byte_count <= max_bytes:
            raise InputError(f"a frame's length must be from 1 to {max_bytes} bytes")
        if len(body := input_stream.read(byte_count)) < byte_count:
            return
        yield decode_json(body)


def write_frame(output_stream: BinaryIO, value: object) -> None:
    """Write `value` to `output_stream` as one length-prefixed JSON frame, and flush the stream."""
    body = encode_json(value)
    output_stream.write(len(body).to_bytes(4, "little") + body)
    output_stream.flush()


# The worker protocol.


def _limit_utf8_length(max_bytes: int) -> AfterValidator:
    """Return a pydantic validator that rejects a string of more than `max_bytes` bytes in UTF-8."""

    def validate_length(text: str) -> str:
        if len(text.encode(errors="replace")) > max_bytes:
            raise ValueError(f"longer than {max_bytes} bytes")
        return text

    return AfterValidator(validate_length)


class WorkerRequest(Message):
    """The fields that the worker's Generate and Predict requests have in common."""

    request_name: ClassVar[str]
    response_name: ClassVar[str]

    id: UInt64
    session: UInt64
    before: Annotated[str, _limit_utf8_length(16_384)]

    @property
    def context(self) -> str:
        """The text before the current word, with the trailing space that the parent strips from `before`."""
        return self.before.rstrip(" ") + " " if self.before else ""


class GenerateRequest(WorkerRequest):
    """A request for completions of `prefix`."""

    request_name = "Generate"
    response_name = "Generated"

    prefix: Annotated[str, _limit_utf8_length(256)]
    exclude: list[Annotated[str, _limit_utf8_length(128)]] = Field(max_length=3)
    limit: int = Field(ge=0, le=3)

    def find_words(self, predictor: Predictor) -> list[str]:
        """Return up to `limit` completions of `prefix` from `predictor`, best first."""
        exclude = [word for word in self.exclude if word]  # the parent can send an empty string
        completions = complete_word(
            predictor, self.context, self.prefix, self.limit, exclude=exclude, deadline_ms=WORKER_DEADLINE_MS
        )
        return list(completions)


class PredictRequest(WorkerRequest):
    """A request to rank the parent's own `candidates`."""

    request_name = "Predict"
    response_name = "Ranked"

    candidates: list[Annotated[str, Field(min_length=1), _limit_utf8_length(128)]] = Field(max_length=8)
    limit: int = Field(ge=0, le=5)

    def find_words(self, predictor: Predictor) -> list[str]:
        """Return the `limit` candidates that `predictor` ranks highest, best first."""
        ranked = predictor.rank(self.context, self.candidates, deadline_ms=WORKER_DEADLINE_MS)
        return [suggestion.text for suggestion in ranked[: self.limit]]


def serve_worker(sessions: SessionPool, input_stream: BinaryIO, output_stream: BinaryIO) -> None:
    """Serve worker protocol 2 until `input_stream` ends. Raise `InputError` for a malformed request."""
    write_frame(output_stream, {"Ready": {"version": 2, "accelerated": False}})
    previous_cache_key = None
    for frame in read_frames(input_stream, WORKER_MAX_FRAME_BYTES):
        with log.record_request() as log_entry, sessions.acquire_predictor() as predictor:
            if frame == "Reset":
                log_entry.name = "Reset"
                predictor.reset()
                previous_cache_key = None
                write_frame(output_stream, "Reset")
                continue
            request = _parse_worker_request(frame)
            log_entry.name = request.request_name
            cache_key = (request.session, request.before)
            response = {
                "id": request.id,
                "words": request.find_words(predictor),
                "cache_hit": cache_key == previous_cache_key,
            }
            write_frame(output_stream, {request.response_name: response})
            previous_cache_key = cache_key


def _parse_worker_request(frame: object) -> GenerateRequest | PredictRequest:
    match frame:
        case {"Generate": fields, **other_keys} if not other_keys:
            return validate_message(GenerateRequest, fields)
        case {"Predict": fields, **other_keys} if not other_keys:
            return validate_message(PredictRequest, fields)
    raise InputError("a request must be Generate, Predict or Reset")


def main() -> None:
    """Run `predictor-worker BUNDLE`, which takes all other settings from environment variables."""
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit("usage: predictor-worker BUNDLE  (a directory that contains model.gguf and tokenizer.json)")
    bundle_directory = Path(sys.argv[1])
    # As in Rayon, 0 or an invalid value selects the default.
    thread_setting = os.environ.get("RAYON_NUM_THREADS", "")
    thread_count = min(int(thread_setting), 64) if thread_setting.isdecimal() else 0
    try:
        if log_path := os.environ.get("PREDICTOR_LOG"):
            log.start_logging(Path(log_path))
        with reserve_standard_streams() as (input_stream, output_stream):
            verify_bundle(bundle_directory)
            language = load_language(os.environ.get("PREDICTOR_LANGUAGE", "").lower() or DEFAULT_LANGUAGE)
            model = Model.load(bundle_directory, threads=thread_count or None)
            with (
                closing(Profile(get_profile_directory(), strict=False)) as profile,
                closing(
                    SessionPool(lambda: Predictor(model, language=language, profile=profile))
                ) as sessions,
            ):
                serve_worker(sessions, input_stream, output_stream)
    except Exception as error:
        sys.exit(f"predictor-worker: {report_error(error)}")


# The bridge protocol.

# [letter, x, y]. Strict mode would not accept a JSON array as a tuple.
KeyPosition = Annotated[tuple[Annotated[str, Field(min_length=1, max_length=1)], float, float], Strict(False)]


class BridgeRequest(Message):
    """A request for completions of `prefix`, or also for corrections of it if `keys` is given."""

    id: UInt64
    before: str
    prefix: str
    keys: list[KeyPosition] = Field([], max_length=256)


def serve_bridge(sessions: SessionPool, input_stream: BinaryIO, output_stream: BinaryIO) -> None:
    """Serve the bridge protocol until a shutdown request or the end of `input_stream`.

    Raise `InputError` for a malformed request.
    """
    write_frame(output_stream, {"ready": True})
    for frame in read_frames(input_stream, BRIDGE_MAX_FRAME_BYTES):
        if frame == {"shutdown": True}:
            write_frame(output_stream, {"stopped": True})
            return
        request = validate_message(BridgeRequest, frame)
        with log.record_request("bridge"), sessions.acquire_predictor() as predictor:
            alphabet = predictor.language.alphabet
            completions = complete_word(
                predictor,
                request.before,
                request.prefix,
                BRIDGE_WORD_COUNT,
                word_pattern=regex.compile(f"[{alphabet}]+(?:'[{alphabet}]+)*"),
                client_adds_space=False,
                keys={letter: (x, y) for letter, x, y in request.keys},
                deadline_ms=BRIDGE_DEADLINE_MS,
            )
            write_frame(output_stream, {"id": request.id, "words": list(completions)})
