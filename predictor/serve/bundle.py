"""Switchify's model bundle: a GGUF without a tokenizer, tokenizer.json, and a manifest of their checksums."""

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from predictor.directories import write_atomically
from predictor.errors import InputError, ModelError

MANIFEST_FILE_NAME = "model-bundle.json"


def verify_bundle(directory: Path) -> None:
    """Raise `ModelError` if `directory` has no model.gguf, or has a manifest that its files do not match."""
    if not (directory / "model.gguf").is_file():
        raise ModelError(f"{directory} contains no model.gguf; `predictor bundle DIRECTORY` writes a bundle")
    manifest_path = directory / MANIFEST_FILE_NAME
    if not manifest_path.exists():
        return
    try:
        for name, entry in json.loads(manifest_path.read_bytes())["files"].items():
            path = directory / name
            if not path.is_file() or _compute_manifest_entry(path) != {
                key: entry[key] for key in ("bytes", "sha256")
            }:
                raise ModelError(f"{path} does not have the size and SHA-256 listed in {MANIFEST_FILE_NAME}")
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        raise ModelError(f"{manifest_path} is not a valid bundle manifest") from None


def write_bundle(model: str, directory: Path) -> None:
    """Write a bundle of `model`, a model's name or path, into `directory`, which must be empty or absent.

    No file gets its final name until all have been written. The manifest is renamed first, so if the process
    dies among the renames, `verify_bundle` rejects the incomplete bundle.
    """
    from predictor.model.registry import locate_model

    try:
        if directory.exists() and any(directory.iterdir()):
            raise InputError(f"{directory} is not empty; name a new directory")
        model_path = locate_model(model)
        directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:  # renames the files on exit, in reverse order of creation
            temporary_paths: dict[str, Path] = {}

            def create_file(name: str) -> Path:
                temporary_paths[name] = stack.enter_context(write_atomically(directory / name))
                return temporary_paths[name]

            _write_model_files(model_path, create_file)
            entries = {name: _compute_manifest_entry(path) for name, path in sorted(temporary_paths.items())}
            manifest = {"format_version": 1, "model_id": model_path.stem, "files": entries}
            _write_json(create_file(MANIFEST_FILE_NAME), manifest)
    except OSError as error:
        raise InputError(f"cannot write {directory}: {error.strerror}") from None


def _write_model_files(model_path: Path, create_file: Callable[[str], Path]) -> None:
    """Write the weights and tokenizer of `model_path` to the paths that `create_file(name)` returns."""
    from gguf import GGUFValueType, GGUFWriter

    from predictor.model.gguf_reader import add_path_to_errors, read_gguf
    from predictor.model.tokenizer_files import read_tokenizer
    from predictor.model.vocabulary import Vocabulary

    with add_path_to_errors(model_path):
        metadata, tensors = read_gguf(model_path)
        has_tokenizer = "tokenizer.ggml.tokens" in metadata.values
        vocabulary = (
            Vocabulary.from_metadata(metadata) if has_tokenizer else read_tokenizer(model_path.parent)
        )
        architecture = metadata.get("general.architecture", str)
    writer = GGUFWriter(create_file("model.gguf"), architecture)
    for key, value in metadata.values.items():
        if key.startswith("llama."):
            writer.add_key_value(
                key, value, GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
            )
    if vocabulary.split:
        _write_json(create_file("tokenizer.json"), vocabulary.to_tokenizer_json())
        config = {"bos_token_id": vocabulary.bos, "eos_token_id": vocabulary.eos}
        _write_json(create_file("config.json"), config)
    else:  # tokenizer.json cannot represent SentencePiece's scores
        vocabulary.write_metadata(writer)
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor.data, raw_dtype=tensor.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _compute_manifest_entry(path: Path) -> dict[str, object]:
    """Return the size and the SHA-256 of the file `path`, under the manifest's keys."""
    with path.open("rb") as file:
        return {"bytes": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="ascii")
