"""The `Language` class, and the loading of a language from its data directory."""

import os
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import numpy as np

from predictor.cache import load_or_build_arrays
from predictor.errors import InputError, PredictorError
from predictor.language.lexicon import LEXICON_FORMAT_VERSION, Lexicon, build_lexicon_arrays, read_lexicon
from predictor.language.profanity import FilterLevel, Inflections, ProfanityFilter
from predictor.text.normalization import normalize_whitespace
from predictor.text.orthography import Orthography
from predictor.text_files import read_text
from predictor.validation import validate_string

DATA_DIRECTORY = Path(__file__).with_name("data")
DEFAULT_LANGUAGE = "en"
BUILT_IN_LEXICON = "built-in"  # the value of `lexicon` that selects the language's dictionary
# Above this relative frequency, the model predicts a word well enough in any language.
COMMON_WORD_FREQUENCY = 5e-4

type LexiconSource = str | os.PathLike[str] | Iterable[str] | None


@dataclass(frozen=True)
class ScoringConfig:
    """The `[scoring]` table of a language.toml, which compensates for a model that knows the language poorly.

    The defaults suit English, on which the default model was trained.

    Attributes:
        frequency: The coefficient of a word's relative frequency in the bias added to its probability.
        rarity: The exponent in `compute_rarity_weight`, whose result multiplies the biased probability.
        corrections: The weight of every correction. A model that underestimates rare words would otherwise
            replace them with common ones too readily.
        rows: The search's budget of model rows per suggestion slot. Where the model is uncertain, an exact
            ranking is not worth many rows.
        lower_case: The probability ratio by which a capitalized spelling must beat the lower-case one.
        names: Whether the model's capitalized tokens that are not in the dictionary are suggested as names.
            Outside English they are mostly foreign words.
    """

    frequency: float = 0
    rarity: float = 0
    corrections: float = 1
    rows: int = 32
    lower_case: float = 3
    names: bool = True

    def compute_rarity_weight[T: (float, np.ndarray)](self, relative_frequency: T) -> T:
        """Return min(1, `relative_frequency` / COMMON_WORD_FREQUENCY) ** rarity, elementwise for an array."""
        weight: T = np.minimum(1, relative_frequency / COMMON_WORD_FREQUENCY) ** self.rarity
        return weight


@dataclass(frozen=True, eq=False)
class Language:
    """One language's data. It is immutable, so any number of predictors and threads can share an instance."""

    code: str
    cache_key: str  # changes whenever `dictionary` may have changed
    dictionary: Lexicon  # the built-in words, with their frequencies
    lexicon: Lexicon | None  # the words to suggest: `dictionary`, the user's list, or None for any word
    alphabet: str
    choice_conjunctions: tuple[str, ...]  # words such as "or", which separate the choices in a question
    keyboard_rows: tuple[tuple[str, float], ...]  # each row's letters, and its indent in key widths
    phonetic_rules: str  # the contents of sounds.txt
    hyphenated_words: Lexicon  # words such as "T-shirt", whose parts are not all in `dictionary`
    orthography: Orthography
    inflections: Inflections
    linking_morphemes: tuple[str, ...]  # strings that can join the two words of a compound
    scoring: ScoringConfig
    profanity_filter: ProfanityFilter
    calendar_words: tuple[str, ...]  # normalized days and months, whose misspellings are not learned as names
    has_capitalized_nouns: bool
    conversation_heading: str  # precedes the history in the prompt
    topic_heading: str  # precedes the topic in the prompt
    keywords_heading: str  # precedes the user's keywords in the prompt
    primer: str  # sample messages, one per line, with normalized whitespace
    has_custom_primer: bool = False

    def customize(self, primer: str | Path | None = None, lexicon: LexiconSource = BUILT_IN_LEXICON) -> Self:
        """Return this language with the `primer` and `lexicon` arguments of `Predictor` applied to a copy."""
        language = self
        if isinstance(primer, str) and os.path.isfile(primer):  # noqa: PTH113 (Path raises on long text)
            raise InputError("primer is a file's name; pass a Path to read the file")
        if primer is not None:
            text = read_text(primer) if isinstance(primer, Path) else validate_string("primer", primer)
            language = replace(language, primer=normalize_whitespace(text).strip(), has_custom_primer=True)
        if not (isinstance(lexicon, str) and lexicon == BUILT_IN_LEXICON):
            # A reduced row budget relies on word frequencies, which a custom lexicon does not have.
            scoring = replace(self.scoring, rows=ScoringConfig.rows)
            language = replace(
                language, lexicon=_load_custom_lexicon(lexicon, self.orthography), scoring=scoring
            )
        return language

    def is_common_word(self, word: str) -> bool:
        """Return whether the dictionary has the normalized `word` as anything but a proper name."""
        spelling = self.dictionary.get_spelling(word)
        return spelling is not None and (
            spelling.islower()
            or self.has_capitalized_nouns
            or word in self.calendar_words
            or word in self.orthography.capitalized_words
        )

    def get_rarity_weight(self, word: str) -> float:
        """Return the factor, at most 1, that reduces the score of the normalized `word` for its rarity.

        The factor is 1 if `word` is not in the dictionary, or if a custom lexicon is in use.
        """
        if self.rarity_weights is None or self.lexicon is not self.dictionary:
            return 1
        indices = self.dictionary.find_indices(word)
        return float(max((self.rarity_weights[index] for index in indices), default=1))

    @cached_property
    def rarity_weights(self) -> np.ndarray | None:
        """The rarity weight of each dictionary word, by index, or None if every weight is 1."""
        if not self.scoring.rarity:
            return None
        return self.scoring.compute_rarity_weight(self.dictionary.get_frequencies()).astype(np.float32)


