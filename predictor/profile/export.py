"""A whole profile as JSON: the export, which can be validated and merged back, and the readable listing."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import batched
from sqlite3 import Connection
from typing import TYPE_CHECKING, Annotated, Any

import regex

from predictor.errors import InputError
from predictor.profile.learning import has_repeated_bigrams, recompute_totals
from predictor.profile.redaction import is_private
from predictor.profile.schema import MAX_DIGEST, SCHEMA_VERSION, SENTENCE_START, compute_digest
from predictor.profile.snapshot import SETTING_VALUES
from predictor.profile.teaching import MAX_ENTRY_CHARACTERS, teach_entries
from predictor.profile.user_lexicon import UserLexicon
from predictor.text.normalization import (
    extract_normalized_words,
    make_text_key,
    normalize_apostrophes,
    normalize_word,
    strip_diacritics,
)

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT_NAME = "predictor-profile"
MAX_COUNT = 10**9
MAX_EXPORT_BYTES = 256 << 20  # of JSON: the export of about ten million learned words
VALIDATION_BATCH_ROWS = 1000  # pydantic copies what it validates, so batches bound the extra memory

type ColumnConstraint = regex.Pattern[str] | range  # a string that matches in full, or an integer in range

_WORD_PATTERN = regex.compile(r"'?\p{L}[\p{L}\p{M}'’‘´`]{0,200}")  # "ŉ" normalizes to "'n"
_PREVIOUS_WORD_PATTERN = regex.compile(f"{_WORD_PATTERN.pattern}|{SENTENCE_START}")
_TEXT_PATTERN = regex.compile(rf"(?:[^\p{{Cc}}\p{{Cs}}]|\n){{1,{MAX_ENTRY_CHARACTERS}}}")
_SHORTCUT_PATTERN = regex.compile(r"[^\s\p{Cc}\p{Cs}]{0,200}")
_LANGUAGE_PATTERN = regex.compile(r"[\w-]{0,32}")
_COUNT_RANGE = range(1, MAX_COUNT + 1)
_FLAG_RANGE = range(2)
_DIGEST_RANGE = range(MAX_DIGEST + 1)

# Section name -> column name -> constraint. A section is a list of rows from the table of the same name.
_VERSION_1_SECTIONS: dict[str, dict[str, ColumnConstraint]] = {
    "spellings": {"spelling": _WORD_PATTERN, "times": _COUNT_RANGE, "telling": range(MAX_COUNT + 1)},
    "pairs": {"previous": _PREVIOUS_WORD_PATTERN, "word": _WORD_PATTERN, "times": _COUNT_RANGE},
    "sentences": {"sentence": _TEXT_PATTERN},
    "listed": {"spelling": _WORD_PATTERN, "allowed": _FLAG_RANGE},
    "marks": {"sentences": _COUNT_RANGE, "digest": _DIGEST_RANGE},
}
_VERSION_2_SECTIONS: dict[str, dict[str, ColumnConstraint]] = _VERSION_1_SECTIONS | {
    "words": {"word": _WORD_PATTERN, "messages": _COUNT_RANGE},
    "pairs": _VERSION_1_SECTIONS["pairs"] | {"messages": _COUNT_RANGE},
    "sentences": {"sentence": _TEXT_PATTERN, "primes": _FLAG_RANGE},
    "compounds": {"text": _TEXT_PATTERN, "times": _COUNT_RANGE},
    "messages": {"text": _TEXT_PATTERN, "times": _COUNT_RANGE},
    "hashes": {"salt": _DIGEST_RANGE, "digest": _DIGEST_RANGE, "times": _COUNT_RANGE},
    "taught": {"text": _TEXT_PATTERN, "shortcut": _SHORTCUT_PATTERN},
    "settings": {"name": _TEXT_PATTERN, "value": _TEXT_PATTERN},
}
_VERSION_3_SECTIONS: dict[str, dict[str, ColumnConstraint]] = _VERSION_2_SECTIONS | {
    "listed": _VERSION_2_SECTIONS["listed"] | {"language": _LANGUAGE_PATTERN},
    "hashes": _VERSION_2_SECTIONS["hashes"] | {"forgotten": range(MAX_COUNT + 1)},
    "word_languages": {
        "language": _LANGUAGE_PATTERN,
        "word": _WORD_PATTERN,
        "messages": _COUNT_RANGE,
        "is_common": _FLAG_RANGE,
    },
}
SECTIONS_BY_VERSION = {1: _VERSION_1_SECTIONS, 2: _VERSION_2_SECTIONS, 3: _VERSION_3_SECTIONS}


def build_export(connection: Connection, version: int = SCHEMA_VERSION) -> dict[str, Any]:
    """Return the JSON-serializable export of a database whose schema has the given `version`."""
    export: dict[str, Any] = {"format": FORMAT_NAME, "version": version}
    for section, columns in SECTIONS_BY_VERSION[version].items():
        column_list = ", ".join(columns)
        order = "serial" if section == "taught" else column_list
        rows = connection.execute(f"SELECT {column_list} FROM {section} ORDER BY {order}")
        export[section] = list(map(list, rows))
    return export


def build_listing(connection: Connection, lexicon: UserLexicon) -> dict[str, Any]:
    """Return the result of `Profile.listing`, with spellings and rejection reasons taken from `lexicon`."""
    snapshot = lexicon.snapshot
    word_counts: dict[str, int] = {}
    rejection_reasons: dict[str, str] = {}
    top_spelling_query = "SELECT spelling FROM spellings WHERE word = words.word ORDER BY times DESC"
    for word, top_spelling, count in connection.execute(
        f"SELECT word, ({top_spelling_query}), times FROM words ORDER BY times DESC, word"
    ):
        spelling = lexicon.get_learned_spelling(word) or (top_spelling or word).lower()
        word_counts[spelling] = count
        if reason := lexicon.get_rejection_reason(word):
            rejection_reasons[spelling] = reason
    word_counts.update(connection.execute("SELECT text, times FROM compounds ORDER BY key"))
    for spelling in snapshot.taught_words.values():
        if reason := lexicon.get_rejection_reason(normalize_word(spelling)):
            rejection_reasons[spelling] = reason
    sentences = connection.execute("SELECT sentence FROM sentences ORDER BY digest")
    entries = connection.execute("SELECT text, shortcut FROM taught ORDER BY serial")
    return {
        "words": dict(sorted(word_counts.items(), key=lambda item: -item[1])),
        "blocked": sorted(snapshot.blocked_words),
        "allowed": sorted(snapshot.allowed_words),
        "sentences": [sentence for (sentence,) in sentences],
        "taught": [{"text": text, "shortcut": shortcut or None} for text, shortcut in entries],
        "messages": dict(connection.execute("SELECT text, times FROM messages ORDER BY times DESC, key")),
        "withheld": rejection_reasons,
        "settings": snapshot.settings._asdict(),
    }


def validate_export(data: object) -> dict[str, Any]:
    """Return the export in `data`, which is either an export or a server response with one under "profile".

    Raises:
        InputError: The export is malformed. The message names the section and row, and never a value.
    """
    from pydantic import ValidationError  # imported lazily, because it would slow start-up

    if isinstance(data, dict) and "format" not in data:
        data = data.get("profile")
    if not isinstance(data, dict) or data.get("format") != FORMAT_NAME:
        raise InputError("this is not an exported profile")
    version = data.get("version")
    if type(version) is not int or version not in SECTIONS_BY_VERSION:
        raise InputError("this profile was exported by another version of predictor; upgrade to import it")
    for section, columns in SECTIONS_BY_VERSION[version].items():
        if not isinstance(data.get(section), list):
            raise InputError(f"the exported profile has no list of {section}")
        adapter = _build_section_adapter(version, section)
        for batch_index, rows in enumerate(batched(data[section], VALIDATION_BATCH_ROWS, strict=False)):
            try:
                adapter.validate_python(rows)
            except ValidationError as error:
                row_number = batch_index * VALIDATION_BATCH_ROWS + int(error.errors()[0]["loc"][0]) + 1
                raise InputError(
                    f"row {row_number} of the exported {section} is not a valid [{', '.join(columns)}]"
                ) from None
    return data


@cache
def _build_section_adapter(version: int, section: str) -> TypeAdapter[Any]:
    """Return a pydantic adapter that validates a batch of rows of `section`, up to the first invalid row."""
    from pydantic import AfterValidator, BeforeValidator, FailFast, Field, StrictStr, TypeAdapter

    def build_column_type(constraint: ColumnConstraint) -> Any:
        if isinstance(constraint, range):
            bounds = Field(ge=constraint.start, lt=constraint.stop)
            return Annotated[int, bounds, BeforeValidator(_require_exact_int)]
        # pydantic's own regex engine has other Unicode tables than `regex`, which decides what is learned.
        return Annotated[StrictStr, AfterValidator(partial(_require_match, constraint))]

    column_types = tuple(map(build_column_type, SECTIONS_BY_VERSION[version][section].values()))
    row_type: Any = Annotated[tuple[column_types], BeforeValidator(_require_list)]  # type: ignore[valid-type]
    if section == "settings":
        row_type = Annotated[row_type, AfterValidator(_require_known_setting)]
    return TypeAdapter(Annotated[list[row_type], FailFast()], config={"hide_input_in_errors": True})


def _require_list(row: object) -> object:
    if not isinstance(row, list):  # pydantic would convert any iterable to a tuple
        raise ValueError("a row must be a list")
    return row


def _require_exact_int(value: object) -> object:
    if type(value) is not int:  # even in strict mode, pydantic accepts subclasses
        raise ValueError("the value must be an integer")
    return value


def _require_match(pattern: regex.Pattern[str], value: str) -> str:
    if not pattern.fullmatch(value):
        raise ValueError("the value must match its column's pattern")
    return value


def _require_known_setting(row: tuple[str, str]) -> tuple[str, str]:
    name, value = row
    if value not in SETTING_VALUES.get(name, ()):
        raise ValueError("the setting must be in SETTING_VALUES")
    return row


def merge_export(connection: Connection, export: dict[str, Any]) -> None:
    """Merge a valid `export` of the current version into the database, inside the caller's transaction.

    Each count becomes the maximum of the stored and the exported count. Other stored values take precedence.
    """
    merge_rows = partial(_merge_rows, connection)

    spelling_rows = (
        (normalize_word(spelling), normalize_apostrophes(spelling), *counts)
        for spelling, *counts in export["spellings"]
    )
    merge_rows("spellings", spelling_rows, "times", "telling")

    document_frequencies = {normalize_word(word): frequency for word, frequency in export["words"]}
    word_counts = connection.execute("SELECT word, sum(times) FROM spellings GROUP BY word").fetchall()
    unigram_rows = (
        (strip_diacritics(word), word, count, min(count, document_frequencies.get(word, 1)))
        for word, count in word_counts
    )
    merge_rows("words", unigram_rows, "times", "messages")

    bigram_rows = (
        (normalize_word(previous), strip_diacritics(word), normalize_word(word), *counts)
        for previous, word, *counts in export["pairs"]
    )
    merge_rows("pairs", bigram_rows, "times", "messages")

    for table in ("compounds", "messages"):
        merge_rows(table, ((make_text_key(text), text, count) for text, count in export[table]), "times")
    merge_rows("hashes", export["hashes"], "times", "forgotten")
    merge_rows("word_languages", export["word_languages"], "messages")

    sentence_rows = []
    for sentence, is_primer in export["sentences"]:
        if is_private(sentence):
            is_primer = False
        elif is_primer is None:  # upgraded from version 1
            is_primer = has_repeated_bigrams(connection, extract_normalized_words(sentence))
        sentence_rows.append((compute_digest(sentence), sentence, is_primer))
    merge_rows("sentences", sentence_rows, "primes")

    listed_words = {word for (word,) in connection.execute("SELECT word FROM listed")}
    listed_rows = (
        (normalize_word(spelling), language, spelling, is_allowed)
        for spelling, is_allowed, language in export["listed"]
        if normalize_word(spelling) not in listed_words
    )
    merge_rows("listed", listed_rows)
    merge_rows("marks", export["marks"])
    merge_rows("settings", export["settings"])
    stored_entries = set(connection.execute("SELECT folded, cue FROM taught"))
    new_entries = (row for row in export["taught"] if tuple(map(normalize_word, row)) not in stored_entries)
    teach_entries(connection, new_entries)
    recompute_totals(connection)


def _merge_rows(
    connection: Connection, table: str, rows: Iterable[Sequence[object]], *count_columns: str
) -> None:
    """Insert `rows` into `table`. On a key conflict, set each of `count_columns` to the larger value."""
    remaining_rows = iter(rows)
    if first_row := next(remaining_rows, None):
        assignments = ", ".join(f"{column} = max({column}, excluded.{column})" for column in count_columns)
        action = f"UPDATE SET {assignments}" if count_columns else "NOTHING"
        query = f"INSERT INTO {table} VALUES ({', '.join('?' * len(first_row))}) ON CONFLICT DO {action}"
        connection.execute(query, first_row)
        connection.executemany(query, remaining_rows)
