"""Type a sentence in the single-switch keyboard Nomon, in Chromium, with predictor as its backend.

usage: python scripts/keyboards/nomon.py NOMON_DIRECTORY SCREENSHOT_PATH
"""

import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Page, Route, sync_playwright

SENTENCE = "i would like a cup of tea with my breakfast"
TICK_MS = 40  # the update interval of Nomon's clocks
CLOCKS_BY_LABEL_SCRIPT = """Object.fromEntries(
    keyboard.words_on.map(clock => [keyboard.clockgrid.clocks[clock].text, clock])
)"""
TICKS_TO_NOON_SCRIPT = """clock => {
    const {cur_hours, num_divs_time} = keyboard.bc.clock_inf.clock_util;
    return Math.round(1.5 * num_divs_time + 1 - cur_hours[clock]) % num_divs_time;
}"""


def select_clock(page: Page, clock_index: int) -> None:
    """Press the switch whenever the hand of clock `clock_index` is at noon, until Nomon selects a clock."""
    initial_text = page.evaluate("keyboard.typed")
    while page.evaluate("keyboard.typed") == initial_text:
        page.clock.run_for(TICK_MS * page.evaluate(TICKS_TO_NOON_SCRIPT, clock_index))
        page.keyboard.press("Space")
    wait_for_predictions(page)


def wait_for_predictions(page: Page) -> None:
    for _ in range(600):
        if page.evaluate("window.keyboard?.fetched_words"):
            return
        time.sleep(0.05)
    sys.exit("Nomon received no predictions within 30 seconds")


def type_sentence(page: Page, screenshot_path: Path) -> int:
    """Type SENTENCE, save a screenshot to `screenshot_path`, and return the number of selections."""
    selection_count = 0
    for word in SENTENCE.split():
        for letter in f"{word}_":
            clocks_by_label = page.evaluate(CLOCKS_BY_LABEL_SCRIPT)
            word_clock = clocks_by_label.get(f"{word}_", clocks_by_label.get(word) if len(word) > 1 else None)
            if word_clock is not None and SENTENCE.endswith(word):
                page.clock.run_for(2000)
                page.screenshot(path=screenshot_path)
            select_clock(page, clocks_by_label[letter] if word_clock is None else word_clock)
            selection_count += 1
            if word_clock is not None:
                break
    return selection_count


def main(nomon_directory: Path, screenshot_path: Path) -> None:
    with ExitStack() as stack:
        file_server = ThreadingHTTPServer(
            ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=nomon_directory)
        )
        threading.Thread(target=file_server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{file_server.server_port}"
        profile_directory = stack.enter_context(tempfile.TemporaryDirectory())
        arguments = ["serve", "--port", "0", "--allow-origin", origin, "--profile", profile_directory]
        server = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "predictor", *arguments], stdout=subprocess.PIPE, text=True
            )
        )
        stack.callback(server.terminate)
        assert server.stdout
        backend_url = server.stdout.readline().split()[-1]

        def handle_route(route: Route) -> None:
            """Redirect Nomon's API calls to `backend_url`, expose its state, and block all other origins."""
            url = route.request.url
            if url == f"{origin}/js/nomon/lm.js":
                source = (nomon_directory / "js/nomon/lm.js").read_text(encoding="utf-8")
                body = re.sub(r'https?://[^"]*?(?=/(word|character)/predict)', backend_url, source)
                route.fulfill(body=body, content_type="text/javascript")
            elif url == f"{origin}/js/nomon/keyboard.js":
                source = (nomon_directory / "js/nomon/keyboard.js").read_text(encoding="utf-8")
                route.fulfill(body=f"{source}\nwindow.keyboard = keyboard;", content_type="text/javascript")
            elif url.startswith((f"{origin}/", f"{backend_url}/")):
                route.continue_()
            else:
                route.abort()

        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route("**", handle_route)
        page.clock.install(time=0)  # so that the machine's load cannot delay a press
        page.clock.pause_at(1)
        page.goto(f"{origin}/html/keyboard.html")
        wait_for_predictions(page)
        selection_count = type_sentence(page, screenshot_path)
        typed_text = page.evaluate("keyboard.typed").replace("_", " ")
    print(f"{typed_text!r}: {len(typed_text)} characters in {selection_count} selections")
    if typed_text.strip() != SENTENCE or selection_count >= len(typed_text):
        sys.exit("The sentence was not typed with suggestions")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
