"""The SQL schema of a profile, and the hash function of its digests. Neither depends on a language.

The table and column names are part of the released file format. They mean:

    spellings  The count of each surface form of a word.
    words      Unigram counts.
    pairs      Bigram counts.
    compounds  The document frequency of each hyphenated compound.
    messages   The text and count of each message that has been repeated often enough to be stored.
    hashes     The salted digest of every message, its count, and how much of that count was forgotten.
    sentences  A sample of sentences. Those with `primes` set may be used in the model's prompt.
    taught     One row for each taught entry and shortcut.
    listed     The blocklist and the allowlist. A block's `language` is ANY_LANGUAGE or a language code.
    marks      Fingerprints of the documents that versions 1 and 2 imported. Nothing adds to them.
    state      One row: the revision id (`stamp`), two totals, the user's secret countdown (`guard`), and
               whether deleted text may remain in the file until it is vacuumed.
    word_languages  Each word's document frequency in each language, and whether it is a common word there.
    message_ids     The digests of the latest values of `message_id`.

    word, previous, folded, cue  Normalized forms: see `normalize_word`.
    key       The match key, which has no case, diacritics or apostrophes.
    times     The number of occurrences.
    messages  The document frequency: the number of messages with at least one occurrence.
    telling   The number of case-informative occurrences: not sentence-initial capitals, and not in all caps.
"""

import sqlite3

APPLICATION_ID = 0x50726564  # "Pred"
SCHEMA_VERSION = 3
MIN_SQLITE_VERSION = (3, 37)  # the first with STRICT tables
SENTENCE_START = ""  # the `previous` word in the bigram of a sentence's first word
ANY_LANGUAGE = ""
MAX_DIGEST = (1 << 48) - 1  # 48-bit integers are exact in any JSON parser

_TABLES = {
    "spellings": """word TEXT, spelling TEXT, times INT NOT NULL,
        telling INT NOT NULL,
        PRIMARY KEY (word, spelling)""",
    "words": "key TEXT, word TEXT, times INT NOT NULL, messages INT NOT NULL, PRIMARY KEY (key, word)",
    "pairs": """previous TEXT, key TEXT, word TEXT, times INT NOT NULL, messages INT NOT NULL,
        PRIMARY KEY (previous, key, word)""",
    "compounds": "key TEXT PRIMARY KEY, text TEXT NOT NULL, times INT NOT NULL",
    "messages": "key TEXT PRIMARY KEY, text TEXT NOT NULL, times INT NOT NULL",
    "hashes": "salt INT, digest INT, times INT NOT NULL, forgotten INT NOT NULL, PRIMARY KEY (salt, digest)",
    "sentences": "digest INT PRIMARY KEY, sentence TEXT NOT NULL, primes INT NOT NULL",
    "taught": """key TEXT, folded TEXT, text TEXT NOT NULL,
        shortcut TEXT NOT NULL, cue TEXT,
        serial INT NOT NULL,
        PRIMARY KEY (key, folded, cue)""",
    "listed": """word TEXT, language TEXT, spelling TEXT NOT NULL, allowed INT NOT NULL,
        PRIMARY KEY (word, language)""",
    "marks": "sentences INT, digest INT, PRIMARY KEY (sentences, digest)",
    "settings": "name TEXT PRIMARY KEY, value TEXT NOT NULL",
    "state": """stamp INT PRIMARY KEY, words INT NOT NULL, sentences INT NOT NULL, guard INT NOT NULL,
        needs_vacuum INT NOT NULL""",
    "word_languages": """language TEXT, word TEXT, messages INT NOT NULL, is_common INT NOT NULL,
        PRIMARY KEY (language, word)""",
    "message_ids": "serial INT PRIMARY KEY, digest INT NOT NULL",
}
_INDEXES = {
    "words_by_use": "words (times DESC) WHERE messages > 1",
    "words_by_initial": "words (substr(key, 1, 1), times DESC) WHERE messages > 1",
    "pairs_by_use": "pairs (previous, times DESC) WHERE messages > 1",
    "taught_by_cue": "taught (cue)",
}
CONTENT_TABLES = [table for table in _TABLES if table not in ("settings", "state")]  # `clear` empties these


def create_schema(connection: sqlite3.Connection) -> None:
    """Create the tables and indexes of an empty profile, inside the open transaction if there is one."""
    # An older SQLite can still hold a profile in memory, without STRICT.
    strict = ", STRICT" if sqlite3.sqlite_version_info >= MIN_SQLITE_VERSION else ""
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
    for table, columns in _TABLES.items():
        connection.execute(f"CREATE TABLE {table} ({columns}) WITHOUT ROWID{strict}")
    for index, columns in _INDEXES.items():
        connection.execute(f"CREATE INDEX {index} ON {columns}")
    connection.execute("INSERT INTO state VALUES (0, 0, 0, 0, false)")


def compute_digest(text: str, salt: int | None = None) -> int:
    """Return the 48-bit BLAKE2b digest of `text`, keyed with `salt` if one is given."""
    from hashlib import blake2b  # imported lazily: it loads OpenSSL, 4 MiB that prediction does not need

    key = b"" if salt is None else salt.to_bytes(6)
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=6, key=key).digest())
