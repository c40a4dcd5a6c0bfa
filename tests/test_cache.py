import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from predictor.cache import fingerprint_files, load_or_build_arrays
from predictor.errors import PredictorError

ARRAYS = {
    "odd": np.arange(7, dtype=np.int8),
    "strided": np.arange(24, dtype=np.float16).reshape(4, 6).T,
    "empty": np.zeros((0, 3), np.int32),
    "scalar": np.array(2.5),
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PREDICTOR_HOME", str(tmp_path))


class CountingBuilder:
    """A `build` callback that returns `ARRAYS` and counts its calls."""

    call_count = 0

    def __call__(self):
        self.call_count += 1
        return ARRAYS.items()


def list_cache_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_loaded_arrays_are_equal_aligned_and_read_only():
    arrays = load_or_build_arrays("a", "1", CountingBuilder())
    assert list(arrays) == list(ARRAYS)
    for key, array in arrays.items():
        np.testing.assert_array_equal(array, ARRAYS[key], strict=True)
        assert array.ctypes.data % 64 == 0
        assert not array.flags.writeable


def test_only_a_new_cache_key_rebuilds_and_deletes_the_old_file(tmp_path):
    build = CountingBuilder()
    for cache_key, expected_call_count in [("1", 1), ("1", 1), ("2", 2), ("2", 2)]:
        load_or_build_arrays("a", cache_key, build)
        assert build.call_count == expected_call_count
    assert len(list_cache_files(tmp_path)) == 1


def test_any_corruption_causes_a_rebuild(tmp_path):
    build = CountingBuilder()
    load_or_build_arrays("a", "1", build)
    (path,) = list_cache_files(tmp_path)
    original = path.read_bytes()
    truncations = [original[:size] for size in (0, 5, 12, 100, len(original) - 1)]
    bit_flips = [
        original[:i] + bytes([original[i] ^ 1]) + original[i + 1 :] for i in range(0, len(original), 23)
    ]
    for expected_call_count, corrupt_data in enumerate([*truncations, *bit_flips, original + b"\0"], start=2):
        path.write_bytes(corrupt_data)
        assert load_or_build_arrays("a", "1", build)["scalar"] == 2.5
        assert build.call_count == expected_call_count


def test_an_interrupted_build_leaves_no_files(tmp_path):
    def build():
        yield "first", np.ones(100)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_or_build_arrays("a", "1", build)
    assert list_cache_files(tmp_path) == []


@pytest.mark.parametrize("cache_key", ["1", "2"])
def test_a_build_deletes_the_temporary_file_of_a_killed_build(tmp_path, cache_key):
    code = """import os, predictor.cache
predictor.cache.load_or_build_arrays("a", "1", lambda: os._exit(0))"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [path.suffix for path in list_cache_files(tmp_path)] == [".partial"]
    load_or_build_arrays("a", cache_key, CountingBuilder())
    assert [path.suffix for path in list_cache_files(tmp_path)] == [".bin"]


def test_a_build_can_load_another_cache_entry():
    def build_outer():
        return load_or_build_arrays("inner", "1", CountingBuilder()).items()

    assert load_or_build_arrays("outer", "1", build_outer)["odd"][6] == 6


def test_concurrent_callers_build_once():
    build = CountingBuilder()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: load_or_build_arrays("a", "1", build), range(6)))
    assert build.call_count == 1
    assert all(arrays["odd"][6] == 6 for arrays in results)


def test_an_unwritable_directory_is_reported(tmp_path):
    (tmp_path / "cache").write_text("a file where the directory should be")
    with pytest.raises(PredictorError, match="PREDICTOR_HOME"):
        load_or_build_arrays("a", "1", CountingBuilder())


def test_a_cache_hit_does_not_import_filelock():
    load_or_build_arrays("a", "1", CountingBuilder())
    code = """import sys, predictor.cache
predictor.cache.load_or_build_arrays("a", "1", None)
sys.exit("filelock" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fingerprint_changes_on_creation_and_modification(tmp_path):
    path = tmp_path / "words.txt"
    (tmp_path / "subdirectory").mkdir()
    equivalent_path = tmp_path / "subdirectory" / ".." / "words.txt"
    fingerprints = {fingerprint_files(path)}
    for text in ("one", "three"):
        path.write_text(text)
        fingerprints |= {fingerprint_files(path), fingerprint_files(equivalent_path)}
    assert len(fingerprints) == 3
