from functools import partial

import pytest
from click.testing import CliRunner

from predictor import Model, Predictor
from predictor.cli import main
from predictor.search import deadline


@pytest.fixture(scope="session", autouse=True)
def frozen_deadline_clock():
    """Stop the clock that deadlines read, so that a loaded machine cannot change an in-process result."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deadline, "perf_counter", lambda: 0.0)
        yield


@pytest.fixture(scope="session")
def model():
    """The real default model, downloaded on first use."""
    return Model.load()


@pytest.fixture
def predictor(model):
    return Predictor(model)


@pytest.fixture
def run_command(tmp_path):
    """Return a function that runs `predictor profile`, asserts its exit code and returns its output."""

    def run_command(*arguments, input=None, exit_code=0):
        environment = {"PREDICTOR_HOME": str(tmp_path)}
        result = CliRunner().invoke(main, ["profile", *map(str, arguments)], input=input, env=environment)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run_command


@pytest.fixture(scope="module")
def shared_predictor(model):
    return Predictor(model)


@pytest.fixture(scope="module")
def predict(shared_predictor):
    """`Predictor.predict` with no deadline, so that CPU load cannot change a result."""
    return partial(shared_predictor.predict, deadline_ms=None)
