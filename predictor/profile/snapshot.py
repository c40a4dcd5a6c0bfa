"""An immutable in-memory copy of a profile's small tables: settings, word lists, totals and sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from sqlite3 import Connection
from typing import NamedTuple, Self, get_args

from predictor.errors import InputError
from predictor.language.profanity import FilterLevel
from predictor.text.normalization import WORD_PATTERN

# The valid values of each setting, as they are stored and as the command line accepts them.
SETTING_VALUES = {"filter": get_args(FilterLevel), "learning": ("on", "off")}


class ProfileSettings(NamedTuple):
    """A profile's settings. The field names are the keys of "settings" in `Profile.listing`."""

    filter: FilterLevel = "standard"
    learning: bool = True

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[str, str]]) -> Self:
        """Parse the (name, value) `rows` of the settings table. A missing or invalid value is the default."""
        values = dict(rows)
        filter_level: FilterLevel = next(
            (level for level in SETTING_VALUES["filter"] if level == values.get("filter")), "standard"
        )
        return cls(filter_level, values.get("learning") != "off")


def build_setting_rows(filter: object, learning: object) -> list[tuple[str, object]]:
    """Validate `filter` and `learning`, and return a (name, value) row for each that is not None."""
    if filter not in (None, *SETTING_VALUES["filter"]):
        raise InputError(f"filter must be one of {', '.join(SETTING_VALUES['filter'])}")
    if not isinstance(learning, bool | None):
        raise InputError("learning must be true or false")
    values = {"filter": filter, "learning": None if learning is None else "on" if learning else "off"}
    return [(name, value) for name, value in values.items() if value]


@dataclass(frozen=True)
class Snapshot:
    """The small tables of a profile at one revision. Each mapping is from normalized word to spelling."""

    # Learning can change these fields.
    revision_id: int | None = None  # None if the profile has not been read
    word_count: int = 0  # of all learned occurrences
    sentence_count: int = 0
    secret_countdown: int = 0  # the user's `SecretDetector` countdown after the last message
    primer_candidates: tuple[str, ...] = ()  # the sentences that the prompt may use, in order of priority
    # Learning never changes these.
    settings: ProfileSettings = field(default_factory=ProfileSettings)
    blocks: frozenset[tuple[str, str]] = frozenset()  # (word, language code or ANY_LANGUAGE)
    allowed_words: Mapping[str, str] = field(default_factory=dict)
    taught_words: Mapping[str, str] = field(default_factory=dict)  # the entries that are a single word
    has_taught_entries: bool = False  # of any length

    @property
    def blocked_words(self) -> frozenset[str]:
        """The words that are blocked in any language."""
        return frozenset(word for word, _ in self.blocks)

    @classmethod
    def read(cls, connection: Connection) -> Self:
        """Return the snapshot of the database's current revision."""
        entries = connection.execute("SELECT folded, text FROM taught").fetchall()
        return cls(
            settings=ProfileSettings.from_rows(connection.execute("SELECT name, value FROM settings")),
            blocks=frozenset(connection.execute("SELECT word, language FROM listed WHERE NOT allowed")),
            allowed_words=dict(connection.execute("SELECT word, spelling FROM listed WHERE allowed")),
            taught_words={word: text for word, text in entries if WORD_PATTERN.fullmatch(text)},
            has_taught_entries=bool(entries),
        ).reload_learned_fields(connection)

    def reload_learned_fields(self, connection: Connection) -> Self:
        """Return a copy of this snapshot with the current values of the fields that learning can change."""
        revision_id, word_count, sentence_count, countdown = connection.execute(
            "SELECT stamp, words, sentences, guard FROM state"
        ).fetchone()
        rows = connection.execute("SELECT sentence FROM sentences WHERE primes ORDER BY digest")
        return replace(
            self,
            revision_id=revision_id,
            word_count=word_count,
            sentence_count=sentence_count,
            secret_countdown=countdown,
            primer_candidates=tuple(sentence for (sentence,) in rows),
        )
