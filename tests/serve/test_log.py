import re

from tests.serve.backends import HttpClient, JsonLinesClient, start_process

LOG_ENTRY_PATTERN = re.compile(r"^[\d-]+ [\d:,]+ (\S+ \S+) [\d.]+ ms$", re.MULTILINE)


def send_private_requests(client):
    """Send the word "Zanzibar" as a text, a session, a field name, a blocked word and a method name."""
    client.call("predict", text="Zanzibar is ", session="Zanzibar")
    client.call("predict", Zanzibar=1)
    client.call("block", word="Zanzibar")
    client.call("Zanzibar")


def read_log_entries(log_path):
    """Return each entry's name and outcome, and assert that "Zanzibar" is nowhere in the file `log_path`."""
    text = log_path.read_text(encoding="utf-8")
    assert "zanzibar" not in text.lower()
    return LOG_ENTRY_PATTERN.findall(text)


def test_the_http_log_has_routes_statuses_and_durations_but_no_request_text(home, tmp_path):
    log_path = tmp_path / "log"
    with start_process("predictor", "serve", "--port", 0, "--log", log_path, PREDICTOR_HOME=home) as process:
        server = HttpClient(process)
        send_private_requests(server)
        server.get_json("/word/predict?left=Zanzibar")
        server.get_json("/health")  # by its response, the earlier entries have been written
    expected = ["/v1/predict 200", "/v1/predict 422", "/v1/block 200", "unknown 404", "/word/predict 200"]
    assert read_log_entries(log_path)[:5] == expected


def test_the_json_lines_log_has_methods_errors_and_durations_but_no_request_text(home, tmp_path):
    log_path = tmp_path / "log"
    with start_process("predictor", "stream", PREDICTOR_HOME=home, PREDICTOR_LOG=str(log_path)) as process:
        send_private_requests(JsonLinesClient(process))
    expected = ["predict ok", "predict InputError", "block ok", "unknown InputError"]
    assert read_log_entries(log_path) == expected


def test_an_unwritable_log_is_reported_in_one_line(tmp_path):
    with start_process("predictor", "stream", "--log", tmp_path / "missing" / "log") as process:
        [line] = process.communicate()[1].splitlines()
    assert b"cannot write the log" in line
