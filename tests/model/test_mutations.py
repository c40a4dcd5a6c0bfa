"""Fuzz the GGUF loader: a corrupt file must either run or raise ModelError.

The environment variable PREDICTOR_MUTATIONS sets the number of mutated files.
"""

import os
import random
import shutil
import struct
import tracemalloc

import gguf
import pytest

from predictor import Model
from predictor.errors import ModelError
from tests.tiny import write_tiny

MUTATION_COUNT = int(os.environ.get("PREDICTOR_MUTATIONS", "2000"))
MODEL_VARIANTS = [
    {"tokenizer": "bpe", "quant": "Q8_0"},
    {"tokenizer": "spm", "quant": "Q4_0", "tied": False, "rope_scaling": True},
]
EDGE_VALUES = [0, 1, 2, 3, 31, 33, 255, 1 << 16, 1 << 24, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 62, -1]
TEXT = "Please pour the tea, <s> naïve 水 🙂 12\n" + bytes(range(128)).decode()


def find_header_offsets(path):
    """Return (offsets of the header's counts, types, shapes and values, header size) for the GGUF `path`."""
    reader = gguf.GGUFReader(path)
    offsets = []
    for field in [*reader.fields.values(), *(tensor.field for tensor in reader.tensors)]:
        offset = field.offset
        for part in field.parts[:7]:  # includes only the first items of an array
            offsets.append(offset)
            offset += part.nbytes
    return offsets, int(reader.data_offset)


def mutate_bytes(original_data, offsets, header_size, rng):
    """Return a copy of `original_data` with random corruptions, biased towards `offsets` and the header."""
    data = bytearray(original_data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        offset = rng.choice(
            [rng.choice(offsets), rng.randrange(header_size), rng.randrange(len(original_data))]
        )
        match rng.randrange(8):
            case 0 | 1 | 2 if offset < len(data):
                data[offset] ^= 1 << rng.randrange(8)
            case 3 | 4:
                size = rng.choice([4, 8])
                data[offset : offset + size] = struct.pack("<q", rng.choice(EDGE_VALUES))[:size]
            case 5:
                data[offset : offset + 4] = rng.randbytes(4)
            case 6:
                data[offset : offset + rng.randrange(9)] = rng.randbytes(rng.randrange(9))
            case _:
                del data[offset:]
    return data


def can_run_model(path):
    """Return True after running the model at `path`, or False if loading it raises `ModelError`."""
    try:
        model = Model.load(path, threads=1)
    except ModelError:
        return False
    tokens = model.encode(TEXT)
    model.decode(tokens)
    branch = model.context(n_ctx=8, n_batch=8).branch()
    branch.prefill([model.bos, *tokens][: min(5, model.shape.context_length)])
    assert branch.logits.shape == (model.shape.vocab,)
    return True


@pytest.mark.parametrize("variant", MODEL_VARIANTS, ids=lambda variant: variant["tokenizer"])
def test_mutated_files_run_or_are_rejected_within_a_memory_limit(tmp_path, home, variant):
    original_path = write_tiny(tmp_path / "tiny.gguf", layers=1, dim=32, hidden=32, **variant)
    assert can_run_model(original_path)
    original_data = original_path.read_bytes()
    offsets, header_size = find_header_offsets(original_path)
    mutation_count, success_count = MUTATION_COUNT // len(MODEL_VARIANTS), 0
    tracemalloc.start()
    try:
        for seed in range(mutation_count):
            path = tmp_path / f"seed-{seed}.gguf"
            path.write_bytes(mutate_bytes(original_data, offsets, header_size, random.Random(seed)))
            success_count += can_run_model(path)
            assert tracemalloc.get_traced_memory()[1] < 32 << 20, path.name
            path.unlink()
            shutil.rmtree(home, ignore_errors=True)
    finally:
        tracemalloc.stop()
    assert 0.05 * mutation_count < success_count < 0.95 * mutation_count, "both outcomes must be exercised"
