"""`Profile`, the public interface to one user's learned counts, taught entries, word lists and settings."""

import copy
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

from predictor.errors import InputError
from predictor.language.language import DEFAULT_LANGUAGE, Language, load_language
from predictor.language.profanity import FilterLevel
from predictor.profile.cache import ProfileCache
from predictor.profile.database import DATABASE_FILE_NAME, LOCK_TIMEOUT_SECONDS, Database, StorageError
from predictor.profile.export import build_export, build_listing, merge_export, validate_export
from predictor.profile.forgetting import find_containing_texts, forget_text
from predictor.profile.learning import learn_messages, recompute_totals
from predictor.profile.message_counts import record_message_id, select_new_messages
from predictor.profile.migration import upgrade_export
from predictor.profile.personalization import Personalization
from predictor.profile.redaction import SecretDetector, redact_document, redact_message
from predictor.profile.schema import ANY_LANGUAGE, CONTENT_TABLES
from predictor.profile.snapshot import Snapshot, build_setting_rows
from predictor.profile.teaching import (
    MAX_ENTRY_CHARACTERS,
    TaughtEntry,
    normalize_entry,
    teach_entries,
    validate_entries,
)
from predictor.results import LearnResult
from predictor.spelling.key_events import KeyEvent
from predictor.text.normalization import WORD_PATTERN, normalize_whitespace, normalize_word
from predictor.text.parser import (
    MAX_WORD_LETTERS,
    USER_SPEAKER,
    History,
    Message,
    ParsedInput,
    Turn,
    get_unabridged_history,
    parse_history,
)
from predictor.text_files import MAX_FILE_BYTES
from predictor.validation import validate_string

KEYSTROKE_TIMEOUT_SECONDS = 0.1  # a keystroke waits this long for a commit, then proceeds without the counts
MAX_ID_CHARACTERS = 256


