"""Read a vocabulary from a Hugging Face tokenizer.json or a SentencePiece tokenizer.model."""

import json
from pathlib import Path
from typing import Any

import tokenizers
from gguf import TokenType

from predictor.errors import ModelError
from predictor.model.gguf_reader import Metadata
from predictor.model.vocabulary import (
    BYTE_TOKEN_PATTERN,
    DIGIT_PATTERN,
    PRE_TOKENIZERS,
    PreTokenizer,
    Vocabulary,
)

# The conventional names of the start and end tokens, used when no config.json gives their ids.
BOS_TOKEN_NAMES = ("<|begin_of_text|>", "<s>", "<|startoftext|>", "<|endoftext|>")
EOS_TOKEN_NAMES = ("<|end_of_text|>", "</s>", "<|endoftext|>")

type PipelineStep = dict[str, Any]  # a normalizer or pre-tokenizer object in tokenizer.json


def read_tokenizer(directory: Path) -> Vocabulary:
    """Return the vocabulary in `directory`, from its tokenizer.json or else its tokenizer.model.

    Raises:
        ModelError: Neither file exists, or the tokenizer is invalid or unsupported.
    """
    if (directory / "tokenizer.json").is_file():
        return _read_tokenizer_json(directory / "tokenizer.json")
    if (directory / "tokenizer.model").is_file():
        return _read_sentencepiece_model(directory / "tokenizer.model")
    raise ModelError("no tokenizer: put the model's tokenizer.json in the same directory as its weights")


def _read_sentencepiece_model(path: Path) -> Vocabulary:
    from google.protobuf.message import DecodeError
    from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

    try:
        model = ModelProto.FromString(path.read_bytes())
    except OSError, DecodeError:
        raise ModelError(f"{path.name} cannot be read as a SentencePiece model") from None
    if (model_type := model.trainer_spec.model_type) != TrainerSpec.BPE:
        raise ModelError(f"unsupported tokenizer: SentencePiece {TrainerSpec.ModelType.Name(model_type)}")
    if model.normalizer_spec.precompiled_charsmap:
        raise ModelError(f"unsupported normalizer: {model.normalizer_spec.name!r}")
    tokens = Metadata({path.name: [piece.piece for piece in model.pieces]}).get_list(path.name, str)
    return Vocabulary(
        tokens,
        [piece.type for piece in model.pieces],
        *_find_bos_and_eos(path.parent, tokens),
        scores=[piece.score for piece in model.pieces],
        adds_leading_space=model.normalizer_spec.add_dummy_prefix,
    )


def _read_tokenizer_json(path: Path) -> Vocabulary:
    try:  # the library validates the file, and upgrades every older format to the current one
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(Metadata.from_json_file(path).values))
        token_ids = tokenizer.compile().get_vocab()
    except ValueError as error:
        raise ModelError(f"{path.name} is not a valid tokenizer: {str(error)[:200]!r}") from None
    document = json.loads(tokenizer.to_str())
    model = document["model"]
    is_byte_level = model.get("byte_level")
    if not is_byte_level and (sentencepiece_path := path.with_suffix(".model")).is_file():
        return _read_sentencepiece_model(sentencepiece_path)  # it has the original scores
    Metadata(model).check_supported("type", "BPE", feature="tokenizer")
    for key in ("continuing_subword_prefix", "end_of_word_suffix"):
        Metadata(model).check_supported(key, "", feature="tokenizer")

    tokens_by_id = {token_id: token for token, token_id in token_ids.items()}
    if max(tokens_by_id, default=0) >= 2 * len(tokens_by_id):
        raise ModelError(f"{path.name} leaves most token ids unused")
    tokens = [tokens_by_id.get(token_id, f"[PAD{token_id}]") for token_id in range(max(tokens_by_id) + 1)]
    added_token_types = {
        token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED
        for token in document["added_tokens"]
    }

    def classify_token(token: str) -> TokenType:
        if token not in token_ids:
            return TokenType.UNUSED
        if not is_byte_level and token == model.get("unk_token"):
            return TokenType.UNKNOWN
        if model.get("byte_fallback") and BYTE_TOKEN_PATTERN.fullmatch(token):
            return TokenType.BYTE
        return added_token_types.get(token, TokenType.NORMAL)

    types = [classify_token(token).value for token in tokens]
    bos, eos = _find_bos_and_eos(path.parent, tokens)
    steps = [
        step
        for stage in ("normalizer", "piece_normalizer", "pre_tokenizer")
        for step in _flatten_steps(document[stage])
    ]
    if is_byte_level:
        merges = [" ".join(pair) for pair in model["merges"]]
        pre_tokenizer_name = _identify_pre_tokenizer(steps, bool(model.get("ignore_merges")))
        return Vocabulary(tokens, types, bos, eos, pre_tokenizer_name, merges)
    # This is a SentencePiece model converted by transformers, so its merges are in descending score order.
    ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(model["merges"])))}
    scores = [-float(ranks.get(token, len(model["merges"]))) for token in tokens]
    return Vocabulary(tokens, types, bos, eos, scores=scores, adds_leading_space=_detect_leading_space(steps))


