"""One process's cache of a profile: its snapshot, and a user lexicon for each language."""

import threading
from dataclasses import replace
from sqlite3 import Connection

from cachetools import LRUCache

from predictor.language.language import Language
from predictor.profile.classification import MisspellingTest
from predictor.profile.snapshot import ProfileSettings, Snapshot
from predictor.profile.user_lexicon import UserLexicon
from predictor.spelling.error_model import is_misspelling

MAX_LEXICON_COUNT = 8  # each predictor with a custom primer or lexicon has a `Language` of its own

# A profile that cannot be read may be a child's. Its owner can still type the words that this filter hides.
_FALLBACK_SNAPSHOT = Snapshot(settings=ProfileSettings(filter="child"))


class ProfileCache:
    """A thread-safe cache that this process's learning updates incrementally, and other changes invalidate.

    Attributes:
        snapshot: The latest snapshot that was read.
        revision: A counter that increases whenever predictions cached by callers become stale.
    """

    def __init__(self) -> None:
        self.snapshot = _FALLBACK_SNAPSHOT
        self.revision = 0
        # Each lexicon is paired with the words that have been learned since it was built.
        self._lexicons = LRUCache[Language, tuple[UserLexicon, set[str]]](MAX_LEXICON_COUNT)
        self._misspelling_tests: dict[str, MisspellingTest] = {}  # by language code; never invalidated
        self._lock = threading.RLock()

    def refresh(self, connection: Connection) -> Snapshot:
        """Return the current snapshot, invalidating the cache first if the stored revision id has changed."""
        with self._lock:
            if (self.snapshot.revision_id,) != connection.execute("SELECT stamp FROM state").fetchone():
                self.snapshot = Snapshot.read(connection)
                self._lexicons.clear()
                self.revision += 1
            return self.snapshot

    def record_learning(self, old_snapshot: Snapshot, new_snapshot: Snapshot, words: set[str]) -> None:
        """Advance from `old_snapshot` to `new_snapshot` after a commit that only learned `words`.

        If the cache is no longer at `old_snapshot`, this does nothing, and `refresh` reloads it.
        """
        with self._lock:
            if self.snapshot is old_snapshot:
                for _, stale_words in self._lexicons.values():
                    stale_words.update(words)
                self.snapshot = new_snapshot
                self.revision += 1

    def get_lexicon(self, connection: Connection, language: Language) -> UserLexicon:
        """Return the current user lexicon for `language`, building or updating it if necessary."""
        with self._lock:
            snapshot = self.refresh(connection)
            lexicon, stale_words = self._lexicons.get(language, (None, set[str]()))
            if lexicon and lexicon.snapshot is snapshot:
                return lexicon
            test = self._misspelling_tests.setdefault(language.code, _build_misspelling_test(language))
            if lexicon:
                lexicon = lexicon.reload_words(connection, snapshot, stale_words, test)
            else:
                lexicon = UserLexicon.read(connection, language, snapshot, test)
            self._lexicons[language] = lexicon, set()
            return lexicon

    def get_fallback_lexicon(self, language: Language) -> UserLexicon:
        """Return a user lexicon for `language` without reading the database, for when that has failed.

        The last known blocklist and filter level still apply. The revision is incremented, so that no
        prediction made with this lexicon is reused.
        """
        with self._lock:
            self.revision += 1
            if language in self._lexicons:
                return self._lexicons[language][0]
            return UserLexicon(language, replace(self.snapshot, primer_candidates=()))


def _build_misspelling_test(language: Language) -> MisspellingTest:
    """Return a memoized `is_misspelling` for `language`, because each call takes about a millisecond.

    The results are keyed by hash, so that the cache does not retain a word that has been forgotten.
    """
    results: dict[int, bool] = {}

    def is_cached_misspelling(word: str, min_frequency: float) -> bool:
        if (key := hash((word, min_frequency))) not in results:
            results[key] = is_misspelling(language, word, min_frequency)
        return results[key]

    return is_cached_misspelling
