"""The values that `Predictor`'s methods return."""

from dataclasses import dataclass
from typing import Literal

from predictor.text.normalization import append_space


@dataclass(frozen=True, slots=True)
class Suggestion:
    """One word or phrase for a slot.

    Attributes:
        text: The suggestion, cased and ready to insert.
        probability: Its fraction of the total score of everything that matches the input.
        corrected: It matches only if the input has a typo or a misspelling.
    """

    text: str
    probability: float
    corrected: bool = False


@dataclass(frozen=True, slots=True)
class Prediction:
    """The suggestions for one cursor, and the text that picking one replaces.

    Attributes:
        suggestions: Best first.
        prefix: The end of the text before the cursor, which a pick replaces.
        space_before: A pick must be preceded by a space, as directly after "fun."
        exact: The search proved that these are the best candidates, in order.
        timed_out: The deadline stopped the search early.
        suffix: The start of the text after the cursor, which a pick also replaces.
    """

    suggestions: tuple[Suggestion, ...]
    prefix: str
    space_before: bool
    exact: bool
    timed_out: bool
    suffix: str = ""

    @property
    def words(self) -> list[str]:
        """The text of each suggestion, best first."""
        return [suggestion.text for suggestion in self.suggestions]

    def insert(self, text: str, pick: str) -> str:
        """Apply a pick to the text before the cursor.

        Args:
            text: The text that this prediction was requested for.
            pick: One of `words`.

        Returns:
            `text` with `prefix` replaced by `pick`, and a trailing space unless `pick` is an elision.
        """
        return insert_pick(text, pick, self.prefix, self.space_before)


@dataclass(frozen=True, slots=True)
class LearnResult:
    """The outcome of `learn`.

    Attributes:
        learned: The message was added to the profile, apart from any numbers and addresses in it.
        reason: Why it was not, or None. "secret": it has or follows a word such as "password". "no_words":
            nothing remains once numbers and addresses are removed. "duplicate": its `message_id` is a recent
            one. "learning_off": the profile's setting.
    """

    learned: bool
    reason: Literal["secret", "no_words", "duplicate", "learning_off"] | None = None


def insert_pick(text: str, pick: str, prefix: str, space_before: bool) -> str:
    """Return `text` with its trailing `prefix` replaced by `pick` and the spaces around it."""
    return f"{text.removesuffix(prefix)}{' ' * space_before}{append_space(pick)}"
