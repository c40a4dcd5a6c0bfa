"""Upgrades of databases and exports from earlier versions of the profile format."""

from collections import Counter
from sqlite3 import Connection
from typing import Any

from predictor.profile.export import SECTIONS_BY_VERSION, build_export, merge_export
from predictor.profile.message_counts import generate_salt
from predictor.profile.schema import ANY_LANGUAGE, SCHEMA_VERSION, compute_digest, create_schema
from predictor.text.normalization import make_text_key, normalize_word


def upgrade_database(connection: Connection) -> None:
    """Upgrade an older database in one transaction: export it, recreate its tables, and merge the export."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version == SCHEMA_VERSION:
            return  # another process has already upgraded it
        old_export = build_export(connection, version)
        (countdown,) = connection.execute("SELECT guard FROM state").fetchone() if version > 1 else (0,)
        for (table,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            connection.execute(f'DROP TABLE "{table}"')
        create_schema(connection)
        merge_export(connection, upgrade_export(old_export))
        connection.execute("UPDATE state SET stamp = random(), guard = ?", [countdown])


def upgrade_export(export: dict[str, Any]) -> dict[str, Any]:
    """Return the sections of a valid `export` in the current version, to be read once by `merge_export`."""
    for upgrade in (_upgrade_from_version_1, _upgrade_from_version_2)[export["version"] - 1 :]:
        export = upgrade(export)
    return export


def _upgrade_from_version_1(export: dict[str, Any]) -> dict[str, Any]:
    """Return the version 2 sections of a version 1 `export`.

    Version 1 stored no document frequencies, so each occurrence counts as one message. Nor did it have the
    `primes` flag of a sentence, which is None here so that `merge_export` computes it.
    """
    word_counts: Counter[str] = Counter()
    for spelling, count, _ in export["spellings"]:
        word_counts[normalize_word(spelling)] += count
    return (
        {section: [] for section in SECTIONS_BY_VERSION[2]}
        | {section: export[section] for section in SECTIONS_BY_VERSION[1]}
        | {
            "words": word_counts.items(),
            "pairs": ((previous, word, count, count) for previous, word, count in export["pairs"]),
            "sentences": [(sentence, None) for (sentence,) in export["sentences"]],
        }
    )


def _upgrade_from_version_2(export: dict[str, Any]) -> dict[str, Any]:
    """Return the version 3 sections of a version 2 `export`.

    Version 2 stored no languages, so its blocks and words apply to all. It had no digest of a stored message.
    """
    salt = export["hashes"][0][0] if export["hashes"] else generate_salt()
    message_hashes = [(salt, compute_digest(make_text_key(text), salt), n) for text, n in export["messages"]]
    return export | {
        "listed": [(*row, ANY_LANGUAGE) for row in export["listed"]],
        "hashes": [(*row, 0) for row in (*export["hashes"], *message_hashes)],
        "word_languages": [],
    }
