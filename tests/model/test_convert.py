import json
import math
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from predictor.errors import ModelError
from predictor.model.checkpoint import Checkpoint
from predictor.model.registry import locate_model
from predictor.model.tokenizer import Tokenizer
from tests.model.huggingface_files import (
    write_bpe_json,
    write_model_directory,
    write_sentencepiece_json,
    write_sentencepiece_model,
)
from tests.reference import run_float_forward
from tests.tiny import SENTENCES, write_tiny

pytestmark = pytest.mark.usefixtures("home")

TOKENS = range(5, 300, 17)
LLAMA3_ROPE_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 512,
}


@pytest.fixture
def make_model_directory(tmp_path):
    """Return a function that writes a tiny model both as float.gguf and as a Hugging Face directory."""

    def make_directory(model_options=None, write_tokenizer=write_bpe_json, **options):
        source = write_tiny(tmp_path / "float.gguf", quant="F32", **(model_options or {}))
        directory = write_model_directory(tmp_path / "model", source, **options)
        write_tokenizer(directory)
        return directory

    return make_directory


@pytest.mark.parametrize(("tied", "shard_count"), [(True, 1), (False, 3)])
def test_a_directory_converts_to_the_equivalent_q8_0_model(
    tmp_path, make_model_directory, capsys, tied, shard_count
):
    converted = locate_model(make_model_directory({"tied": tied}, shard_count=shard_count))
    expected = write_tiny(tmp_path / "q8.gguf", tied=tied)
    np.testing.assert_array_equal(run_float_forward(converted, TOKENS), run_float_forward(expected, TOKENS))
    assert Checkpoint(converted).shape == Checkpoint(expected).shape
    captured = capsys.readouterr()
    assert "100%" in captured.err
    assert not captured.out


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_and_partial_blocks_are_converted(tmp_path, make_model_directory, dtype):
    converted = locate_model(
        make_model_directory({"hidden": 50}, config={"intermediate_size": 50}, dtype=dtype)
    )
    expected = run_float_forward(tmp_path / "float.gguf", TOKENS)
    assert (run_float_forward(converted, TOKENS) - expected).std() < 0.04 * expected.std()  # Q8_0 error


@pytest.mark.parametrize(
    ("tokenizer", "write_tokenizer"),
    [
        ("bpe", write_bpe_json),
        ("spm", write_sentencepiece_model),
        ("spm", write_sentencepiece_json),
        ("spm", partial(write_sentencepiece_json, metaspace=True)),
    ],
)
def test_each_tokenizer_format_is_converted(tmp_path, make_model_directory, tokenizer, write_tokenizer):
    converted = locate_model(make_model_directory({"tokenizer": tokenizer}, write_tokenizer))
    actual, expected = (
        Tokenizer(Checkpoint(path).build_tokenizer_arrays()) for path in (converted, tmp_path / "float.gguf")
    )
    assert (actual.bos, actual.get_pieces()) == (expected.bos, expected.get_pieces())
    for text in [*SENTENCES, "whether 水 thinks  otherwise"]:
        assert actual.encode(text) == expected.encode(text)


@pytest.mark.parametrize("key", ["rope_scaling", "rope_parameters"])
def test_llama_3_scaling_depends_on_wavelength(make_model_directory, key):
    scaled = Checkpoint(locate_model(make_model_directory(config={key: LLAMA3_ROPE_SCALING}))).frequencies
    unscaled = 10 ** (-np.arange(8) / 2)  # wavelengths 6, 20, 63, 199, 628...
    unscaled_weight = (512 / (math.tau / unscaled[3]) - 1) / 3
    expected = [1, 1, 1, unscaled_weight + (1 - unscaled_weight) / 8, *[1 / 8] * 4]
    np.testing.assert_allclose(scaled / unscaled, expected, rtol=1e-5)


def test_a_sliding_window_limits_the_context_length(make_model_directory):
    directory = make_model_directory(config={"model_type": "mistral", "sliding_window": 300})
    assert Checkpoint(locate_model(directory)).shape.context_length == 300


def test_a_directory_is_reconverted_only_when_it_changes(make_model_directory):
    directory = make_model_directory()
    initial_path = locate_model(directory)
    initial_mtime_ns = initial_path.stat().st_mtime_ns
    assert locate_model(str(directory)).stat().st_mtime_ns == initial_mtime_ns
    config = json.loads((directory / "config.json").read_text()) | {"max_position_embeddings": 99}
    (directory / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    assert Checkpoint(locate_model(directory)).shape.context_length == 99
    assert not initial_path.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"model_type": "qwen2"}}, "architecture.*qwen2"),
        ({"config": {"attention_bias": True}}, "biases"),
        ({"config": {"hidden_act": "gelu"}}, "activation.*gelu"),
        ({"config": {"num_local_experts": 8}}, "experts"),
        ({"config": {"partial_rotary_factor": 0.5}}, "partial rotary"),
        ({"config": {"rope_scaling": {"type": "dynamic", "factor": 2}}}, "RoPE scaling.*dynamic"),
        ({"config": {"rope_parameters": {"rope_type": "yarn"}}}, "RoPE scaling.*yarn"),
        ({"config": {"quantization_config": {"bits": 4}}}, "quantized"),
        ({"config": {"tie_word_embeddings": False}}, "output is missing"),
        ({"config": {"hidden_size": 128}}, "has shape"),
        ({"tensors": {"model.layers.0.mlp.up_proj.bias": np.ones(96, np.float32)}}, "biases"),
        ({"tensors": {"model.norm.weight": np.full(64, np.nan, np.float32)}}, "not finite"),
        ({"tensors": {"model.norm.weight": np.ones(64, np.int8)}}, "type I8"),
        ({"write_tokenizer": partial(write_bpe_json, normalizer={"type": "Lowercase"})}, "Lowercase"),
        ({"write_tokenizer": lambda directory: None}, "no tokenizer"),
    ],
)
def test_an_unsupported_model_is_rejected_and_leaves_no_output(home, make_model_directory, options, message):
    with pytest.raises(ModelError, match=message):
        locate_model(make_model_directory(**options))
    assert not list(home.rglob("*.gguf*"))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_the_error_names_a_truncated_file(make_model_directory, name):
    path = make_model_directory() / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ModelError, match=name):
        locate_model(path.parent)


def test_a_shard_outside_the_directory_is_rejected(make_model_directory):
    directory = make_model_directory(shard_count=2)
    (directory / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../model.safetensors"}}')
    with pytest.raises(ModelError, match="outside its directory"):
        locate_model(directory)
