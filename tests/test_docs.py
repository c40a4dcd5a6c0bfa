"""The examples in the manual. Those that need a server are in tests/serve."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_code_blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize(
    "code", [code for code in find_code_blocks("python") if code.startswith("from predictor")]
)
def test_python_examples_run(model, code):
    exec(code, {})


@pytest.mark.parametrize(
    "command",
    sorted(
        {
            line
            for block in find_code_blocks("sh")
            for line in block.splitlines()
            if re.search("r (suggest|stream)", line)
        }
    ),
)
def test_shell_examples_suggest_the_expected_word(model, command, tmp_path):
    if sys.platform == "win32" and "'" in command:
        pytest.skip("the example is quoted for a POSIX shell")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        f'{command} --profile "{tmp_path}"', shell=True, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert (run.returncode, run.stderr) == (0, b"")
    assert b"window" in run.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_cited_source_files_exist(page):
    for name in re.findall(
        r"`([\w./]+/[\w.]+\.(?:py|pyx|pxi|pxd|h|js|mjs|sh|txt|toml))`", page.read_text("utf-8")
    ):
        assert (ROOT / name).exists() or (ROOT / "predictor" / name).exists(), name
