"""Test a built app as a user would run it: unpacked in another directory, with an empty home directory.

usage: python scripts/app/check.py dist/predictor | dist/predictor-windows.zip
The Makefile runs it with no network. The Windows app runs under Wine.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

MAX_SIZE_MIB = 300
TEXT = "Could you open the wi"
ROOT = Path(__file__).parents[2]
WINE_COMMAND = str(ROOT / "scripts/wine.sh")
WINDOWS_PYTHON = str(ROOT / "build/windows/python/python.exe")
# WINDOWS_PYTHON runs this, because a server under Wine cannot identify the account of a Linux process.
CLIENT_SOURCE = """import sys, urllib.request
request = urllib.request.Request(sys.argv[1], sys.argv[2].encode(), {"Content-Type": "application/json"})
print(urllib.request.urlopen(request).read().decode())"""


def unpack_app(app: Path, temporary_directory: Path) -> tuple[Path, list[str], dict[str, str]]:
    """Unpack `app` under `temporary_directory`.

    Return its directory, the command that runs it, and environment variables that do not refer to Python.
    """
    app_directory, home = temporary_directory / "Zoë's programs" / "predictor", temporary_directory / "home"
    home.mkdir()
    environment = {"HOME": str(home), "LANG": "C.UTF-8"}
    browser = home / "browser.bat"  # a fake browser, which appends its URL to the file `opened`
    if app.suffix == ".zip":
        shutil.unpack_archive(app, app_directory.parent)
        browser.write_text('@>>"%~dp0opened" echo %1\n')
        environment |= {"PATH": os.environ["PATH"], "PREDICTOR_HOME": f"Z:{home}", "BROWSER": f"Z:{browser}"}
        command = [WINE_COMMAND, str(app_directory / "predictor.exe")]
        return app_directory, command, environment
    shutil.copytree(app, app_directory, symlinks=True)
    browser.write_text('#!/bin/sh\necho "$1" >> "$HOME/opened"\n')
    browser.chmod(0o700)
    environment |= {"PATH": "", "BROWSER": str(browser)}
    return app_directory, [str(app_directory / "predictor")], environment


def check_app(app: Path, temporary_directory: Path) -> None:
    """Assert that `app` is within MAX_SIZE_MIB, and that it suggests, imports mail and serves the page."""
    app_directory, command, environment = unpack_app(app, temporary_directory)
    size_mib = sum(path.lstat().st_size for path in app_directory.rglob("*")) / 2**20
    print(f"{size_mib:.0f} MiB, with {len(list((app_directory / 'licences').iterdir()))} packages' licences")
    assert size_mib <= MAX_SIZE_MIB

    def run_app(*arguments: str) -> str:
        return subprocess.check_output(
            [*command, *arguments], env=environment, cwd=temporary_directory, encoding="utf-8"
        )

    def call_api(base_url: str, method: str, **fields: object) -> Any:
        url, body = f"{base_url}/v1/{method}", json.dumps(fields)
        if app.suffix == ".zip":
            client_command = [WINE_COMMAND, WINDOWS_PYTHON, "-c", CLIENT_SOURCE, url, body]
            return json.loads(subprocess.check_output(client_command, env=environment, encoding="utf-8"))
        return json.load(urlopen(Request(url, body.encode(), {"Content-Type": "application/json"})))

    for ordinal in ("first", "second"):
        start_time = time.perf_counter()
        assert run_app("suggest", TEXT).split()[0] == "window"
        print(f"Its {ordinal} start suggested in {time.perf_counter() - start_time:.2f} s")

    mail_path = temporary_directory / "sent.eml"  # the mail importer is imported lazily
    mail_path.write_text("From: Me <me@example.org>\nContent-Type: text/html\n\n<p>Ring Zuzana</p>\n")
    run_app("profile", "learn", mail_path.name, "--speaker", "Me")
    assert "Zuzana" in run_app("profile", "export")

    start_time = time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    ) as server:
        try:
            assert server.stdout
            base_url = next(line for line in server.stdout if "http://" in line).split()[-1]
            assert b"<title>" in urlopen(base_url).read()
            prediction = call_api(base_url, "predict", text=TEXT, deadline_ms=None)
            assert prediction["suggestions"][0]["text"] == "window"
            elapsed_seconds = time.perf_counter() - start_time
            print(f"With no arguments, it served the page and a word in {elapsed_seconds:.2f} s")
            info = call_api(base_url, "info")
            assert info["profile"] == "ok"
            for language in info["languages"]:
                prediction = call_api(base_url, "predict", text="a", language=language, deadline_ms=None)
                assert prediction["suggestions"]
            assert run_app().split()[-1] == base_url
            assert (temporary_directory / "home" / "opened").read_text().split() == [base_url, base_url]
            print(f"Started again, it opened the same page: {info}")
        finally:
            os.killpg(server.pid, signal.SIGTERM)  # the process group includes Wine and wine.sh's pipeline


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_app(Path(sys.argv[1]).resolve(), Path(temporary_directory))