def list_language_codes() -> list[str]:
    """Return the sorted codes of all languages that have a data directory."""
    return sorted(path.parent.name for path in DATA_DIRECTORY.glob("*/language.toml"))


def list_installed_languages() -> list[str]:
    """Return the sorted codes of the languages whose dictionaries' source packages are installed."""
    installed_codes = []
    for code in list_language_codes():
        directory = DATA_DIRECTORY / code
        with suppress(PredictorError):
            _import_dictionary_builder(directory).compute_cache_key(directory)
            installed_codes.append(code)
    return installed_codes


def load_language_tables(name: str) -> list[dict[str, Any]]:
    """Return the parsed file `<name>.toml` of every language that has one, in order of language code."""
    return [_read_toml(path) for path in sorted(DATA_DIRECTORY.glob(f"*/{name}.toml"))]


@cache
def load_all_filters() -> list[ProfanityFilter]:
    """Return the profanity filter of every language, without loading any dictionary."""
    return [
        ProfanityFilter(
            _read_toml(DATA_DIRECTORY / code / "filter.toml"),
            Inflections(**_read_toml(DATA_DIRECTORY / code / "inflections.toml")),
        )
        for code in list_language_codes()
    ]


@cache
def load_listed_words(level: FilterLevel | None = None) -> Lexicon:
    """Return the words that any language's filter blocks at `level`, or with None, all that it lists."""
    filters = load_all_filters()
    word_sets = (each.blocked_words_by_level[level] if level else each.listed_words for each in filters)
    return Lexicon.from_words(frozenset[str]().union(*word_sets))


def load_language(code: str = DEFAULT_LANGUAGE) -> Language:
    """Return the shared `Language` for `code`, building and caching its dictionary on first use.

    Raises:
        InputError: `code` is not one of `list_language_codes()`.
        PredictorError: A package that the dictionary is built from is not installed.
    """
    return _load_cached_language(validate_string("language", code))


@cache
def _load_cached_language(code: str) -> Language:
    if code not in list_language_codes():
        raise InputError(f"language must be one of {', '.join(list_language_codes())}")
    directory = DATA_DIRECTORY / code
    config = _read_toml(directory / "language.toml")
    builder = _import_dictionary_builder(directory)
    cache_key = f"{LEXICON_FORMAT_VERSION} {builder.compute_cache_key(directory)}"
    dictionary = Lexicon(
        load_or_build_arrays(
            f"dictionary-{code}", cache_key, lambda: build_lexicon_arrays(builder.build_dictionary(directory))
        )
    )
    inflections = Inflections(**_read_toml(directory / "inflections.toml"))
    rules_path = directory / "sounds.txt"
    return Language(
        code=code,
        cache_key=cache_key,
        dictionary=dictionary,
        lexicon=dictionary,
        alphabet=config["alphabet"],
        choice_conjunctions=tuple(config["alternatives"].split()),
        keyboard_rows=tuple(map(tuple, config["layout"])),
        phonetic_rules=rules_path.read_text(encoding="utf-8") if rules_path.exists() else "",
        hyphenated_words=Lexicon.from_words(config.get("hyphenated", "").split()),
        orthography=Orthography(dictionary.get_spelling, **config["orthography"]),
        inflections=inflections,
        linking_morphemes=tuple(config.get("links", ())),
        scoring=ScoringConfig(**config.get("scoring", {})),
        profanity_filter=ProfanityFilter(_read_toml(directory / "filter.toml"), inflections),
        calendar_words=tuple(config.get("calendar", "").split()),
        has_capitalized_nouns=config.get("corpora", {}).get("capital_nouns", False),
        conversation_heading=config["headings"]["conversation"],
        keywords_heading=config["headings"]["keywords"],
        topic_heading=config["headings"]["topic"],
        primer=(directory / "primer.txt").read_text(encoding="utf-8").strip(),
    )


def _import_dictionary_builder(directory: Path) -> ModuleType:
    """Import and return the module that the `dictionary` key of `directory`'s language.toml names.

    The module must define `build_dictionary(directory)` and `compute_cache_key(directory)`.
    """
    return import_module(_read_toml(directory / "language.toml")["dictionary"])


def _load_custom_lexicon(source: LexiconSource, orthography: Orthography) -> Lexicon | None:
    """Return the lexicon read from `source`, or None (no restriction) if `source` is None or "none"."""
    if source is None or source == "none":
        return None
    return read_lexicon(source, orthography)


def _read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))
