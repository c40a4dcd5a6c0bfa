"""Assigns the b-trees of a corrupt profile to its tables, and builds an export from their valid rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import regex

from predictor.errors import InputError
from predictor.language.language import list_language_codes
from predictor.profile.btree import Record, Tree
from predictor.profile.export import FORMAT_NAME, SECTIONS_BY_VERSION, validate_export
from predictor.profile.schema import compute_digest
from predictor.text.normalization import make_text_key, normalize_word, strip_diacritics

SAMPLE_RECORD_COUNT = 5  # of each tree, to detect the format's version
MIN_MESSAGE_ID_COUNT = 16  # fewer consecutive integers could be the sentence counts in `marks`

type Row = dict[str, Any]  # column name -> value

# Table -> its columns in storage order, which starts with the primary key. If records fit several tables, the
# first is chosen: `spellings` before `words`, so that no other count is taken for a document frequency.
_VERSION_1_COLUMNS = {
    "spellings": "word spelling times telling",
    "words": "key word times standing _",  # "_" is a value of any type that is not used
    "pairs": "previous key word times",
    "sentences": "digest _ sentence",
    "listed": "word spelling allowed",
    "marks": "sentences digest",
    "totals": "_ words edition",
}
_VERSION_2_COLUMNS = {
    "spellings": "word spelling times telling",
    "words": "key word times messages",
    "pairs": "previous key word times messages",
    "sentences": "digest sentence primes",
    "listed": "word spelling allowed",
    "marks": "sentences digest",
    "compounds": "key text times",
    "messages": "key text times",
    "hashes": "salt digest times",
    "taught": "key folded cue text shortcut serial",
    "settings": "name value",
    "state": "stamp words sentences guard",
}
_VERSION_3_COLUMNS = _VERSION_2_COLUMNS | {
    "listed": "word language spelling allowed",
    "hashes": "salt digest times forgotten",
    "state": "stamp words sentences guard needs_vacuum",
    "word_languages": "language word messages is_common",
    "message_ids": "serial digest",
}
COLUMNS_BY_VERSION = {1: _VERSION_1_COLUMNS, 2: _VERSION_2_COLUMNS, 3: _VERSION_3_COLUMNS}
_INDEX_COUNT_BY_VERSION = {1: 3, 2: 4, 3: 4}
_TEXT_COLUMNS = frozenset(
    ("word", "spelling", "key", "previous", "sentence", "text", "folded", "cue", "shortcut", "language")
) | {"name", "value"}

# Table -> whether a row's derived columns match their source. SQLite has no checksums, so these replace them.
_CONSISTENCY_TESTS: dict[str, Callable[[Row], bool]] = {
    "spellings": lambda row: row["word"] == normalize_word(row["spelling"]),
    "words": lambda row: row["key"] == strip_diacritics(row["word"]),
    "pairs": lambda row: row["key"] == strip_diacritics(row["word"]),
    "sentences": lambda row: row["digest"] == compute_digest(row["sentence"]),
    "listed": lambda row: row["word"] == normalize_word(row["spelling"]),
    "compounds": lambda row: row["key"] == make_text_key(row["text"]),
    "messages": lambda row: row["key"] == make_text_key(row["text"]),
    "taught": lambda row: (
        (row["folded"], row["cue"]) == (normalize_word(row["text"]), normalize_word(row["shortcut"]))
    ),
}
# Table -> whether valid rows are typical of it, and not of another table with the same column types.
_PLAUSIBILITY_TESTS: dict[str, Callable[[list[Row]], bool]] = {
    "words": lambda rows: all(row["word"] == normalize_word(row["word"]) for row in rows),
    "compounds": lambda rows: all(regex.fullmatch(r"\S+[-‐‑]\S+", row["text"]) for row in rows),
    "messages": lambda rows: any(" " in row["text"] for row in rows),
    "word_languages": lambda rows: not {row["language"] for row in rows}.isdisjoint(list_language_codes()),
    "marks": lambda rows: not _are_message_ids([row["sentences"] for row in rows]),
    "message_ids": lambda rows: _are_message_ids([row["serial"] for row in rows]),
}


@dataclass
class RecoveredTables:
    """The valid `rows` of each table of a profile in format `version`, and the tables that may lack some."""

    version: int
    rows: dict[str, list[Row]]
    incomplete_tables: set[str]


def recover_tables(trees: list[Tree], header_version: int) -> RecoveredTables:
    """Return the valid rows in `trees`. `header_version` may be corrupt, so it only breaks a tie."""
    version = max(COLUMNS_BY_VERSION, key=lambda v: (_score_version(trees, v), v == header_version, v))
    tables = COLUMNS_BY_VERSION[version]
    result = RecoveredTables(version, {table: [] for table in tables}, set(tables))
    for tree in trees:
        if tree.name in tables:
            result.rows[tree.name] = rows = _select_valid_rows(tree.records, version, tree.name)
            if tree.is_complete and len(rows) == len(tree.records):
                result.incomplete_tables.discard(tree.name)

    # An orphan can only belong to an incomplete table. This also excludes stale pages of the other tables.
    candidates = [table for table in tables if table in result.incomplete_tables]
    suspect_tables, ambiguous_matches = set[str](), []
    for tree in (tree for tree in trees if tree.name not in tables):  # no table fits the records of an index
        matches = _match_tables(tree.records, version, candidates)
        if len(matches) > 1:
            ambiguous_matches.append(matches)
        else:
            for table, rows in matches.items():
                result.rows[table] += rows
                if len(rows) < len(tree.records):
                    suspect_tables.add(table)
    # A primary key is unique, so a tree does not belong to a table that already has one of its keys.
    keys = {table: set(map(_get_key, result.rows[table])) for table in set().union(*ambiguous_matches)}
    for matches in ambiguous_matches:
        remaining = [table for table, rows in matches.items() if keys[table].isdisjoint(map(_get_key, rows))]
        table = (remaining or list(matches))[0]
        result.rows[table] += matches[table]
        if len(remaining) != 1:
            suspect_tables.update(matches)

    if len(trees) == len(tables) + _INDEX_COUNT_BY_VERSION[version] and not any(
        tree.name or not tree.is_complete for tree in trees
    ):
        result.incomplete_tables = suspect_tables  # only the schema was lost
    return result


def build_recovered_export(tables: RecoveredTables) -> dict[str, Any]:
    """Return a valid export of `tables`, in their version, with the lost rows that other tables imply."""
    rows = dict(tables.rows)
    if "spellings" in tables.incomplete_tables:
        rows["spellings"] = rows["spellings"] + _derive_spellings(tables)
    if tables.version > 1:
        rows["pairs"] = [row | {"messages": min(row["messages"], row["times"])} for row in rows["pairs"]]
        rows["words"] = rows["words"] + _derive_words(rows["words"], rows["pairs"])
        rows["taught"] = sorted(rows["taught"], key=lambda row: row["serial"])
    return _build_export(tables.version, rows)


def _build_export(version: int, rows_by_table: dict[str, list[Row]]) -> dict[str, Any]:
    """Return an export in `version` that holds `rows_by_table`. Its other sections are empty."""
    return {"format": FORMAT_NAME, "version": version} | {
        section: [[row[column] for column in columns] for row in rows_by_table.get(section, ())]
        for section, columns in SECTIONS_BY_VERSION[version].items()
    }


def _score_version(trees: list[Tree], version: int) -> int:
    """Return how many records, in a sample of each of `trees`, are valid rows in the format `version`."""
    return sum(
        max(
            len(_select_valid_rows(tree.records[:SAMPLE_RECORD_COUNT], version, table))
            for table in COLUMNS_BY_VERSION[version]
            if tree.name in (None, table)
        )
        for tree in trees
        if tree.name in (None, *COLUMNS_BY_VERSION[version])
    )


def _match_tables(records: list[Record], version: int, tables: Collection[str]) -> dict[str, list[Row]]:
    """Return those of `tables` that fit `records` best, each with the records that are valid rows of it."""
    matches = {table: rows for table in tables if (rows := _select_valid_rows(records, version, table))}
    scores = {
        table: (len(rows), _PLAUSIBILITY_TESTS.get(table, bool)(rows)) for table, rows in matches.items()
    }
    return {table: rows for table, rows in matches.items() if scores[table] == max(scores.values())}


def _select_valid_rows(records: list[Record], version: int, table: str) -> list[Row]:
    """Return the `records` that are consistent rows of `table`, and that an export in `version` accepts."""
    columns = COLUMNS_BY_VERSION[version][table].split()
    types = [object if column == "_" else str if column in _TEXT_COLUMNS else int for column in columns]
    rows = (
        dict(zip(columns, record, strict=True))
        for record in records
        if len(record) == len(columns) and all(map(isinstance, record, types, strict=True))
    )
    return _select_exportable_rows(list(filter(_CONSISTENCY_TESTS.get(table), rows)), version, table)


def _select_exportable_rows(rows: list[Row], version: int, table: str) -> list[Row]:
    """Return the `rows` of `table` that pass `validate_export`, by bisecting each batch that fails."""
    try:
        if rows:
            validate_export(_build_export(version, {table: rows}))
    except InputError:
        middle = len(rows) // 2
        halves = (rows[:middle], rows[middle:]) if middle else ()
        return [row for half in halves for row in _select_exportable_rows(half, version, table)]
    return rows


def _get_key(row: Row) -> Record:
    """Return the first two values of `row`, which include the primary key of each table that can tie."""
    return tuple(row.values())[:2]


def _are_message_ids(values: list[int]) -> bool:
    """Return whether `values` are at least `MIN_MESSAGE_ID_COUNT` consecutive integers, in any order."""
    return len(values) == max(values) - min(values) + 1 >= MIN_MESSAGE_ID_COUNT


def _derive_spellings(tables: RecoveredTables) -> list[Row]:
    """Return a `spellings` row for the occurrences of each word that its recovered spellings do not cover."""
    counts_by_word = defaultdict[str, dict[str, int]](dict)
    for row in tables.rows["spellings"]:
        counts_by_word[row["word"]][row["spelling"]] = row["times"]
    rows = []
    for row in tables.rows["words"]:
        word, counts = row["word"], counts_by_word[row["word"]]
        spelling = next((form for form in (word, word.capitalize()) if form not in counts), word.upper())
        if (count := row["times"] - sum(counts.values())) > 0 and normalize_word(spelling) == word:
            rows.append({"spelling": spelling, "times": count, "telling": 0})
    return _select_exportable_rows(rows, tables.version, "spellings")


def _derive_words(word_rows: list[Row], bigram_rows: list[Row]) -> list[Row]:
    """Return a lower bound, from `bigram_rows`, on the document frequency of each word not in `word_rows`."""
    known_words, frequencies = {row["word"] for row in word_rows}, Counter[str]()
    for row in bigram_rows:
        if (word := row["word"]) not in known_words:
            frequencies[word] = max(frequencies[word], row["messages"])
    return [{"word": word, "messages": frequency} for word, frequency in frequencies.items()]
