"""The input and output files of `predictor evaluate`, `predictor bench` and `predictor compare`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from predictor.evaluation import sources

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


class DatasetType(click.Path):
    """An argument that becomes the `Path` of an existing file, or else the name of a public data set."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in sources.SOURCES and not Path(value).is_file():
            return value
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter as error:
            self.fail(f"{error.message} The named data sets are {', '.join(sources.SOURCES)}.", param, ctx)


DATASET = DatasetType(exists=True, dir_okay=False, path_type=Path)


def locate_dataset(file: Path | str) -> Path:
    """Return the path of a `DATASET` argument, downloading a named data set if it is not cached."""
    if isinstance(file, Path):
        return file
    if path := sources.find_cached_dataset(file):
        return path
    click.echo(f"Downloading {file} from {sources.get_url(file)}", err=True)
    return sources.download_dataset(file)


def select_language(files: Iterable[Path | str], language: str) -> str:
    """Return `language` if the user chose it, and otherwise that of the named data sets among `files`."""
    if click.get_current_context().get_parameter_source("language") is not ParameterSource.DEFAULT:
        return language
    languages = {sources.SOURCES[file].language for file in files if isinstance(file, str)}
    if len(languages) > 1:
        raise click.UsageError("the data sets are in different languages; measure one language at a time")
    return languages.pop() if languages else language


def check_output_path(option: str, path: Path | None, inputs: Iterable[Path | str | None]) -> None:
    """Raise `UsageError` if `path`, the value of `option`, has no directory or is a file among `inputs`."""
    if not path:
        return
    if not path.parent.is_dir():
        raise click.UsageError(f"{option}: the directory {path.parent} does not exist")
    if path.exists() and any(isinstance(file, Path) and path.samefile(file) for file in inputs):
        raise click.UsageError(f"{option} would overwrite an input file")


def check_plot_path(path: Path | None, inputs: Iterable[Path | str | None]) -> None:
    """Raise `ClickException` if a plot could not be saved to `path`, so that no run is wasted."""
    if not path:
        return
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise click.UsageError(f"--plot: the file name must end in one of {', '.join(PLOT_SUFFIXES)}")
    check_output_path("--plot", path, inputs)
    try:
        import matplotlib.figure  # noqa: F401
    except ImportError:
        raise click.ClickException(
            '--plot requires matplotlib: in a clone of predictor, run pip install ".[plot]"'
        ) from None
