"""How often each message has been learned, so that repeating an import or a request does not count it again.

Every function runs inside its caller's transaction.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, islice
from random import SystemRandom
from sqlite3 import Connection

import numpy as np

from predictor.profile.redaction import RedactedMessage
from predictor.profile.schema import MAX_DIGEST, compute_digest
from predictor.text.normalization import extract_normalized_words

MAX_MESSAGE_ID_COUNT = 1000  # far more than a client can have waiting for a retry


def generate_salt() -> int:
    return SystemRandom().randrange(MAX_DIGEST)


class MessageCounter:
    """The counts of messages, stored under salted digests of their keys.

    A message's *total* counts all its occurrences, and never decreases. Its *count* omits forgotten ones.
    Each profile that was merged in has its own salt, and the largest values under any salt apply.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        salts, query = [-1], "SELECT min(salt) FROM hashes WHERE salt > ?"
        while (salt := connection.execute(query, salts[-1:]).fetchone()[0]) is not None:
            salts.append(salt)
        self._salts = salts[1:] or [generate_salt()]

    def get_total(self, key: str) -> int:
        return self._read(self._compute_digests(key))[0]

    def add(self, key: str, increment: int) -> int:
        """Add `increment` occurrences of the message `key`, and return its new count."""
        total, forgotten = self._read(digests := self._compute_digests(key))
        self._write(digests[0], total + increment, forgotten)
        return total + increment - forgotten

    def forget(self, key: str) -> int:
        """Set the count of the message `key` to 0, and return its previous count."""
        total, forgotten = self._read(digests := self._compute_digests(key))
        if total > forgotten:
            self._write(digests[0], total, total)
        return max(0, total - forgotten)

    def _compute_digests(self, key: str) -> list[tuple[int, int]]:
        return [(salt, compute_digest(key, salt)) for salt in self._salts]

    def _read(self, digests: list[tuple[int, int]]) -> tuple[int, int]:
        """Return the total and the forgotten count that are stored under any of the (salt, digest) pairs."""
        total = forgotten = 0
        query = "SELECT times, forgotten FROM hashes WHERE salt = ? AND digest = ?"
        for digest in digests:
            for row in self._connection.execute(query, digest):
                total, forgotten = max(total, row[0]), max(forgotten, row[1])
        return total, forgotten

    def _write(self, digest: tuple[int, int], total: int, forgotten: int) -> None:
        self._connection.execute("REPLACE INTO hashes VALUES (?, ?, ?, ?)", (*digest, total, forgotten))


def select_new_messages(connection: Connection, messages: Sequence[RedactedMessage]) -> list[RedactedMessage]:
    """Return the `messages` of a document that must be learned to raise each total to its count there.

    An import therefore sets a floor: overlapping, edited and repeated documents never add up.
    """
    counter = MessageCounter(connection)
    totals = {key: counter.get_total(key) for key in {message.key for message in messages}}
    for key, count in _count_fingerprinted_messages(connection, messages).items():
        if count > totals[key]:
            counter.add(key, count - totals[key])
            totals[key] = count
    new_messages = []
    for message in messages:
        totals[message.key] -= 1
        if totals[message.key] < 0:
            new_messages.append(message)
    return new_messages


def _count_fingerprinted_messages(
    connection: Connection, messages: Sequence[RedactedMessage]
) -> Counter[str]:
    """Count, by key, the `messages` that are part of a document that was imported in version 1 or 2.

    Those versions stored, for each document, its sentence count and the sum of its sentences' digests, which
    is the only record of many of its messages. Prefix sums give a rolling hash of every run of sentences.
    """
    if not (fingerprints := connection.execute("SELECT sentences, digest FROM marks").fetchall()):
        return Counter()
    digests = [
        compute_digest(" ".join(extract_normalized_words(sentence)))
        for message in messages
        for sentence in message.sentences
    ]
    prefix_sums = np.cumsum(np.array([0, *digests], np.uint64))  # modulo 2**64
    is_matched = np.zeros(len(digests), bool)
    for sentence_count, digest_sum in fingerprints:
        if sentence_count <= len(digests):
            window_sums = (prefix_sums[sentence_count:] - prefix_sums[:-sentence_count]) & MAX_DIGEST
            for start in np.flatnonzero(window_sums == digest_sum)[:1]:
                is_matched[start : start + sentence_count] = True
    flags = iter(is_matched.tolist())
    has_match = (any(list(islice(flags, len(message.sentences)))) for message in messages)
    return Counter(message.key for message in compress(messages, has_match))


def record_message_id(connection: Connection, message_id: str) -> bool:
    """Add `message_id` to the recent ids, and return False if it was already one of them."""
    digest = compute_digest(message_id)
    if connection.execute("SELECT 1 FROM message_ids WHERE digest = ?", [digest]).fetchone():
        return False
    (serial,) = connection.execute("SELECT coalesce(max(serial), 0) + 1 FROM message_ids").fetchone()
    connection.execute("INSERT INTO message_ids VALUES (?, ?)", (serial, digest))
    connection.execute("DELETE FROM message_ids WHERE serial <= ?", [serial - MAX_MESSAGE_ID_COUNT])
    return True
