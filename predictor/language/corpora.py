"""The builder of every dictionary but the English one. It cross-checks three packages.

- wordfreq supplies the words in use and their frequencies in writing. It folds case, and includes
  misspellings and English words.
- simplemma's inflection tables show which of these are words, and how they are spelled.
- pyspellchecker counts lower-case occurrences in film subtitles, which shows which words are used in speech
  and which are always capitalized.
"""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from predictor.cache import fingerprint_files
from predictor.errors import PredictorError
from predictor.language import english
from predictor.text.normalization import decompose_word, normalize_word, strip_diacritics
from predictor.text.orthography import Orthography

REQUIRED_PACKAGES = ("wordfreq", "simplemma")  # installed by the "languages" extra

# Relative frequencies in running text.
MIN_WORD_FREQUENCY = 2e-8  # rarer words add almost no coverage, and each slows the search for corrections
MIN_NAME_FREQUENCY = 1e-6  # a rarer name displaces a useful suggestion more often than it is intended
DEFAULT_EVERYDAY_FREQUENCY = 1e-5  # for a word of everyday.txt that wordfreq does not list

MIN_WORD_LETTERS = 3  # shorter entries are mostly initials and units; everyday.txt lists the real words
MIN_LOWERCASE_RATIO = 0.15  # a word that is in lower case less often than this is assumed to need a capital
MIN_LIGATURE_RATIO = 0.1  # "œ" beats "oe" at this frequency ratio, because few keyboards can type it

# Ratios of a word's frequency in English to its frequency in the language.
SUSPECT_ENGLISH_RATIO = 8  # from this ratio, an entry in the inflection tables is not sufficient evidence
CERTAIN_ENGLISH_RATIO = 50  # from this ratio, quotations from English explain all of the word's occurrences


def build_dictionary(directory: Path) -> dict[str, float]:
    """Return {spelling: relative frequency} for the language whose data files are in `directory`.

    An entry of everyday.txt overrides the packages' spelling of that word, and "-word" removes the word.
    """
    config = tomllib.loads((directory / "language.toml").read_text(encoding="utf-8"))
    orthography = Orthography(lambda word: None, **config["orthography"])
    statistics = CorpusStatistics(directory.name, orthography, **config.get("corpora", {}))
    overrides = [*english.read_everyday_words(directory), *orthography.elisions]
    overridden_words = {normalize_word(entry.removeprefix("-")) for entry in overrides}
    spellings = [
        spelling
        for spelling in statistics.iter_spellings()
        if normalize_word(spelling) not in overridden_words
    ]
    spellings += [entry for entry in overrides if not entry.startswith("-")]
    return {
        spelling: statistics.estimate_frequency(spelling) or DEFAULT_EVERYDAY_FREQUENCY
        for spelling in spellings
    }


def compute_cache_key(directory: Path) -> str:
    """Return a string that changes whenever `build_dictionary(directory)` may.

    Raises:
        PredictorError: One of `REQUIRED_PACKAGES` is not installed.
    """
    if not all(map(find_spec, REQUIRED_PACKAGES)):
        raise PredictorError(
            f"the language {directory.name} needs its dictionary; in predictor's directory, run: "
            'pip install ".[languages]"'
        )
    package_paths = (english.find_package_directory(name) / "__init__.py" for name in REQUIRED_PACKAGES)
    fingerprint = fingerprint_files(*package_paths, directory / "language.toml", Path(__file__))
    return f"{fingerprint} {english.compute_cache_key(directory)}"


