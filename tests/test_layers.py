import ast
from pathlib import Path

import pytest

import predictor

ROOT = Path(predictor.__file__).parent

# A package may import only those on earlier lines.
LAYERS = """
_kernels errors directories
validation text_files cache
text model
engine language results
spelling importers
request profile
search
predictor
__init__
serve
evaluation
benchmark
cli
__main__
"""
LEVELS = {name: level for level, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", sorted({path.relative_to(ROOT).parts[0] for path in ROOT.rglob("*.py")}))
def test_packages_import_one_way(package):
    own = package.removesuffix(".py")
    for path in [ROOT / package, *(ROOT / package).rglob("*.py")]:
        for module in imported(path) if path.is_file() else ():
            top, _, rest = module.partition(".")
            other = rest.partition(".")[0]
            if top == "predictor" and other != own:
                assert LEVELS.get(other, LEVELS["__init__"]) < LEVELS[own], f"{path.name} imports {module}"
