"""Runs the commands behind the figures, and stores each result so that an interrupted run can resume."""

import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import regex

from predictor import Model, PredictorError
from predictor.benchmark.report import get_cpu_name
from predictor.directories import write_atomically
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.sources import SOURCES, download_dataset, find_cached_dataset
from predictor.text_files import read_text

ROOT = Path(__file__).resolve().parents[2]
MEASURED_DIRECTORIES = ("kernels", "models", "predictor", "scripts")  # the code that a figure depends on
MAX_NAME_CHARACTERS = 100

type Argument = str | int | Path


def get_revision() -> str:
    """Return the current commit, with a hash of any uncommitted change to the measured code."""

    def run_git(*arguments: str) -> bytes:
        return subprocess.check_output(["git", *arguments], cwd=ROOT)

    revision = run_git("rev-parse", "--short=12", "HEAD").decode().strip()
    if status := run_git("status", "--porcelain", "--", *MEASURED_DIRECTORIES):
        changes = status + run_git("diff", "HEAD", "--", *MEASURED_DIRECTORIES)
        revision += f"-modified-{hashlib.sha256(changes).hexdigest()[:8]}"
    return revision


def describe_conditions(sampling_stride: int) -> dict[str, Any]:
    """Return everything that must be the same for all the results of one run."""
    model = Model.load()
    return {
        "commit": get_revision(),
        "kernel": model.kernel,
        "threads": model.threads,
        "cpu": get_cpu_name(),
        "sampling_stride": sampling_stride,
    }


@dataclass(frozen=True)
class Session:
    """One run of the measurements. A failure of any method is raised as `PredictorError`."""

    data_directory: Path
    output_directory: Path
    conditions: dict[str, Any]  # from `describe_conditions`
    process_count: int = 1

    def record_conditions(self) -> None:
        """Store the conditions in the output directory, or raise if its results have other conditions."""
        self.output_directory.mkdir(parents=True, exist_ok=True)
        path = self.output_directory / "conditions.json"
        if not path.exists():
            _write_text(path, json.dumps(self.conditions, indent=2))
        elif (stored := json.loads(path.read_bytes())) != self.conditions:
            names = ", ".join(name for name, value in self.conditions.items() if stored.get(name) != value)
            raise PredictorError(
                f"the results in {self.output_directory} differ from this run in: {names}; "
                "choose another --output",
                code="conditions_changed",
            )

    def find_file(self, name: str) -> Path:
        """Return the data file `name`, from any depth of the data directory or else as a named data set."""
        if paths := sorted(self.data_directory.rglob(name)):
            return paths[0]
        if (dataset_name := Path(name).stem) in SOURCES:
            return find_cached_dataset(dataset_name) or download_dataset(dataset_name)
        raise PredictorError(f"there is no {name} in {self.data_directory}")

    def copy_last_lines(self, name: str, line_count: int) -> Path:
        """Return a new file that holds the last `line_count` lines of the data file `name`."""
        lines = read_text(self.find_file(name)).rstrip("\n").split("\n")
        path = self.output_directory / f"last-{line_count}-{name}"
        _write_text(path, "".join(f"{line}\n" for line in lines[-line_count:]))
        return path

    def evaluate(self, file: str | Path, *options: Argument, every: int = 1) -> Metrics:
        """Return the report of `predictor evaluate FILE --natural-context` with `options`."""
        path = file if isinstance(file, Path) else self.find_file(file)
        command = ["-m", "predictor", "evaluate", path, "--natural-context", *options]
        return self.measure(*command, every=every, unrecorded=(f"--processes={self.process_count}",))

    def measure(self, *command: Argument, every: int = 1, unrecorded: tuple[str, ...] = ()) -> Metrics:
        """Return the JSON report of `run_python`, on one line in `every` times the sampling stride."""
        every *= self.conditions["sampling_stride"]
        output = self.run_python(
            *command, f"--every={every}", suffix=".json", unrecorded=(*unrecorded, "--json")
        )
        return dict(json.loads(output))

    def run_python(self, *command: Argument, suffix: str = ".txt", unrecorded: tuple[str, ...] = ()) -> str:
        """Return the output of Python with the arguments `command`, running it only if none is stored.

        Args:
            command: The arguments. Each `Path` is an input file, whose contents identify the result too.
            suffix: The suffix of the result's file.
            unrecorded: Further arguments, which do not identify the result.
        """
        label = " ".join(part.name if isinstance(part, Path) else str(part) for part in command)
        digest = hashlib.sha256(label.encode())
        for part in command:
            if isinstance(part, Path):
                digest.update(part.read_bytes())
        name = "-".join(regex.findall(r"\w+", label.removeprefix("-m predictor")))[:MAX_NAME_CHARACTERS]
        path = self.output_directory / f"{name}-{digest.hexdigest()[:8]}{suffix}"
        if not path.exists():
            click.echo(f"Running python {label}", err=True)
            self._check_revision()
            environment = {key: value for key, value in os.environ.items() if key != "PREDICTOR_LANGUAGE"}
            result = subprocess.run(
                [sys.executable, *map(str, command), *unrecorded],
                stdout=subprocess.PIPE,
                cwd=ROOT,
                env=environment,
                encoding="utf-8",
            )
            if result.returncode:
                raise PredictorError(f"`python {label}` exited with the status {result.returncode}")
            self._check_revision()
            _write_text(path, result.stdout)
        return path.read_text(encoding="utf-8")

    def _check_revision(self) -> None:
        if (revision := get_revision()) != self.conditions["commit"]:
            raise PredictorError(
                f"the code changed from {self.conditions['commit']} to {revision} during the run",
                code="conditions_changed",
            )


def _write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
