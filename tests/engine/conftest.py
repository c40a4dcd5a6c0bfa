import pytest

from predictor import Model
from predictor.engine import kernels
from tests.tiny import write_tiny

SHAPE_OPTIONS = {
    "grouped": {},
    "untied": {"heads": 3, "kv_heads": 3, "dim": 96, "hidden": 160, "tied": False},
    "wide heads": {"heads": 6, "kv_heads": 1, "head_dim": 48, "layers": 3, "rope_scaling": True},
    "unaligned": {"dim": 50, "hidden": 70, "heads": 5, "kv_heads": 1, "quant": "F32", "tokenizer": "spm"},
}


@pytest.fixture(scope="session")
def load_tiny_model(tmp_path_factory):
    """A function that loads the tiny model of a shape, with its caches in a temporary directory."""
    directory = tmp_path_factory.mktemp("home")

    def load_model(shape="grouped", **options):
        path = directory / f"{shape}.gguf"
        if not path.exists():
            write_tiny(path, **SHAPE_OPTIONS[shape])
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PREDICTOR_HOME", str(directory))
            return Model.load(path, **options)

    return load_model


@pytest.fixture(params=kernels.list_available_kernels())
def kernel(request):
    return request.param


@pytest.fixture(params=SHAPE_OPTIONS)
def shape(request):
    return request.param


@pytest.fixture
def tiny_model(load_tiny_model):
    return load_tiny_model(threads=2)
