import functools
import shutil
import signal
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from predictor import Profile
from predictor.directories import get_cache_directory
from tests.serve.backends import HttpClient, JsonLinesClient, start_process

# A background job ignores SIGINT, and the backends' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def site():
    """The port of a second web server, which serves examples/. Only its `localhost` origin is allowed."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=Path(__file__).parents[2] / "examples")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as web_server:
        threading.Thread(target=web_server.serve_forever, daemon=True).start()
        yield web_server.server_port
        web_server.shutdown()


@pytest.fixture(scope="module")
def shared_server(model, site, tmp_path_factory):
    options = ["--profile", tmp_path_factory.mktemp("profile"), "--allow-origin", f"http://LOCALHOST:{site}/"]
    with start_process("predictor", "serve", "--port", 0, *options) as process:
        yield HttpClient(process)
        process.terminate()
        assert process.communicate() == (b"", b""), "no request, valid or not, may make the server print"


@pytest.fixture
def server(shared_server):
    """A client of the module's `predictor serve`, with an empty profile."""
    assert shared_server.call("clear") == {"ok": True}
    return shared_server


@pytest.fixture(scope="module")
def shared_stream(model, tmp_path_factory):
    with start_process("predictor", "stream", "--profile", tmp_path_factory.mktemp("profile")) as process:
        yield JsonLinesClient(process)
        assert process.communicate() == (b"", b"")
        assert process.returncode == 0


@pytest.fixture
def stream(shared_stream):
    """A client of the module's `predictor stream`, with an empty profile."""
    assert shared_stream.call("clear") == {"ok": True}
    return shared_stream


@pytest.fixture(params=["server", "stream"])
def client(request):
    """A client of the native API. A test that uses it runs over both HTTP and JSON lines."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def shared_home(model, tmp_path_factory):
    home_directory = tmp_path_factory.mktemp("home")
    if sys.platform == "win32":  # creating a symbolic link requires a privilege
        shutil.copytree(get_cache_directory() / "models", home_directory / "cache" / "models")
    else:
        (home_directory / "cache").symlink_to(get_cache_directory())
    return home_directory


@pytest.fixture
def home(shared_home):
    """A value for PREDICTOR_HOME, with the model cache and an empty default profile."""
    with Profile(shared_home / "profile") as profile:
        profile.clear()
    return str(shared_home)