class Profile:
    """One user's learned text, taught entries, blocklist, allowlist and settings.

    Threads and processes may share a profile. A change is on disk when its method returns, and no file is
    created before the first change. Every method that lists or changes the profile raises `ProfileError` if
    the database cannot be read or written. A `language` of None means the profile's default language.

    Args:
        folder: The directory of the database. None keeps the profile in memory.
        language: The default language, or its code. The stored format does not depend on it.
        strict: If False, an unreadable profile raises no error here. Predictions then proceed without it,
            and `trouble` gives the reason.

    Raises:
        ProfileError: `strict` is True and the profile cannot be read.
    """

    def __init__(
        self,
        folder: Path | str | None = None,
        *,
        language: str | Language = DEFAULT_LANGUAGE,
        strict: bool = True,
    ) -> None:
        path = None if folder is None else Path(folder).expanduser().absolute() / DATABASE_FILE_NAME
        self._database = Database(path)
        self._default_language = language
        self._cache = ProfileCache()
        # The errors of the last read and write. They are copies, because a traceback retains typed text.
        self._read_error: StorageError | None = None
        self._write_error: StorageError | None = None
        self._logged_messages: set[str] = set()
        if strict:
            self._read_snapshot()
        else:
            self.refresh()

    def learn(
        self,
        text: str,
        *,
        history: History = None,
        message_id: str | None = None,
        language: str | Language | None = None,
    ) -> LearnResult:
        """Learn one finished message. Each call counts as another occurrence, unless `message_id` repeats.

        Args:
            text: The message. Anything in it that looks private is not learned.
            history: The turns before the message, as for `Predictor.predict`. They only decide whether the
                message may hold a secret, and are never stored.
            message_id: Up to 256 characters that identify the message, so that a retry is not counted again.
            language: The language of `text`.

        Returns:
            Whether the message was learned and, if not, why.

        Raises:
            InputError: An argument has the wrong type, or is too large.
        """
        language, text = self._resolve_language(language), _validate_text(text)
        turns = () if history is None else get_unabridged_history(parse_history(history))
        if (
            message_id is not None
            and not 0 < len(validate_string("message_id", message_id)) <= MAX_ID_CHARACTERS
        ):
            raise InputError(f"message_id must have from 1 to {MAX_ID_CHARACTERS} characters")
        snapshot = self._read_snapshot()
        if not snapshot.settings.learning:
            return LearnResult(False, "learning_off")
        if not (snapshot.secret_countdown or WORD_PATTERN.search(text)):
            return LearnResult(False, "no_words")
        with self._write_transaction() as connection:
            snapshot = self._cache.refresh(connection)
            if not snapshot.settings.learning:
                return LearnResult(False, "learning_off")
            if message_id and not record_message_id(connection, message_id):
                return LearnResult(False, "duplicate")
            detector = SecretDetector(language.dictionary, snapshot.taught_words)
            for turn in turns:
                detector.is_secret(turn)
            detector.countdowns[USER_SPEAKER] = max(
                detector.countdowns[USER_SPEAKER], snapshot.secret_countdown
            )
            is_secret = detector.is_secret(Turn(USER_SPEAKER, text))
            message = None if is_secret else redact_message(text, language.orthography)
            learned_words = learn_messages(connection, [message], language) if message else set()
            connection.execute(
                "UPDATE state SET guard = ?, stamp = random()", [detector.countdowns[USER_SPEAKER]]
            )
            new_snapshot = snapshot.reload_learned_fields(connection)
        self._cache.record_learning(snapshot, new_snapshot, learned_words)
        return LearnResult(True) if message else LearnResult(False, "secret" if is_secret else "no_words")

    def import_text(
        self,
        text: str,
        *,
        speaker: str | None = None,
        column: str | None = None,
        language: str | Language | None = None,
    ) -> None:
        """Learn a document, unless learning is off or is turned off before this call finishes.

        Each message's count is raised to its count in the document, so overlapping imports do not add up.

        Args:
            text: One message a line, or a chat, mail, a table or a word list.
            speaker: The person whose messages to learn, if `text` has several speakers.
            column: The name or number of the column to learn, if `text` is a table.
            language: The language of `text`.

        Raises:
            InputError: `text` is over 64 MiB, has an unsupported format, or needs `speaker` or `column`.
        """
        from predictor.importers import documents

        document = documents.parse_document(_validate_text(text), speaker, column)
        (messages,) = documents.select_messages([document], speaker)
        self.import_messages(messages, language=language)

    def import_messages(self, messages: Iterable[Message], *, language: str | Language | None = None) -> None:
        """Learn the `messages` of one parsed document, as `import_text` does."""
        language, snapshot = self._resolve_language(language), self._read_snapshot()
        if not snapshot.settings.learning:
            return
        detector = SecretDetector(language.dictionary, snapshot.taught_words)
        if redacted_messages := list(redact_document(messages, detector, language.orthography)):
            with self._write_and_reload() as connection:
                if self._cache.refresh(connection).settings.learning:
                    learn_messages(connection, select_new_messages(connection, redacted_messages), language)
                    if self._database.is_cancellation_requested():  # learning is being turned off
                        connection.execute("ROLLBACK")

    def teach(self, text: str, shortcut: str | None = None) -> None:
        """Store a word, name or message exactly as written, even while learning is off.

        Args:
            text: Up to 1,000 characters, which may include digits and symbols.
            shortcut: Letters and digits that, once typed, make `text` the first suggestion.

        Raises:
            InputError: `text` is empty or too long, or `shortcut` is invalid.
        """
        self.teach_all([(text, shortcut)])

    def teach_all(self, entries: Iterable[TaughtEntry]) -> None:
        """Teach several entries in one transaction.

        Args:
            entries: Each is a text or a (text, shortcut) tuple, as for `teach`.

        Raises:
            InputError: An entry is invalid. None is stored in that case.
        """
        if rows := validate_entries(entries, self._resolve_language(None).orthography):
            with self._write_and_reload() as connection:
                teach_entries(connection, rows)

    def forget(self, word: str, *, language: str | Language | None = None) -> bool:
        """Erase a word, entry or message from the database file, with the learned data that contains it.

        Other taught entries that contain it are kept, and `find_entries` lists them.

        Args:
            word: A word (with its possessive), a full name, a taught entry or its shortcut, or a message.
            language: The language of `word`.

        Returns:
            False if nothing matched.

        Raises:
            InputError: `word` is not a string of 1 to 1,000 characters.
        """
        try:
            text = normalize_whitespace(normalize_entry(word))
        except InputError:
            raise InputError(
                f"give one word, entry or message to forget, of 1 to {MAX_ENTRY_CHARACTERS:,} characters"
            ) from None
        language = self._resolve_language(language)
        with self._write_and_reload(erase=True) as connection:
            initial_change_count = connection.total_changes
            forget_text(connection, text, language)
            has_matched = connection.total_changes > initial_change_count
            recompute_totals(connection)
        return has_matched

    def find_entries(self, text: str, *, language: str | Language | None = None) -> list[str]:
        """Return the taught entries that contain `text` as whole words, such as those that `forget` kept."""
        text, language = normalize_whitespace(normalize_entry(text)), self._resolve_language(language)
        with self._database.read_transaction() as connection:
            return find_containing_texts(connection, "taught", text, language)

    def block(self, word: str, *, language: str | Language | None = None) -> None:
        """Add `word` to the blocklist, so that neither it nor its regular inflections are suggested.

        Args:
            word: One word.
            language: The language of `word`. If `word` is a common word both there and in another language,
                as "die" is in English and German, the other language keeps it.

        Raises:
            InputError: `word` is not a single word.
        """
        spelling, language = _validate_word(word), self._resolve_language(language)
        code = language.code if language.is_common_word(normalize_word(spelling)) else ANY_LANGUAGE
        self._add_to_word_list(spelling, code, is_allowed=False)

    def allow(self, word: str) -> None:
        """Add `word` to the allowlist, so that it can be suggested even if filtered or out of vocabulary.

        Raises:
            InputError: `word` is not a single word.
        """
        self._add_to_word_list(_validate_word(word), ANY_LANGUAGE, is_allowed=True)

    def unlist(self, word: str) -> None:
        """Remove `word` from the blocklist or the allowlist.

        Raises:
            InputError: `word` is not a single word.
        """
        normalized_word = normalize_word(_validate_word(word))
        with self._write_and_reload(erase=True) as connection:
            connection.execute("DELETE FROM listed WHERE word = ?", [normalized_word])

    def set(self, *, filter: FilterLevel | None = None, learning: bool | None = None) -> None:
        """Change each setting whose argument is not None.

        Args:
            filter: The profanity filter's level: "standard", "child" or "off".
            learning: False stops learning through every interface. Teaching and restoring still work.

        Raises:
            InputError: A value is invalid.
        """
        if rows := build_setting_rows(filter, learning):
            cancellation = self._database.request_cancellation() if learning is False else nullcontext()
            with cancellation, self._write_and_reload() as connection:
                connection.executemany("REPLACE INTO settings VALUES (?, ?)", rows)

    def clear(self) -> None:
        """Erase everything except the settings from the database file."""
        with self._write_and_reload(erase=True) as connection:
            for table in CONTENT_TABLES:
                connection.execute(f"DELETE FROM {table}")
            recompute_totals(connection)

    def listing(self, *, language: str | Language | None = None) -> dict[str, Any]:
        """Return the readable contents of the profile, for its owner to review.

        Args:
            language: The language whose lexicon and filter classify the words.

        Returns:
            A dictionary with "words" and "messages" (text -> count, most frequent first), "withheld" (word ->
            why it is not suggested), "taught", "blocked", "allowed", "sentences" and "settings".
        """
        language = self._resolve_language(language)
        with self._database.read_transaction() as connection:
            return build_listing(connection, self._cache.get_lexicon(connection, language))

    def export(self) -> dict[str, Any]:
        """Return the whole profile as a JSON-serializable dictionary that `restore` accepts."""
        with self._database.read_transaction() as connection:
            return build_export(connection)

    def restore(self, data: object) -> None:
        """Merge an export. Each count becomes the larger of the two; existing lists and settings are kept.

        Args:
            data: The result of `export`, or a server's response to its `export` method.

        Raises:
            InputError: `data` is not a valid export. Nothing is changed in that case.
        """
        export = upgrade_export(validate_export(data))
        with self._write_and_reload() as connection:
            merge_export(connection, export)

    def close(self) -> None:
        """Close the database. Listing or changing the profile then raises `ProfileError`."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def revision(self) -> int:
        """A counter that increases whenever the data that a search reads from this profile changes."""
        return self._cache.revision

    @property
    def learned_word_count(self) -> int:
        """The total number of learned word occurrences, as of the last change or `refresh`."""
        return self._cache.snapshot.word_count

    @property
    def blocked(self) -> frozenset[str]:
        """The normalized words on the blocklist."""
        return self._cache.snapshot.blocked_words

    @property
    def allowed(self) -> frozenset[str]:
        """The normalized words on the allowlist."""
        return frozenset(self._cache.snapshot.allowed_words)

    @property
    def learning(self) -> bool:
        """True if learning is on."""
        return self._cache.snapshot.settings.learning

    @property
    def trouble(self) -> str | None:
        """The reason why the profile cannot be read or written now, or None. It never contains a path."""
        self.refresh()
        error = self._get_current_error()
        return error.description if error else None

    def refresh(self, timeout_seconds: float = KEYSTROKE_TIMEOUT_SECONDS) -> None:
        """Load any changes made by other processes, waiting up to `timeout_seconds` for a commit to finish.

        Each distinct error is logged once, and never raised.
        """
        try:
            with self._database.read_transaction(timeout_seconds) as connection:
                self._cache.refresh(connection)
            self._read_error = None
        except StorageError as error:
            if not error.is_transient:
                self._read_error, self._write_error = copy.copy(error), None
        if (current_error := self._get_current_error()) and str(current_error) not in self._logged_messages:
            self._logged_messages.add(message := str(current_error))
            logging.getLogger("predictor").warning("predictor: %s. Suggestions still work.", message)

    def get_personalization(
        self, language: Language, parsed: ParsedInput, taps: Sequence[KeyEvent] = ()
    ) -> Personalization:
        """Return the profile's data for one search at `parsed`, followed by `taps`.

        It never waits for a lock, as `refresh` just did. If reading fails, only cached data is used.
        """
        try:
            with self._database.read_transaction(timeout_seconds=0) as connection:
                lexicon = self._cache.get_lexicon(connection, language)
                return Personalization.from_profile(parsed, taps, lexicon, connection)
        except StorageError:
            self.refresh(timeout_seconds=0)
            return Personalization.from_profile(
                parsed, taps, self._cache.get_fallback_lexicon(language), None
            )

    def _get_current_error(self) -> StorageError | None:
        """Return the last read error, or else a permission error, or else the last write error, or None."""
        try:
            self._database.check_writable()
        except StorageError as error:
            return self._read_error or copy.copy(error)
        return self._read_error or self._write_error

    def _resolve_language(self, language: str | Language | None) -> Language:
        """Return the `Language` that `language` specifies, or the default one if it is None."""
        default = self._default_language
        language = default if language is None else language
        if isinstance(default, Language) and language == default.code:
            return default  # it may have a custom lexicon, which loading by code would lose
        return language if isinstance(language, Language) else load_language(language)

    def _read_snapshot(self) -> Snapshot:
        with self._database.read_transaction() as connection:
            return self._cache.refresh(connection)

    def _add_to_word_list(self, spelling: str, language_code: str, *, is_allowed: bool) -> None:
        """Add `spelling` to the allowlist or the blocklist, and remove it from the other."""
        word = normalize_word(spelling)
        with self._write_and_reload() as connection:
            connection.execute("DELETE FROM listed WHERE word = ? AND allowed != ?", (word, is_allowed))
            connection.execute(
                "REPLACE INTO listed VALUES (?, ?, ?, ?)", (word, language_code, spelling, is_allowed)
            )

    @contextmanager
    def _write_transaction(self, *, erase: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction, and record its outcome for `trouble`."""
        try:
            with self._database.write_transaction(erase=erase) as connection:
                yield connection
        except StorageError as error:
            self._write_error = None if error.is_transient or self._read_error else copy.copy(error)
            raise
        self._write_error = None

    @contextmanager
    def _write_and_reload(self, *, erase: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction that sets a new revision id, then reload the cache."""
        with self._write_transaction(erase=erase) as connection:
            yield connection
            connection.execute("UPDATE state SET stamp = random()")
        self.refresh(LOCK_TIMEOUT_SECONDS)  # it raises no error, since the change has been committed


def _validate_text(text: str) -> str:
    """Return `text`, or raise `InputError` if it is not a string or is too large to learn."""
    if len(validate_string("the text to learn", text)) > MAX_FILE_BYTES:
        raise InputError(f"the text to learn is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    return text


def _validate_word(word: str) -> str:
    """Return `word` with its whitespace normalized, or raise `InputError` if it is not a single word."""
    is_short_string = isinstance(word, str) and len(word) <= 4 * MAX_WORD_LETTERS
    spelling = normalize_whitespace(word).strip() if is_short_string else ""
    if len(spelling) > MAX_WORD_LETTERS or not WORD_PATTERN.fullmatch(spelling):
        raise InputError(
            f"give one word: up to {MAX_WORD_LETTERS} letters, with no spaces, hyphens or digits"
        )
    return spelling
