"""Readers for the evaluation's input files: text, dialogues, queries, and one person's messages."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, AliasChoices, BaseModel, Field, RootModel, ValidationError

from predictor.errors import InputError
from predictor.evaluation.simulator import ContextStyle, Line, Query
from predictor.text.normalization import WORD_PATTERN, normalize_apostrophes
from predictor.text.parser import USER_SPEAKER
from predictor.text_files import read_text

# Each query holds all the earlier text of its line, and each reply all the earlier turns of its dialogue,
# so the cost is quadratic in both.
MAX_LINE_CHARACTERS = 100_000
MAX_TURN_COUNT = 1000

_SNIFF_CHARACTERS = 200  # the start of a file that is inspected to detect JSON
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TYPOGRAPHY_TRANSLATION = str.maketrans(
    {"“": '"', "”": '"', "–": "-", "…": "...", "\u00a0": " ", "\u202f": " ", "\ufeff": "", "\u200b": ""}
)


def _normalize_typography(text: str) -> str:
    """Return `text` without the substitutions that editors make, so that they cannot change a metric."""
    return normalize_apostrophes(text).translate(_TYPOGRAPHY_TRANSLATION)


NormalizedText = Annotated[str, Field(max_length=MAX_LINE_CHARACTERS), AfterValidator(_normalize_typography)]


class QueryCase(BaseModel):
    """One record of a query file. A typo file has the keys `typed` and `meant` for `prefix` and `target`."""

    before: NormalizedText
    before_natural: NormalizedText | None = None
    prefix: NormalizedText = Field(validation_alias=AliasChoices("prefix", "typed"))
    target: NormalizedText = Field(validation_alias=AliasChoices("target", "meant"), min_length=1)
    domain: NormalizedText | None = None

    def build_query(self, style: ContextStyle) -> Query:
        """Return this record's query in the context style `style`.

        If the record has `before_natural`, its `before` is taken to be in the "plain" style already.
        """
        if self.before_natural is None:
            return self._build_query_after(self.before).apply_style(style)
        if style == "plain":
            return self._build_query_after(self.before)
        return self._build_query_after(self.before_natural).apply_style(style)

    @property
    def text(self) -> str:
        """The context as written, followed by the prefix and the target in brackets."""
        return f"{self.build_query('natural').before}[{self.prefix} -> {self.target}]"

    def _build_query_after(self, before: str) -> Query:
        separator = " " if before[-1:].isalnum() else ""
        return Query(before + separator, self.prefix, self.target)


class _QueryCaseArray(RootModel[Annotated[list[QueryCase], Field(min_length=1)]]):
    """A query file that was saved as one JSON array."""


class _Dialogue(BaseModel):
    """One record of a dialogue file, in which two speakers alternate."""

    turns: list[NormalizedText] = Field(min_length=2, max_length=MAX_TURN_COUNT)

    def iter_replies(self, line_number: int) -> Iterator[Line]:
        """Yield each turn but the first as a `Line` of the user's, with the earlier turns as its history."""
        for index, reply in enumerate(self.turns[1:], 1):
            speakers = cycle((USER_SPEAKER, "partner") if index % 2 == 0 else ("partner", USER_SPEAKER))
            history = tuple(
                {"speaker": speaker, "text": text}
                for speaker, text in zip(speakers, self.turns[:index], strict=False)
            )
            yield Line(line_number, " ".join(reply.split()), history)


class TextDataset(NamedTuple):
    """The lines of a text file, or the replies of a dialogue file."""

    lines: list[Line]

    def sample_lines(self, every: int, history_length: int | None = None) -> list[Line]:
        """Return one line in `every`, or all the replies of one dialogue in `every`.

        With `history_length`, each line's history is at most that many preceding turns. In a text file,
        those are the preceding lines, with the user as their speaker.
        """
        sampled_numbers = set(list(dict.fromkeys(line.number for line in self.lines))[::every])
        user_turns = tuple({"speaker": USER_SPEAKER, "text": line.text} for line in self.lines)
        sampled_lines = []
        for index, line in enumerate(self.lines):
            if line.number not in sampled_numbers:
                continue
            if history_length is not None:
                turns = line.history or user_turns[:index]
                line = line._replace(history=turns[max(0, len(turns) - history_length) :])
            sampled_lines.append(line)
        return sampled_lines


class QueryDataset(NamedTuple):
    """The records of a query file."""

    cases: list[tuple[int, QueryCase]]  # each with its line number, or its 1-based index in an array


class PersonalDataset(BaseModel):
    """One person's messages to learn and to type, and the learned misspellings that must never be offered."""

    learn: list[NormalizedText]
    test: list[NormalizedText]
    misspellings: list[NormalizedText] = []

    @property
    def lines(self) -> list[Line]:
        """The messages to type, numbered from 1."""
        return [Line(number, text) for number, text in enumerate(self.test, 1)]


type Dataset = TextDataset | QueryDataset | PersonalDataset


def read_dataset(path: Path) -> Dataset:
    """Return the dataset in the file `path`, or raise `InputError` if the file is empty or malformed.

    JSON is detected by the file's suffix or first characters. Any other file is read as text.
    """
    text = read_text(path)
    lines = [Line(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty")
    head = "".join(text[:_SNIFF_CHARACTERS].split())
    suffix = path.suffix.lower()
    if suffix not in (".json", *_JSON_LINES_SUFFIXES) and not head.startswith(('{"', '[{"')):
        return _build_text_dataset(path, lines)
    if head.startswith("["):
        return QueryDataset(list(enumerate(parse_json(_QueryCaseArray, text, str(path)).root, 1)))
    if '"turns"' in lines[0].text:
        dialogues = _parse_json_lines(_Dialogue, lines, path)
        return TextDataset([line for number, dialogue in dialogues for line in dialogue.iter_replies(number)])
    if '"before":' in lines[0].text or suffix in _JSON_LINES_SUFFIXES:
        return QueryDataset(_parse_json_lines(QueryCase, lines, path))
    return parse_json(PersonalDataset, text, str(path))


def hash_texts(texts: Iterable[str]) -> str:
    """Return one SHA-256 digest of all `texts`. A digest of each would reveal short texts to guessing."""
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()


def _build_text_dataset(path: Path, lines: list[Line]) -> TextDataset:
    """Return a dataset of the `lines` that contain a word, normalized. `path` is for error messages."""
    for line in lines:
        if len(line.text) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}, line {line.number}: longer than {MAX_LINE_CHARACTERS:,} characters; split it"
            )
    normalized_lines = [
        Line(line.number, " ".join(_normalize_typography(line.text).split()))
        for line in lines
        if WORD_PATTERN.search(line.text)
    ]
    if not normalized_lines:
        raise InputError(f"{path} contains no words")
    return TextDataset(normalized_lines)


def _parse_json_lines[Schema: BaseModel](
    schema: type[Schema], lines: list[Line], path: Path
) -> list[tuple[int, Schema]]:
    """Return (line number, record) for each of `lines`, validated against `schema`."""
    return [(line.number, parse_json(schema, line.text, f"{path}, line {line.number}")) for line in lines]


def parse_json[Schema: BaseModel](schema: type[Schema], text: str, source: str) -> Schema:
    """Return the JSON `text` validated against `schema`, or raise an `InputError` that names `source`."""
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]  # its message and location never quote the input
        location = [f"item {part + 1}" if isinstance(part, int) else part for part in first_error["loc"]]
        message = first_error["msg"].replace("line 1 column", "column")
        raise InputError(": ".join([source, *location, message])) from None