class CorpusStatistics:
    """The three packages' data for one language, and the rules that select and spell its words.

    Throughout the class, a word's `key` is the result of `decompose_word`. The last three parameters are the
    keys of the `[corpora]` table in language.toml.

    Args:
        code: The language's code, as the packages use it.
        orthography: Supplies the language's elisions.
        capital_nouns: Whether common nouns are capitalized, as in German.
        enclitics: The pronouns that attach to the end of a verb, separated by whitespace.
        infinitive: The endings of those verbs' infinitives, separated by whitespace.
    """

    def __init__(
        self,
        code: str,
        orthography: Orthography,
        capital_nouns: bool = False,
        enclitics: str = "",
        infinitive: str = "",
    ) -> None:
        import wordfreq
        from simplemma.strategies.dictionaries import DefaultDictionaryFactory

        self._capitalizes_nouns = capital_nouns
        self._enclitics = enclitics.split()
        self._infinitive_endings = tuple(infinitive.split())
        self._english_frequencies = wordfreq.get_frequency_dict("en")
        self._proper_nouns = {decompose_word(name): name for name in english.read_proper_nouns()}

        # From wordfreq, by key: the relative frequency, and (priority, spelling) of the best spelling.
        self._written_frequencies: dict[str, float] = defaultdict(float)
        self._written_spellings: dict[str, tuple[float, str]] = {}
        for token, frequency in wordfreq.get_frequency_dict(code).items():
            if frequency < MIN_WORD_FREQUENCY:
                continue
            # wordfreq drops the apostrophe of a short elision, and leaves a long one joined to the next word.
            restored_token = token + "'" if token + "'" in orthography.elisions else token
            for word in orthography.split_elisions(restored_token):
                key = decompose_word(word)
                priority = frequency / (MIN_LIGATURE_RATIO if "œ" in word else 1)
                self._written_frequencies[key] += frequency
                self._written_spellings[key] = max(
                    (priority, word), self._written_spellings.get(key, (0, ""))
                )
        # By match key: the key with the most frequent choice of diacritics.
        self._most_frequent_variants = {
            strip_diacritics(key): key
            for key in sorted(self._written_frequencies, key=self._written_frequencies.__getitem__)
        }

        # From simplemma: the lemma of each form, and the forms that have each key.
        self._lemmas = DefaultDictionaryFactory(cache_max_size=0).get_dictionary(code)
        self._forms: dict[str, list[str]] = defaultdict(list)
        for form in self._lemmas:
            if form[1:].islower() and (key := decompose_word(form)) in self._written_frequencies:
                self._forms[key].append(form)
        # By lemma: the total relative frequency of its forms that are never capitalized.
        self._lowercase_frequencies: dict[str, float] = defaultdict(float)
        for key, forms in self._forms.items():
            if all(map(str.islower, forms)):
                self._lowercase_frequencies[self._lemmas[forms[0]]] += self._written_frequencies[key]

        # From pyspellchecker, by key: (relative frequency, spelling). An unattested word's frequency is 0.
        self._subtitle_entries: dict[str, tuple[float, str]] = {}
        counts = english.read_subtitle_counts(
            english.find_package_directory("spellchecker") / f"resources/{code}.json.gz"
        )
        total_count = sum(counts.values())
        for word, count in counts.items():
            if (key := decompose_word(word)) in self._written_frequencies:
                frequency = count / total_count if count > english.UNATTESTED_COUNT else 0
                self._subtitle_entries[key] = max((frequency, word), self._subtitle_entries.get(key, (0, "")))

    def iter_spellings(self) -> Iterator[str]:
        """Yield the spelling of each word of wordfreq that belongs in the dictionary."""
        for key, (_, word) in self._written_spellings.items():
            if len(word) < MIN_WORD_LETTERS or not word.isalpha():
                continue
            if self._is_english(key) or self._is_missing_diacritic(key):
                continue
            if spelling := self._choose_spelling(key, word):
                yield spelling

    def estimate_frequency(self, spelling: str) -> float:
        """Return the relative frequency of `spelling`, or 0 if wordfreq does not list it.

        It is the mean of the written and subtitle frequencies if the word is attested in lower case in the
        subtitles, and otherwise the written frequency.
        """
        key = decompose_word(spelling)
        if self._is_attested_in_lowercase(key):
            return (self._written_frequencies[key] + self._subtitle_entries[key][0]) / 2
        return self._written_frequencies[key]

    def _is_attested_in_lowercase(self, key: str) -> bool:
        """Return whether `key`'s ratio of subtitle to written frequency exceeds `MIN_LOWERCASE_RATIO`."""
        return (
            key in self._subtitle_entries
            and self._subtitle_entries[key][0] > MIN_LOWERCASE_RATIO * self._written_frequencies[key]
        )

    def _choose_spelling(self, key: str, word: str) -> str | None:
        """Return the dictionary spelling of wordfreq's `word`, or None if no other source confirms the word.

        The spelling is capitalized only if the word is always written with a capital.
        """
        forms = self._forms.get(key, [])
        # Prefer the subtitles' spelling, because the inflection tables also have obsolete and Swiss ones.
        if "œ" not in word:
            if key in self._subtitle_entries:
                word = self._subtitle_entries[key][1]
            else:
                word = max(map(str.lower, forms), default=word)
        if self._is_attested_in_lowercase(key):
            return word
        lowercase_forms = [form for form in forms if form.islower()]
        if len(lowercase_forms) < len(forms):
            return word.capitalize() if not lowercase_forms or self._is_noun(key, lowercase_forms) else word
        if lowercase_forms or self._has_enclitics(word):
            return word
        if key in self._proper_nouns:
            return self._proper_nouns[key] if self._written_frequencies[key] > MIN_NAME_FREQUENCY else None
        return word if key in self._subtitle_entries else None

    def _is_noun(self, key: str, lowercase_forms: list[str]) -> bool:
        """Return whether `key`, which the inflection tables list in both cases, is nearly always a noun.

        The frequency of its `lowercase_forms` is estimated from the other forms of their lemmas.
        """
        lowercase_frequency = max(self._lowercase_frequencies[self._lemmas[form]] for form in lowercase_forms)
        # The subtitle counts miss words whose first letter has a diacritic.
        has_reliable_count = key in self._subtitle_entries and key[:2].isascii()
        return (
            self._capitalizes_nouns
            and has_reliable_count
            and lowercase_frequency < MIN_LOWERCASE_RATIO * self._written_frequencies[key]
        )

    def _is_english(self, key: str) -> bool:
        """Return whether `key` is an English word that the language only quotes.

        Between `SUSPECT_ENGLISH_RATIO` and `CERTAIN_ENGLISH_RATIO`, a word counts as native if it is attested
        in the subtitles, is listed by both other packages, or is a form of a more frequent native lemma.
        """
        ratio = self._compute_english_ratio(key)
        if not SUSPECT_ENGLISH_RATIO <= ratio < CERTAIN_ENGLISH_RATIO:
            return ratio >= CERTAIN_ENGLISH_RATIO
        forms = self._forms.get(key, [])
        if self._is_attested_in_lowercase(key) or (forms and key in self._subtitle_entries):
            return False
        lemma_keys = (decompose_word(self._lemmas[form]) for form in forms)
        return not any(
            self._written_frequencies[lemma_key] > self._written_frequencies[key]
            and self._compute_english_ratio(lemma_key) < 1
            for lemma_key in lemma_keys
        )

    def _compute_english_ratio(self, key: str) -> float:
        """Return the frequency of `key` in English divided by its written frequency in this language."""
        return self._english_frequencies.get(key, 0) / self._written_frequencies[key]

    def _is_missing_diacritic(self, key: str) -> bool:
        """Return whether `key` is a misspelling of a more frequent word that has more diacritics.

        It is not if it is an inflection of another lemma, or if both simplemma and pyspellchecker list it.
        """
        match_key = strip_diacritics(key)
        if len(key) >= len(self._most_frequent_variants[match_key]):
            return False
        forms = self._forms.get(key, [])
        is_inflection = any(strip_diacritics(self._lemmas[form]) != match_key for form in forms)
        return not (is_inflection or (forms and key in self._subtitle_entries))

    def _has_enclitics(self, word: str) -> bool:
        """Return whether `word` is a verb with attached pronouns, which may have added an accent to it."""
        stems = [word.removesuffix(enclitic) for enclitic in self._enclitics if word.endswith(enclitic)]
        verbs = (*stems, *map(strip_diacritics, stems))
        return any(self._lemmas.get(verb, "").endswith(self._infinitive_endings) for verb in verbs)
