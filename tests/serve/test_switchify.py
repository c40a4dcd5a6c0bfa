"""Bundles, word completion, and the worker and the bridge as real processes."""

import errno
import os
import re
import sys
from pathlib import Path

import pytest

from predictor import Model, Predictor
from predictor.errors import InputError, ModelError
from predictor.model.gguf_reader import read_gguf
from predictor.serve.bundle import verify_bundle, write_bundle
from predictor.serve.completions import complete_word
from tests.serve.backends import (
    SCRIPTS_DIRECTORY,
    encode_frame,
    exchange_frames,
    interrupt_process,
    read_frame,
    start_process,
)
from tests.tiny import write_tiny

BRIDGE_SCRIPT_PATH = Path(__file__).parents[2] / "examples" / "bridge.py"
QWERTY_ROWS = ["qwertyuiop", "asdfghjkl", "zxcvbnm"]
QWERTY_KEYS = [[key, x + y / 2, y] for y, row in enumerate(QWERTY_ROWS) for x, key in enumerate(row)]


@pytest.fixture(scope="module")
def bundle(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundle")
    with start_process("predictor", "bundle", directory) as process:
        assert process.wait() == 0, process.stderr.read()
    return directory


@pytest.fixture(scope="module")
def bundle_home(tmp_path_factory):
    """A temporary PREDICTOR_HOME, which keeps the bundle's repacked weights out of the user's cache."""
    return str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def worker(bundle, bundle_home):
    with start_process(
        "predictor-worker", bundle, PREDICTOR_HOME=bundle_home, RAYON_NUM_THREADS="2"
    ) as process:
        assert read_frame(process.stdout) == {"Ready": {"version": 2, "accelerated": False}}
        yield process


def build_generate_request(before, prefix, exclude=(), session=1):
    fields = {"before": before, "prefix": prefix, "exclude": exclude, "limit": 3}
    return {"Generate": {"id": 2**64 - 1, "session": session, **fields}}


def start_bridge_script(home, *arguments):
    """Return a context manager for a process of examples/bridge.py, with `predictor` on its PATH."""
    search_path = SCRIPTS_DIRECTORY + os.pathsep + os.environ["PATH"]
    return start_process(
        sys.executable, BRIDGE_SCRIPT_PATH, *arguments, PATH=search_path, PREDICTOR_HOME=home
    )


def test_a_bundle_has_the_same_model_with_a_separate_tokenizer(bundle, bundle_home, model, monkeypatch):
    monkeypatch.setenv("PREDICTOR_HOME", bundle_home)
    assert not any(key.startswith("tokenizer") for key in read_gguf(bundle / "model.gguf")[0].values)
    bundled, text = Model.load(bundle), "Zoë’s 12 cafés <|endoftext|>\n  aren't"
    assert (bundled.shape, bundled.bos, bundled.encode(text)) == (model.shape, model.bos, model.encode(text))


@pytest.mark.parametrize("tokenizer", ["bpe", "sentencepiece"])
def test_other_llama_models_can_be_bundled(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setenv("PREDICTOR_HOME", str(tmp_path))
    write_tiny(tmp_path / "tiny.gguf", tokenizer=tokenizer, tied=False, rope_scaling=True)
    write_bundle(str(tmp_path / "tiny.gguf"), tmp_path / "bundle")
    verify_bundle(tmp_path / "bundle")
    expected, actual = (
        Predictor(tmp_path / name, primer="").letters("the café is o", deadline_ms=None)
        for name in ("tiny.gguf", "bundle")
    )
    assert actual == expected


def test_a_failed_write_leaves_no_bundle_files(tmp_path, monkeypatch):
    def raise_disk_full(writer):
        writer.close()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("PREDICTOR_HOME", str(tmp_path))
    write_tiny(tmp_path / "tiny.gguf", tokenizer="bpe")
    monkeypatch.setattr("gguf.GGUFWriter.write_tensors_to_file", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        write_bundle(str(tmp_path / "tiny.gguf"), tmp_path / "bundle")
    assert list((tmp_path / "bundle").iterdir()) == []


def test_a_bundle_is_not_written_into_a_non_empty_directory(bundle):
    with start_process("predictor", "bundle", bundle) as process:
        assert b"not empty" in process.communicate()[1]


@pytest.mark.parametrize("manifest", ['{"files": {"model.gguf": {"bytes": 4, "sha256": "0"}}}', "[]", "{"])
def test_a_bundle_with_a_mismatched_or_invalid_manifest_is_rejected(tmp_path, manifest):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    (tmp_path / "model-bundle.json").write_text(manifest)
    with pytest.raises(ModelError, match=r"model-bundle\.json"):
        verify_bundle(tmp_path)


def test_worker_responses_satisfy_the_constraints_of_the_protocol(worker):
    for before, prefix in [
        ("", ""),
        ("We flew to", "l"),
        ("I", "don"),
        ("I", "dont"),
        ("Close the", "wimd"),
        ("At the", "café"),
        ("It costs", "3"),
        ("word " * 3276 + "the", "a" * 256),
    ]:
        response = exchange_frames(worker, build_generate_request(before, prefix, ["london", ""]))[
            "Generated"
        ]
        assert response["id"] == 2**64 - 1
        assert len(set(response["words"])) == len(response["words"]) <= 3
        for word in response["words"]:
            assert word.startswith(prefix)
            assert word == word.lower() != "london"
            assert all(part.isalpha() for part in word.split("'"))
    response = exchange_frames(worker, build_generate_request("Could you close the", "wi"))["Generated"]
    assert response["words"][0] == "window"

    for candidates, limit, expected_words in [
        (["of", "door", "of"], 5, ["door", "of", "of"]),
        (["of", "door"], 1, ["door"]),
        ([], 5, []),
    ]:
        fields = {"id": 1, "session": 1, "before": "Could you close the"}
        response = exchange_frames(worker, {"Predict": fields | {"candidates": candidates, "limit": limit}})
        assert response == {"Ranked": {"id": 1, "words": expected_words, "cache_hit": True}}
    assert worker.communicate() == (b"", b"")
    assert worker.returncode == 0


def test_cache_hit_requires_the_same_session_and_context_and_no_reset(worker):
    def is_cache_hit(before, prefix, session):
        request = build_generate_request(before, prefix, session=session)
        return exchange_frames(worker, request)["Generated"]["cache_hit"]

    assert not is_cache_hit("A", "", session=1)
    assert is_cache_hit("A", "b", session=1)
    assert not is_cache_hit("A", "b", session=2)
    assert not is_cache_hit("The", "b", session=2)
    assert exchange_frames(worker, "Reset") == "Reset"
    assert not is_cache_hit("The", "b", session=2)
    assert interrupt_process(worker) == (0, b"")


@pytest.mark.parametrize(
    "data",
    [encode_frame(build_generate_request("secret", "é" * 129)), b"\xff\xff\xff\xffsecret"],
    ids=["long prefix", "long frame"],
)
def test_a_malformed_request_ends_the_worker_and_is_not_quoted(worker, data):
    stdout, stderr = worker.communicate(data)
    assert (worker.returncode, stdout, len(stderr.splitlines())) == (1, b"", 1)
    assert b"secret" not in stderr


def test_the_bridge_script_corrects_typos_only_with_keys(home):
    with start_bridge_script(home, "--runtime", "unused") as bridge:
        assert read_frame(bridge.stdout) == {"ready": True}
        response = exchange_frames(bridge, {"id": 1, "before": "we flew to ", "prefix": "l"})
        assert (response.keys(), len(response["words"])) == ({"id", "words"}, 5)
        assert all(re.fullmatch("l[a-z']*", word) for word in response["words"])
        typo_request = {"id": 2, "before": "could you close the ", "prefix": "wimd"}
        assert "window" not in exchange_frames(bridge, typo_request)["words"]
        assert "window" in exchange_frames(bridge, typo_request | {"keys": QWERTY_KEYS})["words"]
        assert exchange_frames(bridge, {"id": 3, "before": "hello,", "prefix": ""}) == {"id": 3, "words": []}
        assert exchange_frames(bridge, {"shutdown": True}) == {"stopped": True}
        assert bridge.wait() == 0


def test_killing_the_bridge_script_closes_its_pipes(home):
    with start_bridge_script(home) as bridge:
        read_frame(bridge.stdout)
        bridge.kill()
        assert bridge.stdout.read() == b""
        assert bridge.stderr.read() == b""  # predictor inherits this pipe, so it closes when predictor exits


def test_a_malformed_request_ends_the_bridge_and_is_not_quoted(home):
    with start_process("predictor", "bridge", PREDICTOR_HOME=home) as bridge:
        read_frame(bridge.stdout)
        stdout, stderr = bridge.communicate(encode_frame({"id": "secret"}))
    assert (bridge.returncode, stdout) == (1, b"")
    assert b"secret" not in stderr


@pytest.mark.parametrize(
    ("before", "prefix", "expects_words"),
    [
        ("hello,", "", False),
        ("hello", "", False),
        ('she said "no"', "", False),
        ("hello, ", "", True),
        ("hello,", "h", True),
        ('she said "', "", True),
        ("", "", True),
    ],
)
def test_a_client_that_adds_no_space_gets_no_word_that_needs_one(predictor, before, prefix, expects_words):
    completions = complete_word(predictor, before, prefix, 1, deadline_ms=60_000, client_adds_space=False)
    assert bool(completions) == expects_words


def test_complete_word_replaces_suggestions_that_do_not_start_with_the_prefix(predictor):
    assert "I'll" in predictor.predict("I think ill", 3, corrections=False, deadline_ms=None).words
    completions = complete_word(predictor, "I think", "ill", 3, deadline_ms=60_000)
    assert [word[:3] for word in completions] == ["ill"] * 3
