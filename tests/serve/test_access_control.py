import json
import os
import socket
import subprocess
import sys

import pytest

from predictor.errors import InputError
from predictor.serve.access_control import AccessPolicy, AccountVerifier, parse_origin
from tests.serve.backends import JSON_HEADERS, HttpClient, start_process


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Referer": "https://other.example/page"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "localhost:1@rebound.example"},
        {"Host": ""},
    ],
)
def test_foreign_origins_and_hosts_can_neither_predict_nor_change_the_profile(server, headers):
    assert server.request("GET", "/word/predict?left=", headers=headers)[0] == 403
    assert server.request("POST", "/v1/block", b'{"word": "tea"}', JSON_HEADERS | headers)[0] == 403
    assert server.call("list")["blocked"] == []


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:9"])
def test_every_loopback_host_header_is_accepted(server, host):
    assert server.request("GET", "/word/predict", headers={"Host": host})[0] == 200


def test_a_cross_site_link_opens_the_page_but_cannot_frame_it(server):
    status, headers, _ = server.request("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})
    assert status == 200
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]


def test_an_allowed_origin_gets_cors_headers_and_an_uncacheable_response(server, site):
    origin = f"http://localhost:{site}"
    status, headers, _ = server.request("GET", "/word/predict", headers={"Origin": origin})
    assert status == 200
    assert (headers["Access-Control-Allow-Origin"], headers["Cache-Control"]) == (origin, "no-store")


def test_an_allowed_origin_can_predict_and_learn_but_not_call_management_methods(model, tmp_path):
    options = "--allow-origin", "https://keys.example", "--manage-origin", "https://admin.example"
    with start_process("predictor", "serve", "--port", 0, "--profile", tmp_path, *options) as process:
        server = HttpClient(process)

        def get_status(subdomain, method, **fields):
            headers = JSON_HEADERS | {"Origin": f"https://{subdomain}.example"}
            return server.request("POST", f"/v1/{method}", json.dumps(fields).encode(), headers)[0]

        for method in ("predict", "learn", "teach"):
            assert get_status("keys", method, text="More tea") == 200
        for method in ("list", "export", "import", "clear", "forget", "unlist", "allow", "set", "%6cist"):
            assert get_status("keys", method) == 403
        assert server.call("list")["words"] == {"more": 1, "tea": 1}
        for method in ("list", "export", "clear"):
            assert get_status("admin", method) == 200


@pytest.mark.skipif(
    sys.platform == "win32" or os.geteuid() != 0, reason="only root can switch to another account"
)
def test_another_account_can_access_only_the_public_paths(server):
    program = """import encodings.idna, http.client, os, sys
os.setuid(54321)
for method, path in zip(["GET", "GET", "POST"], ["/health", "/word/predict", "/v1/clear"]):
    connection = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]))
    connection.request(method, path, headers={"Content-Type": "application/json"})
    print(connection.getresponse().status)"""
    server.call("learn", text="tea")
    result = subprocess.run([sys.executable, "-c", program, *map(str, server.address)], capture_output=True)
    assert result.stdout.split() == [b"200", b"403", b"403"]
    assert server.call("list")["words"] == {"tea": 1}


@pytest.mark.parametrize(
    "is_same_account",
    [AccountVerifier.is_same_account]
    + ([] if sys.platform == "win32" else [AccountVerifier._has_connected_process]),
)
def test_a_connection_belongs_to_this_account_only_while_it_is_open(is_same_account):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as connection:
            connection.send(b"?")  # Wine reports no owner until data has been sent
            accepted_socket, client_address = listener.accept()
            assert is_same_account(AccountVerifier(), client_address, listener.getsockname())
        with accepted_socket:
            assert not is_same_account(AccountVerifier(), client_address, listener.getsockname())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "keyboard.example"])
def test_a_non_loopback_host_requires_a_token(host):
    with pytest.raises(InputError, match="token"):
        AccessPolicy(host)


@pytest.mark.parametrize(
    "text", ["*", "null", "localhost:3000", "https://*.example", "https://a.example/page"]
)
def test_parse_origin_rejects_anything_but_one_complete_origin(text):
    with pytest.raises(InputError, match="not an origin"):
        parse_origin(text)
