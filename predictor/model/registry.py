"""Resolve a model's name, path or repository id to a GGUF file, downloading and converting on first use.

The download and conversion modules are imported lazily, because their dependencies would slow start-up.
"""

import json
import os
import re
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from predictor.cache import acquire_lock, fingerprint_files, hash_text, remove_sibling_files
from predictor.directories import get_cache_directory, write_atomically
from predictor.errors import ModelError

DEFAULT_MODEL = "smollm2-135m"
REPOSITORY_ID_PATTERN = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}(?<!\.gguf)", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Manifest:
    """A model on the Hugging Face Hub. Only named models pin a revision and file hashes."""

    repository: str
    revision: str = "main"
    sha256: dict[str, str] = field(default_factory=dict)  # keyed by file name
    description: str = ""

    @property
    def path(self) -> Path:
        """The path of the model's GGUF file: in `predictor.models` if it is bundled, or else in the cache."""
        name = f"{self.repository.replace('/', '--')}-{self.revision[:12]}.gguf"
        bundled_path = Path(str(resources.files("predictor.models") / name))
        return bundled_path if bundled_path.is_file() else get_cache_directory() / "models" / name

    def download(self) -> AbstractContextManager[Path]:
        """Return a context manager that downloads the model's source files and yields their directory.

        The directory is temporary. The caller must hold the lock on `path`.
        """
        from predictor.model.download import download_model

        directory = self.path.with_suffix(".download")  # a fixed name, so that a failed download can resume
        return download_model(self.repository, self.revision, self.sha256, directory)


def load_manifests() -> dict[str, Manifest]:
    """Return the manifests in `predictor.models`, keyed by model name."""
    files = sorted(resources.files("predictor.models").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".json"): Manifest(**json.loads(file.read_bytes()))
        for file in files
        if file.name.endswith(".json")
    }


def locate_model(model: str | os.PathLike[str]) -> Path:
    """Return the path of the GGUF file for `model`, downloading and converting it if necessary.

    Args:
        model: A model name, a GGUF file, a bundle directory, a Hugging Face directory or a repository id.

    Raises:
        ModelError: `model` identifies no model, or the model cannot be downloaded or converted.
    """
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"model must be a name or a path, not {type(model).__name__}")
    manifests = load_manifests()
    if isinstance(model, str) and model.lower() in manifests:
        return _ensure_downloaded(manifests[model.lower()])
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    try:
        if path.is_file():
            return path
        if model and path.is_dir():
            return _locate_in_directory(path)
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            path.stat()  # raises the errors that is_file() and is_dir() suppress, such as PermissionError
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    # If the parent directory exists, `model` is a mistyped local path, and is not sent to the Hub.
    if isinstance(model, str) and REPOSITORY_ID_PATTERN.fullmatch(model) and not path.parent.is_dir():
        by_repository = {manifest.repository.lower(): manifest for manifest in manifests.values()}
        return _ensure_downloaded(by_repository.get(model.lower(), Manifest(model)))
    raise ModelError(
        f"no model {os.fspath(model)!r}: "
        f"specify {', '.join(manifests)}, a GGUF file, a directory or a repository id"
    )


def _locate_in_directory(directory: Path) -> Path:
    """Return the GGUF file for `directory`, which is either a bundle or a Hugging Face model."""
    if (directory / "model.gguf").is_file():
        return directory / "model.gguf"
    if (directory / "config.json").is_file():
        return _ensure_converted(directory)
    raise ModelError(f"{directory} contains neither model.gguf nor config.json")


def _ensure_converted(directory: Path) -> Path:
    """Return the cached GGUF file for the Hugging Face model in `directory`, converting it if it changed."""
    source_paths = sorted(
        path for path in directory.iterdir() if path.suffix in {".json", ".model", ".safetensors"}
    )
    output_directory = get_cache_directory() / "models" / f"folder-{hash_text(str(directory.resolve()))}"
    output_path = output_directory / f"{hash_text(fingerprint_files(*source_paths))}.gguf"
    if not output_path.exists():
        from predictor.model.convert import convert_model

        with acquire_lock(output_directory):
            if not output_path.exists():  # the previous holder of the lock may have written it
                output_directory.mkdir(exist_ok=True)
                with write_atomically(output_path) as temporary_path:
                    convert_model(directory, temporary_path)
                remove_sibling_files(output_path)
    return output_path


def _ensure_downloaded(manifest: Manifest) -> Path:
    """Return the GGUF file for `manifest`, downloading and converting the model if the file is missing."""
    output_path = manifest.path
    if not output_path.exists():
        from predictor.model.convert import convert_model

        with acquire_lock(output_path):
            if not output_path.exists():  # the previous holder of the lock may have written it
                with manifest.download() as directory, write_atomically(output_path) as temporary_path:
                    convert_model(directory, temporary_path)
    return output_path
