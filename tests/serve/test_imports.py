import subprocess
import sys


def test_only_the_http_server_imports_the_web_framework():
    """These imports are slow, and would delay the browser's launch and the start of the other backends."""
    program = """import sys
import predictor.cli.serve, predictor.serve.json_lines, predictor.serve.switchify
assert "asyncio" not in sys.modules
import predictor.serve.launcher
print(sorted({"fastapi", "starlette", "uvicorn"} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[]"
