"""Collects the licence of every file in the app, from the package manager that installed the file."""

import json
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

NOTICES_DIRECTORY = Path(__file__).with_name("notices")
APACHE_LICENSE_PATH = NOTICES_DIRECTORY / "Apache-2.0.txt"
# The licences of bundled data that no package manager records.
DATA_LICENSES = {
    "SmolLM2 model, by Hugging Face": [APACHE_LICENSE_PATH],
    "SCOWL word list": [NOTICES_DIRECTORY / "SCOWL.txt"],
}
LICENSE_NAME_PATTERN = re.compile(r"licen[cs]e|copying|notice|authors", re.IGNORECASE)


class Package(NamedTuple):
    name: str
    license_paths: tuple[Path, ...]


def write_licenses(
    output_directory: Path, files: Iterable[Path], extra_licenses: Mapping[str, list[Path]]
) -> None:
    """Copy the licences of each package that owns one of `files` to a subdirectory of `output_directory`.

    `extra_licenses` maps the names of further components to their licence files. A file with no known licence
    stops the build.
    """
    packages_by_file = dict([*_iter_conda_files(), *_iter_pip_files()])
    packages = {Package(name, tuple(paths)) for name, paths in {**DATA_LICENSES, **extra_licenses}.items()}
    for file in files:
        package = packages_by_file.get(file)
        if not package or not package.license_paths:
            sys.exit(f"No licence is known for {file}")
        packages.add(package)
    for package in packages:
        (output_directory / package.name).mkdir(parents=True, exist_ok=True)
        # The copies are numbered, because vendored code repeats the name LICENSE.
        for number, path in enumerate(package.license_paths, 1):
            shutil.copyfile(path, output_directory / package.name / f"{number}-{path.name}")


def _iter_pip_files() -> Iterator[tuple[Path, Package]]:
    """Yield each file of each installed Python distribution, with its package."""
    for distribution in metadata.distributions():
        files = [Path(str(file.locate())) for file in distribution.files or []]
        license_paths = [file for file in files if ".dist-info" in str(file) and _is_license_file(file)]
        if not license_paths and distribution.metadata.get_all("License-Expression") == ["Apache-2.0"]:
            license_paths = [APACHE_LICENSE_PATH]
        if license_paths:  # the package's description credits any data that it includes
            license_paths += [file for file in files if file.name == "METADATA"]
        package = Package(f"{distribution.name} {distribution.version}", tuple(license_paths))
        yield from ((file, package) for file in files)


def _is_license_file(file: Path) -> bool:
    return bool(LICENSE_NAME_PATTERN.search(file.name)) or "licenses" in file.parts


def _iter_conda_files() -> Iterator[tuple[Path, Package]]:
    """Yield each file that conda installed in the base environment, with its package."""
    for path in Path(sys.base_prefix, "conda-meta").glob("*.json"):
        record = json.loads(path.read_bytes())
        license_paths = sorted(
            filter(Path.is_file, Path(record["extracted_package_dir"], "info/licenses").rglob("*"))
        )
        if record.get("license") == "blessing":  # the SPDX identifier of SQLite's public-domain notice
            license_paths = [NOTICES_DIRECTORY / "SQLite.txt"]
        package = Package(f"{record['name']} {record['version']}", tuple(license_paths))
        yield from ((Path(sys.base_prefix, file), package) for file in record["files"])
