import socket

import pytest
from click.testing import CliRunner

from predictor.cli import main
from predictor.serve.launcher import claim_keyboard_server


@pytest.fixture(autouse=True)
def _empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PREDICTOR_HOME", str(tmp_path))


def test_a_second_launch_opens_the_url_of_the_running_server(monkeypatch):
    opened_urls = []
    monkeypatch.setattr("webbrowser.open", opened_urls.append)
    with claim_keyboard_server(0) as (url, listener):
        assert url.endswith(f":{listener.getsockname()[1]}")
        result = CliRunner().invoke(main, ["keyboard", "--port", "0"])
    assert (result.exit_code, opened_urls) == (0, [url])


def test_the_url_of_a_stopped_server_is_not_reused_when_another_program_has_its_port():
    with claim_keyboard_server(0) as (previous_url, listener):
        port = listener.getsockname()[1]
    with socket.create_server(("127.0.0.1", port)), claim_keyboard_server(port) as (url, listener):
        assert listener
        assert url != previous_url
