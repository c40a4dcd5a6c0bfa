"""`Predictor`, the public entry point: it validates arguments, holds the lock and caches results."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path

from cachetools import LRUCache

from predictor.engine.model import Model
from predictor.errors import InputError
from predictor.language.language import (
    BUILT_IN_LEXICON,
    DEFAULT_LANGUAGE,
    Language,
    LexiconSource,
    load_language,
)
from predictor.model.registry import DEFAULT_MODEL
from predictor.profile.profile import KEYSTROKE_TIMEOUT_SECONDS, Profile
from predictor.request import Request
from predictor.results import LearnResult, Prediction, Suggestion
from predictor.search.deadline import Deadline, LatencyEstimator, StopCallback
from predictor.search.searcher import Searcher
from predictor.spelling.key_events import KeyPositions, Tap
from predictor.text.parser import History

DEFAULT_DEADLINE_MS = 1600  # within the two-second timeout that keyboards give a backend
MAX_LOCK_WAIT_FRACTION = 0.25  # of a request's time, for a locked profile
MAX_CACHED_PREDICTIONS = 64  # so that a backspace needs no search

type _CacheKey = tuple[Request, int]  # with the profile's revision


class _PassAbortedError(Exception):
    """Unwinds from inside a forward pass, which is safe because only completed passes are cached."""


class Predictor:
    """Suggests words for one text that is being typed. Threads may share one; their calls are serialised.

    A result depends only on the arguments and the profile, never on earlier calls, unless it timed out.

    Args:
        model: A model's name, GGUF file, Hugging Face directory or repository id, or a loaded `Model`.
        threads: The thread count of a model that is not yet loaded. The default is the cores, at most 4.
        language: The code of the language of requests that name none.
        primer: Sample messages, one a line, or the `Path` of their file, to replace that language's.
        lexicon: Words or their file, to replace that language's. None allows any word that the model spells.
        profile: A profile's directory, or a `Profile` to share. None learns in memory only.

    Raises:
        InputError: An argument is invalid, or a file that it names cannot be read.
        ModelError: The model cannot be found, downloaded or read.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
        *,
        threads: int | None = None,
        language: str | Language = DEFAULT_LANGUAGE,
        primer: str | Path | None = None,
        lexicon: LexiconSource = BUILT_IN_LEXICON,
        profile: str | Path | Profile | None = None,
    ) -> None:
        if isinstance(model, Model) and threads not in (None, model.threads):
            raise InputError(
                f"threads={threads!r} conflicts with model.threads={model.threads}; pass it to Model.load"
            )
        language = language if isinstance(language, Language) else load_language(language)
        self.language = language.customize(primer, lexicon)
        self.profile = (
            profile
            if isinstance(profile, Profile)
            else Profile(profile, language=self.language, strict=False)
        )
        self.model = model if isinstance(model, Model) else Model.load(model, threads)
        self._searcher = Searcher(self.model, self.language, self.profile)
        self._predictions: LRUCache[_CacheKey, Prediction] = LRUCache(MAX_CACHED_PREDICTIONS)
        self._latency_estimator = LatencyEstimator()
        self._lock = threading.RLock()
        self._latest_request = Request()
        self._prefilled_key: _CacheKey | None = self._latest_request, self.profile.revision
        self._searcher.prefill(Request(), Deadline(self._latency_estimator))

    def predict(
        self,
        text: str,
        limit: int = 5,
        *,
        history: History = None,
        topic: str | None = None,
        taps: Iterable[Tap] | None = None,
        after: str | None = None,
        phrases: bool = False,
        exclude: Iterable[str] | None = None,
        corrections: bool = True,
        keys: KeyPositions | None = None,
        language: str | None = None,
        deadline_ms: float | None = DEFAULT_DEADLINE_MS,
        stop: StopCallback = None,
    ) -> Prediction:
        """Suggest the most probable complete words for the cursor at the end of `text`.

        Args:
            text: All the text before the cursor.
            limit: The maximum number of suggestions, from 1 to 32.
            history: The turns before the text, oldest first, each with a `speaker` ("me" for the user) and
                a `text`. Like `topic`, it is never learned or stored.
            topic: What the text is about: a title, a few words or a short passage.
            taps: The current word's key presses after `text`. Each is a string of equally likely letters, a
                mapping of letters to weights, or a point (x, y) in the coordinates of `keys`.
            after: The text after the cursor. The rest of the current word becomes the result's `suffix`, and
                the next word is not suggested.
            phrases: Allow suggestions of several words, and the user's stored messages.
            exclude: Words and phrases not to suggest, nor any phrase that starts with one.
            corrections: Also suggest words that match through a typo, a misspelling or an omitted space.
            keys: The centre of each letter's key, in key widths. The default is the language's layout.
            language: A language code, to override the predictor's.
            deadline_ms: Return the best result so far after this many milliseconds. None sets no deadline.
            stop: Called before each forward pass. Returning True ends the search as the deadline would.

        Returns:
            The suggestions, best first, with the text that a pick replaces.

        Raises:
            InputError: An argument has the wrong type or is out of range.
        """
        request = Request.from_arguments(
            text=text,
            limit=limit,
            history=history,
            topic=topic,
            taps=taps,
            after=after,
            phrases=phrases,
            exclude=exclude,
            corrections=corrections,
            keys=keys,
            language=language,
        )
        with self._start_request(request, deadline_ms, stop) as deadline:
            key = request, self.profile.revision  # read first, so that no result is cached under a newer one
            prediction = self._predictions.get(key) or self._searcher.predict(request, deadline)
            if not prediction.timed_out:
                self._predictions[key] = prediction
            return prediction

    def phrases(
        self,
        text: str,
        limit: int = 3,
        *,
        history: History = None,
        topic: str | None = None,
        taps: Iterable[Tap] | None = None,
        after: str | None = None,
        exclude: Iterable[str] | None = None,
        corrections: bool = True,
        keys: KeyPositions | None = None,
        language: str | None = None,
        deadline_ms: float | None = DEFAULT_DEADLINE_MS,
        stop: StopCallback = None,
    ) -> Prediction:
        """Suggest phrases of two to four words, and the user's stored messages.

        Args:
            text, limit, history, topic, after, exclude, language, deadline_ms, stop: As for `predict`.
            taps, corrections, keys: As for `predict`; they apply to the first word.

        Returns:
            The phrases, best first. The result is never `exact`.

        Raises:
            InputError: An argument has the wrong type or is out of range.
        """
        request = Request.from_arguments(
            text=text,
            limit=limit,
            history=history,
            topic=topic,
            taps=taps,
            after=after,
            exclude=exclude,
            corrections=corrections,
            keys=keys,
            language=language,
        )
        with self._start_request(request, deadline_ms, stop) as deadline:
            return self._searcher.predict(request, deadline, phrases_only=True)

    def letters(
        self,
        text: str,
        *,
        history: History = None,
        topic: str | None = None,
        language: str | None = None,
        deadline_ms: float | None = DEFAULT_DEADLINE_MS,
        stop: StopCallback = None,
    ) -> dict[str, float]:
        """Predict the next character after `text`.

        Args:
            text, history, topic, language, deadline_ms, stop: As for `predict`.

        Returns:
            The probability of each letter, the apostrophe and the space, which stands for any word boundary.
            They are in descending order, and sum to 1.

        Raises:
            InputError: An argument has the wrong type or is out of range.
        """
        request = Request.from_arguments(text=text, history=history, topic=topic, language=language)
        with self._start_request(request, deadline_ms, stop) as deadline:
            return self._searcher.predict_letters(request, deadline)

    def rank(
        self,
        text: str,
        candidates: Iterable[str],
        *,
        history: History = None,
        topic: str | None = None,
        language: str | None = None,
        deadline_ms: float | None = DEFAULT_DEADLINE_MS,
        stop: StopCallback = None,
    ) -> list[Suggestion]:
        """Order the caller's own `candidates` by probability, without filtering any.

        Args:
            candidates: Up to 64 texts of up to 128 characters, each scored in place of the current word.
            text, history, topic, language, deadline_ms, stop: As for `predict`.

        Returns:
            Every candidate as given, best first. Any that the deadline left unscored has probability 0.

        Raises:
            InputError: An argument has the wrong type or is out of range.
        """
        request = Request.from_arguments(
            text=text, history=history, topic=topic, candidates=candidates, language=language
        )
        with self._start_request(request, deadline_ms, stop) as deadline:
            return self._searcher.rank(request, deadline)

    def idle(self, *, stop: StopCallback = None) -> bool:
        """Run at most one forward pass of the prefill that the next keystroke will need.

        That is the unevaluated part of the latest request's prompt: a history that its deadline interrupted,
        or everything after the user's sentences once learning has changed them.

        Args:
            stop: Called after each layer of the model. Returning True aborts the pass, which a later call
                repeats.

        Returns:
            False if there was nothing left to do.
        """

        def abort_if_stopped() -> None:
            if stop and stop():
                raise _PassAbortedError

        with self._lock:
            if (key := (self._latest_request, self.profile.revision)) == self._prefilled_key:
                return False
            pass_count = self.passes
            deadline = Deadline(
                self._latency_estimator, stop=lambda: self.passes > pass_count, poll=abort_if_stopped
            )
            try:
                self._searcher.prefill(self._latest_request, deadline)
            except _PassAbortedError:
                return True
            if not deadline.is_expired:
                self._prefilled_key = key
            return deadline.is_expired or self.passes > pass_count

    def reset(self) -> None:
        """Discard all typed text from the caches. The KV cells of the primer are kept."""
        with self._lock:
            self._latest_request, self._prefilled_key = Request(), None
            self._predictions.clear()
            self._searcher.reset()

    def learn(
        self,
        text: str,
        *,
        history: History = None,
        message_id: str | None = None,
        language: str | None = None,
    ) -> LearnResult:
        """Add a finished message to the profile. Predicting never does.

        Args:
            text: The message.
            history: The turns before it, as for `predict`. They only decide whether it may hold a secret.
            message_id: Up to 256 characters that identify it. A repeat of a recent id changes nothing.
            language: As for `predict`.

        Returns:
            Whether the message was learned and, if not, why.

        Raises:
            InputError: An argument has the wrong type or is too large, or `language` is unknown.
            ProfileError: The profile cannot be written.
        """
        return self.profile.learn(
            text, history=history, message_id=message_id, language=language or self.language
        )

    def teach(self, text: str, shortcut: str | None = None) -> None:
        """Store a word, name or message in the profile exactly as written.

        Args:
            text: Up to 1,000 characters of any kind, digits included.
            shortcut: Letters and digits that, once typed, make `text` the first suggestion.

        Raises:
            InputError: `text` is empty or too long, or `shortcut` cannot be typed as one word.
            ProfileError: The profile cannot be written.
        """
        self.profile.teach(text, shortcut)

    def forget(self, word: str, *, language: str | None = None) -> bool:
        """Delete a word, taught entry or message from the profile, with the learned data that contains it.

        Args:
            word: The word, the entry or its shortcut, or the message.
            language: As for `predict`.

        Returns:
            Whether anything matched.

        Raises:
            InputError: `word` is empty or too long.
            ProfileError: The profile cannot be written.
        """
        return self.profile.forget(word, language=language or self.language)

    def block(self, word: str, *, language: str | None = None) -> None:
        """Add `word` to the blocklist, so that neither it nor its inflections are suggested.

        Args:
            word: One word.
            language: As for `predict`. Another language in which `word` is also a common word keeps it.

        Raises:
            InputError: `word` is not a single word.
            ProfileError: The profile cannot be written.
        """
        self.profile.block(word, language=language or self.language)

    def allow(self, word: str) -> None:
        """Add `word` to the allowlist, which overrides the lexicon and the profanity filter.

        Raises:
            InputError: `word` is not a single word.
            ProfileError: The profile cannot be written.
        """
        self.profile.allow(word)

    @property
    def passes(self) -> int:
        """The number of forward passes that this predictor has run."""
        return self._searcher.cache.context.passes

    @property
    def rows(self) -> int:
        """The total number of rows in this predictor's forward passes."""
        return self._searcher.cache.context.rows

    @contextmanager
    def _start_request(
        self, request: Request, deadline_ms: float | None, stop: StopCallback
    ) -> Iterator[Deadline]:
        """Hold the lock for `request`, and yield its deadline. Waiting for the lock counts against that."""
        if not (deadline_ms is None or (isinstance(deadline_ms, Real) and deadline_ms >= 0)):
            raise InputError("deadline_ms must be 0 or more, or None for no deadline")
        self._searcher.prepare_language(request.language)  # the first use takes longer than any deadline
        deadline = Deadline(self._latency_estimator, deadline_ms, stop)
        with self._lock:
            lock_timeout = deadline.remaining_seconds * MAX_LOCK_WAIT_FRACTION
            self.profile.refresh(min(KEYSTROKE_TIMEOUT_SECONDS, lock_timeout))
            self._latest_request, revision = request, self.profile.revision
            yield deadline
            self._prefilled_key = None if deadline.is_expired else (request, revision)
