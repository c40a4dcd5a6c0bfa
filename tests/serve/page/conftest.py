import os
import shutil
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serve.page.driver import DISABLE_DEADLINES_SCRIPT, FAKE_SPEECH_SCRIPT, PageDriver
from tests.serve.page.fake import FakeBackend

expect.set_options(timeout=20_000)


def find_executable(*names):
    """Return the path of the first of `names` on PATH. If there is none, skip the test, or fail it in CI."""
    path = next(filter(None, map(shutil.which, names)), None)
    if not (path or os.environ.get("CI")):
        pytest.skip(f"this test needs `{names[0]}` on PATH")
    assert path, f"CI must install {names[0]}"
    return path


@pytest.fixture(scope="module")  # not "session", because Playwright keeps this thread's event loop running
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_executable("chromium"))


@pytest.fixture(scope="session")
def firefox_executable():
    return find_executable("firefox-esr", "firefox")


@pytest.fixture
def tab(browser):
    with browser.new_context(has_touch=True, locale="en-US", permissions=["clipboard-read"]) as context:
        yield context.new_page()


@pytest.fixture
def backend():
    with FakeBackend() as backend:
        threading.Thread(target=backend.serve_forever, args=[0.01], daemon=True).start()
        yield backend
        backend.responses_enabled.set()
        backend.shutdown()
        assert not backend.validation_errors


@contextmanager
def create_driver(tab, base_url):
    """Yield a driver for `tab`, with fake speech and a paused clock.

    On exit, assert that the page raised no uncaught error and requested nothing outside `base_url`.
    """
    violations = []
    tab.on("pageerror", lambda error: violations.append(error))
    tab.on("request", lambda request: request.url.startswith(base_url) or violations.append(request.url))
    tab.add_init_script(FAKE_SPEECH_SCRIPT)
    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    yield PageDriver(tab, base_url)
    assert not violations


@pytest.fixture
def unopened_driver(tab, backend):
    """Return a driver for the fake backend, before the page is opened."""
    with create_driver(tab, backend.url) as driver:
        yield driver


@pytest.fixture
def driver(unopened_driver):
    return unopened_driver.open()


@pytest.fixture
def real_driver(tab, server):
    """Return a driver for the real server, with search deadlines disabled, before the page is opened."""
    tab.add_init_script(DISABLE_DEADLINES_SCRIPT)
    with create_driver(tab, server.url) as driver:
        yield driver
