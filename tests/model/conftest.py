import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Set PREDICTOR_HOME to a new temporary directory, and return its path."""
    monkeypatch.setenv("PREDICTOR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
