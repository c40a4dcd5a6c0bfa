import json
from importlib.metadata import version

import pytest

from predictor.serve.methods import MAX_REQUEST_BYTES
from tests.serve.backends import JsonLinesClient, get_words, interrupt_process, start_process


def test_the_method_defaults_to_predict_and_the_id_is_echoed(stream):
    request = b'{"id": "k1", "text": "Could you close the wi", "deadline_ms": null}'
    response = stream.send_line(b"\n \r\n\xef\xbb\xbf" + request + b"\r")  # blank lines, a BOM and CRLF
    assert (response["id"], get_words(response)[0]) == ("k1", "window")
    assert stream.send_line(b'{"id": 7, "verb": "dance"}').keys() == {"id", "error", "code"}


@pytest.mark.parametrize(
    "line",
    [b'{"text": "cut', b"[]", b"\xff", b"[" * 100_000, b'{"id": NaN}', b'{"verb": []}', b"9" * 5000],
    ids=range(7),
)
def test_an_invalid_line_gets_one_error_line(stream, line):
    response = stream.send_line(line)
    assert (response.keys(), response["code"]) == ({"error", "code"}, "invalid_input")
    assert stream.call("reset", id=1) == {"id": 1, "ok": True}


@pytest.mark.parametrize("byte_count", [MAX_REQUEST_BYTES, 2 * MAX_REQUEST_BYTES + 9])
def test_an_oversized_line_gets_one_error_line(stream, byte_count):
    response = stream.send_line(b"x" * byte_count)
    assert "16 MiB" in response["error"]
    assert response["code"] == "request_too_large"
    assert stream.call("reset", id=1) == {"id": 1, "ok": True}


def test_info_reports_the_version_model_profile_and_languages(stream, model):
    info = stream.call("info")
    assert (info["version"], info["kernel"], info["profile"]) == (version("predictor"), model.kernel, "ok")
    assert "SmolLM2-135M" in info["model"]
    assert info["language"] in info["languages"]


def test_a_closed_output_pipe_ends_the_process_without_an_error(home):
    with start_process("predictor", "stream", PREDICTOR_HOME=home) as process:
        process.stdout.close()
        process.stdin.write(b'{"verb": "reset"}\n')
        process.stdin.flush()
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_piped_requests_run_to_completion_in_order_on_the_default_profile(home):
    requests = [{"verb": "block", "word": "window"}]
    requests += [
        {"id": count, "session": "s", "text": "Could you close the win"[:-count], "deadline_ms": None}
        for count in (3, 2, 1)
    ]
    with start_process("predictor", "stream", PREDICTOR_HOME=home) as process:
        stdout, stderr = process.communicate("\n".join(map(json.dumps, requests)).encode())
    _, *responses = map(json.loads, stdout.splitlines())
    assert (process.returncode, stderr) == (0, b"")
    assert [response["id"] for response in responses] == [3, 2, 1]
    assert not any(response["timed_out"] for response in responses)
    with start_process("predictor", "stream", PREDICTOR_HOME=home) as process:
        assert JsonLinesClient(process).call("list")["blocked"] == ["window"]
        assert interrupt_process(process) == (0, b"")
