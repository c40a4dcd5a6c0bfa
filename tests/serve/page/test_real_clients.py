"""The example clients in docs/integration.md and examples/, and cross-origin access."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.serve.backends import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[3]


def read_guide_example(language, server):
    """Return the first `language` code block of docs/integration.md, with the URL of `server` in it."""
    guide = (ROOT / "docs" / "integration.md").read_text(encoding="utf-8")
    return re.search(f"```{language}\n(.*?)```", guide, re.DOTALL)[1].replace(
        "http://127.0.0.1:8765", server.url
    )


def test_python_clients_complete_the_word(server):
    for arguments in (
        ["-c", read_guide_example("python", server) + "print(text)"],
        ["client.py", server.url, "Could you close the wi"],
    ):
        output = subprocess.check_output(
            [sys.executable, "-B", *arguments], cwd=ROOT / "examples", timeout=TIMEOUT_SECONDS
        )
        assert output.splitlines()[-1] == b"Could you close the window "


def test_javascript_client_completes_the_word_from_an_allowed_origin(tab, server, site):
    tab.goto(f"http://localhost:{site}/")
    tab.add_script_tag(type="module", content=read_guide_example("js", server) + "document.title = text;")
    expect(tab).to_have_title("Could you close the window")


def test_both_clients_add_no_space_after_an_elision(tab, site):
    arguments = ["de l", {"prefix": "l", "space_before": False, "suggestions": [{"text": "l’"}]}, 0]
    assert runpy.run_path(ROOT / "examples" / "client.py")["pick"](*arguments) == "de l’"
    tab.goto(f"http://localhost:{site}/")
    assert tab.evaluate("async args => (await import('./client.mjs')).pick(...args)", arguments) == "de l’"


def test_navigation_from_another_origin_is_rejected(tab, server, site):
    tab.goto(f"http://127.0.0.1:{site}/")
    with tab.expect_response("**/word/predict") as response_info:
        tab.evaluate("url => { location = url }", f"{server.url}/word/predict")
    assert response_info.value.status == 403
