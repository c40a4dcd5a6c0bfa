"""Matches the profile's stored keys against typed letters and taps, so that both take the same path."""

from collections.abc import Sequence
from itertools import takewhile

from predictor.spelling.error_model import build_exact_automaton
from predictor.spelling.key_events import KeyEvent, is_letter, is_unambiguous
from predictor.text.normalization import strip_diacritics

MIN_TAP_LETTER_WEIGHT = 0.02  # a point is not looked up under a letter that is less likely than this
AMBIGUOUS_TAP_EVIDENCE = 0.5  # towards a minimum prefix, in letters

KEY_CONDITION = "key >= :key AND key < :end AND key GLOB :glob"  # takes `KeyFilter.sql_parameters`


class KeyFilter:
    """Selects the match keys that start with the typed `prefix` and continue as `taps` allow."""

    def __init__(self, prefix: str, taps: Sequence[KeyEvent]) -> None:
        self.prefix, self.end = prefix, prefix + "\U0010ffff"  # the bounds of the keys with `prefix`
        self._taps = [_strip_tap(tap) for tap in taps if is_letter(tap)]
        self._automaton = build_exact_automaton(self._taps) if self._taps else None
        self.tap_count = len(self._taps)
        self.letter_count = len(prefix) + self.tap_count

    @property
    def is_ambiguous(self) -> bool:
        return not all(map(is_unambiguous, self._taps))

    @property
    def tap_evidence(self) -> float:
        """How many typed letters the taps count as, for text that needs a minimum prefix."""
        return sum(1 if is_unambiguous(tap) else AMBIGUOUS_TAP_EVIDENCE for tap in self._taps)

    @property
    def sql_parameters(self) -> dict[str, str]:
        """The parameters of KEY_CONDITION. It selects a superset of the likely keys, before any LIMIT."""
        tap_letters = ([key for key in tap if tap[key] >= MIN_TAP_LETTER_WEIGHT] for tap in self._taps)
        # A letter such as "ß" has a key of two characters, which a character class cannot match.
        classes = takewhile(lambda letters: all(len(letter) == 1 for letter in letters), tap_letters)
        glob = "?" * len(self.prefix) + "".join(f"[{''.join(letters)}]" for letters in classes)
        return {"key": self.prefix, "end": self.end, "glob": glob + "*"}

    def compute_weight(self, key: str) -> float:
        """Return the likelihood of the taps given `key`, which must start with `prefix`."""
        return self._automaton.compute_weight(key[len(self.prefix) :].encode()) if self._automaton else 1


def _strip_tap(tap: KeyEvent) -> KeyEvent:
    """Return `tap` with match keys for its letters. Letters that then coincide keep the greatest weight."""
    return {strip_diacritics(letter): tap[letter] for letter in sorted(tap, key=tap.__getitem__)}
