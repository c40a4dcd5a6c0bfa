"""Measure the scan steps and switch presses per character that an error-free user needs to enter FILE.

The real keyboard page runs in Chromium in private mode, so the lines are independent and nothing is learned.
"""

import functools
import json
import shutil
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import click
from playwright.sync_api import Route, sync_playwright

from predictor.serve.http import MEDIA_TYPES, PAGE_DIRECTORY

PAGE_URL = "http://localhost"  # never contacted: handle_route intercepts every request


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--lines", default=100, show_default=True, help="The number of lines to enter.")
@click.option("--keys", type=click.Choice(["all", "few"]), default="few", show_default=True)
def main(file: Path, lines: int, keys: str) -> None:
    messages = list(islice(filter(None, map(str.strip, file.read_text("utf-8-sig").splitlines())), lines))
    with (
        tempfile.TemporaryDirectory() as profile,
        subprocess.Popen(
            [sys.executable, "-m", "predictor", "stream", "--profile", profile],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as backend,
        sync_playwright() as playwright,
    ):

        @functools.cache
        def call_backend(request: str) -> bytes:
            assert backend.stdin and backend.stdout
            backend.stdin.write(request.encode() + b"\n")
            backend.stdin.flush()
            return backend.stdout.readline()

        def handle_route(route: Route) -> None:
            directory, _, name = route.request.url.removeprefix(PAGE_URL).rpartition("/")
            if directory != "/v1":
                path = PAGE_DIRECTORY / (name or "index.html")
                route.fulfill(path=path, content_type=MEDIA_TYPES[path.suffix])
            elif name == "letters":  # key shading does not affect a scan
                route.fulfill(json={"letters": {}})
            else:
                deadline_field = {"deadline_ms": None} if name == "predict" else {}
                fields = json.loads(route.request.post_data or "{}")
                route.fulfill(body=call_backend(json.dumps({"verb": name, **fields, **deadline_field})))

        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route("**", handle_route)
        page.add_init_script(
            f"Object.assign(localStorage, {{private: true, scanning: true, keys: '{keys}'}})"
        )
        page.add_init_script(path=Path(__file__).with_name("scan_user.js"))
        page.goto(PAGE_URL)
        costs = [page.evaluate("line => enterLine(line)", message) for message in messages]
        page.unroute_all(behavior="wait")

    for message, cost in zip(messages, costs, strict=True):
        if "".join(cost["text"].split()) != "".join(message.lower().split()):
            raise click.ClickException(f"{message!r} was entered as {cost['text']!r}")
    character_count = sum(map(len, messages))
    for name in ("steps", "presses"):
        total = sum(cost[name] for cost in costs)
        click.echo(f"{total / character_count:.3f} {name} per character ({total} for {character_count})")


if __name__ == "__main__":
    main()