def _flatten_steps(step: PipelineStep | None) -> list[PipelineStep]:
    """Return `step` as a flat list, expanding nested sequences. NFC is omitted, as it is in llama.cpp."""
    if step is None or step["type"] == "NFC":
        return []
    if step["type"] != "Sequence":
        return [step]
    children = step.get("normalizers") or step.get("pretokenizers") or []
    return [descendant for child in children for descendant in _flatten_steps(child)]


def _identify_pre_tokenizer(steps: list[PipelineStep], whole_words: bool) -> str:
    """Return the key of the entry in `PRE_TOKENIZERS` that is equivalent to `steps` and `whole_words`."""
    patterns = []
    for step in steps:
        match step:
            case {"type": "Digits", "individual_digits": True}:
                patterns.append(DIGIT_PATTERN)
            case {"type": "Split", "pattern": {"Regex": {"pattern": pattern}}} if _is_isolating_split(step):
                patterns.append(pattern)
            case _:
                raise ModelError(f"unsupported pre-tokenizer: {step['type']}")
    for name, pre_tokenizer in PRE_TOKENIZERS.items():
        if pre_tokenizer == PreTokenizer(tuple(patterns), whole_words):
            return name
    raise ModelError(f"unsupported pre-tokenizer: it splits on {str(patterns)[:200]}")


def _is_isolating_split(step: PipelineStep) -> bool:
    """Return whether the "Split" pre-tokenizer `step` makes each match of its pattern a separate word."""
    return step.get("behavior", "isolated").lower() == "isolated" and not step.get("invert")


def _detect_leading_space(steps: list[PipelineStep]) -> bool:
    """Return whether `steps` prepend a space to the text.

    Raises:
        ModelError: The steps do not implement SentencePiece's replacement of spaces by "▁".
    """
    replaces_spaces = adds_leading_space = False
    for step in steps:
        match step:
            case {"type": "Prepend", "prepend": "▁"}:
                adds_leading_space = True
            case {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}:
                replaces_spaces = True
            case {"type": "Metaspace", "replacement": "▁", "prepend": prepend_scheme}:
                replaces_spaces = True
                adds_leading_space = adds_leading_space or prepend_scheme != "never"
            case _:
                raise ModelError(f"unsupported pre-tokenizer: {step['type']}")
    if not replaces_spaces:
        raise ModelError("unsupported tokenizer: neither byte-level BPE nor SentencePiece")
    return adds_leading_space


def _find_bos_and_eos(directory: Path, tokens: list[str]) -> tuple[int, int]:
    """Return the start and end token ids, from config.json in `directory` or else by name from `tokens`.

    If only one of the two is found, it is used for both.
    """
    config_path = directory / "config.json"
    config = Metadata.from_json_file(config_path).values if config_path.is_file() else {}
    token_ids = []
    for key, names in (("bos_token_id", BOS_TOKEN_NAMES), ("eos_token_id", EOS_TOKEN_NAMES)):
        configured = config.get(key)
        candidates = configured if isinstance(configured, list) else [configured]
        candidates += [tokens.index(name) for name in names if name in tokens]
        token_ids += [candidate for candidate in candidates if type(candidate) is int][:1]
    if not token_ids:
        raise ModelError("the tokenizer has no start token: set bos_token_id in an adjacent config.json")
    return token_ids[0], token_ids[-1]
