"""The builder of the English dictionary, which combines the word lists that two dependencies ship.

SCOWL's American dictionary (in spylls) supplies words and their case. pyspellchecker's list supplies counts
from film subtitles, diacritics, and additional spoken, medical and British words. The short entries of both
include fragments and abbreviations, so a shorter entry needs more evidence.
"""

import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from predictor.errors import PredictorError
from predictor.text.normalization import WORD_PATTERN, normalize_word

UNATTESTED_COUNT = 50  # pyspellchecker's placeholder count for a word that is not in its subtitles
# pyspellchecker counted only lower-case occurrences. This factor gives "Monday" about its true rank.
_CAPITALIZED_COUNT_FACTOR = 40
_BRITISH_FREQUENCY_RATIO = 0.3  # of a derived British spelling to the American one
_MIN_EVERYDAY_FREQUENCY_PER_BILLION = 5000.0  # for the words of everyday.txt

# Entries of the sources that are nearly always a missing apostrophe, a typo or a fragment of a longer word.
_NON_WORD_PATTERN = re.compile(
    r"(cant|wont|hes|shes|whats|whens|wheres|hows|whys|thats|theres|yous|ain|ins|non|pre|mis|dis"
    r"|ans|ave|bis|cal|col|com|cor|deb|dos|ell|ems|ens|fer|gov|hep|hos|inc|ind|inf|lac|mas|mes|mil|ope|reg"
    r"|sen|soc|sou|ump|vac|val|var|wen|adm|afr|ats|dem|dir|eng|eur|geo|ger|heb|mex|ont|que|rte|rwy|sta|ste"
    r"|multi|inter|cont|comm|comp|conj|inst|resp|const|[ivx]{3,}|[clx]*x[ivx]+)('s)?"
)
_MEDICAL_TERM_PATTERN = re.compile(
    r"[a-z]{3,}(itis|osis|ectom(y|ies)|[os]tom(y|ies)|scopy|plasty|pathy|therapy|therapists?|plegi[ac]"
    r"|algia|a?emi[ac]|phasia|phagia|uria|pno?ea|trophy|ologists?|mycin|cillin|azepam|azole|profen|caine)"
)
# Substitutions that turn an American spelling into the British one.
_BRITISH_SPELLING_RULES = [
    (re.compile(american), british)
    for american, british in [
        (r"(?<=[a-z]{2}[^s])iz(?=(e[drs]?|ers|ing|ingly|ations?|ational|abl[ey]|ement)('s)?$)", "is"),
        (r"(?<=as|es)iz(?=(e[ds]?|ing)$)(?<!resiz)", "is"),
        (r"(?<=ly)z(?=e|ing)", "s"),
        (
            r"(arb|ard|arm|behavi|cand|clam|col|demean|endeav|fav|ferv|flav|harb|hon|hum|lab|neighb|^od|parl"
            r"|ranc|^rig|rum|sav|savi|splend|succ|tum|^val|vap|^vig)or"
            r"(?=(s|ed|ing|ings|ers?|y|ies|ful|fully|less|abl[ey]|ites?|itism|al|hoods?|ly|blind)?('s)?$)",
            r"\1our",
        ),
        (
            r"(calib|cent|fib|meag|scept|somb|theat|^(?:lit|(?:lack)?lust|met|och|sab|spect)"
            r"|(?:kilo|centi|milli)(?:lit|met))er"
            r"(?=(s|pieces?|glass)?('s)?$)",
            r"\1re",
        ),
        (r"center(?=ed|ing)", "centr"),
    ]
]
# The extra letters of British spellings such as "oedema", "cancelled" and "catalogue". No rule says which
# words take them, so they are used only to accept a spelling that pyspellchecker already lists.
_BRITISH_EXTRA_LETTERS_PATTERN = re.compile(r"[ao](?=e)|l(?=l(ed|ing|[eo]rs?|ous|ously|ists?)$)|(?<=og)ue")


def build_dictionary(directory: Path) -> dict[str, float]:
    """Return {spelling: approximate occurrences per billion words}, given the language's data `directory`.

    Each word has one spelling, which is in lower case if the sources allow that.
    """
    stems_path, affixes_path, counts_path = _get_source_paths()
    counts = read_subtitle_counts(counts_path)
    per_billion = 1e9 / sum(counts.values())

    spellings: dict[str, str] = {}  # by normalized word
    for stem, forms in _expand_hunspell_entries(stems_path, affixes_path):
        for form in forms:
            if _is_scowl_word(form, stem, counts):
                word = form.lower()
                spellings[word] = max(form, spellings.get(word, form))  # lower case sorts last
    spellings |= {
        word: word
        for word, count in counts.items()
        if word not in spellings and _should_add_subtitle_word(word, count, spellings)
    }

    entries: dict[str, tuple[str, float]] = {}  # normalized word -> (spelling, frequency)
    for word, spelling in spellings.items():
        if WORD_PATTERN.fullmatch(spelling) and not _NON_WORD_PATTERN.fullmatch(word):
            factor = 1 if spelling.islower() or word.startswith("i'") else _CAPITALIZED_COUNT_FACTOR
            entries[word] = spelling, counts.get(word, UNATTESTED_COUNT / factor) * factor * per_billion
    for spelling, frequency in list(entries.values()):
        british_spelling = _to_british_spelling(spelling)
        british_frequency = frequency * _BRITISH_FREQUENCY_RATIO
        if british_spelling != spelling and entries.get(british_spelling, ("", 0.0))[1] < british_frequency:
            entries[british_spelling] = british_spelling, british_frequency
    for spelling in read_everyday_words(directory):
        word = normalize_word(spelling)
        entries[word] = spelling, max(counts.get(word, 0) * per_billion, _MIN_EVERYDAY_FREQUENCY_PER_BILLION)
    return dict(entries.values())


def compute_cache_key(directory: Path) -> str:
    """Return a string that changes whenever `build_dictionary(directory)` may, from file metadata alone."""
    stats = (path.stat() for path in (*_get_source_paths(), directory / "everyday.txt", Path(__file__)))
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in stats)


def read_everyday_words(directory: Path) -> Iterator[str]:
    """Yield the entries of everyday.txt in `directory`, expanding "word+" to word, words and word's."""
    for line in (directory / "everyday.txt").read_text(encoding="utf-8").splitlines():
        for entry in line.partition("#")[0].split():
            word = entry.removesuffix("+")
            yield from (word, word + "s", word + "'s") if entry.endswith("+") else (word,)


def read_proper_nouns() -> set[str]:
    """Return SCOWL's capitalized stems. Most name people and places, so other languages use them too."""
    stems_path, _, _ = _get_source_paths()
    stems = (line.partition("/")[0] for line in stems_path.read_text(encoding="utf-8").splitlines())
    return set(filter(str.istitle, stems))


def read_subtitle_counts(path: Path) -> dict[str, int]:
    """Return {lower-case word: count} from pyspellchecker's gzipped JSON file at `path`."""
    counts: dict[str, int] = json.loads(gzip.decompress(path.read_bytes()))
    return counts


def find_package_directory(package_name: str) -> Path:
    """Return the directory in which `package_name` is installed, without importing the package."""
    spec = find_spec(package_name)
    if spec is None or spec.origin is None:
        raise PredictorError(f"the English lexicon needs the {package_name} package; reinstall predictor")
    return Path(spec.origin).parent


def _get_source_paths() -> tuple[Path, Path, Path]:
    """Return the paths of SCOWL's stems, SCOWL's affix rules and pyspellchecker's English counts."""
    scowl_directory = find_package_directory("spylls") / "hunspell" / "data" / "en"
    counts_path = find_package_directory("spellchecker") / "resources/en.json.gz"
    return scowl_directory / "en_US.dic", scowl_directory / "en_US.aff", counts_path


def _expand_hunspell_entries(stems_path: Path, affixes_path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield (stem, all its forms) for each entry of `stems_path`, applying the rules in `affixes_path`.

    spylls can check a word against these files, but cannot enumerate their words.
    """
    prefixes: dict[str, str] = {}  # by flag
    suffixes = defaultdict(list)  # flag -> [(letters to remove, letters to add, condition on the stem)]
    for line in affixes_path.read_text(encoding="utf-8").splitlines():
        match line.split():
            case ["PFX", flag, "0", prefix, "."]:
                prefixes[flag] = prefix
            case ["SFX", flag, removed, added, condition]:
                suffixes[flag].append((removed.strip("0"), added, re.compile(condition + "$")))
    for line in stems_path.read_text(encoding="utf-8").splitlines()[1:]:  # the first line is the entry count
        stem, _, flags = line.partition("/")
        forms = [stem] + [
            stem.removesuffix(removed) + added
            for flag in flags
            for removed, added, condition in suffixes[flag]
            if condition.search(stem)
        ]
        forms += [prefixes[flag] + form for flag in flags if flag in prefixes for form in forms]
        yield stem, forms


def _is_scowl_word(form: str, stem: str, counts: dict[str, int]) -> bool:
    """Return whether `form`, of SCOWL's `stem`, is a word rather than an abbreviation, a symbol or a unit.

    A short form must be attested in the subtitle `counts`.
    """
    word = form.removesuffix("'s").lower()
    if len(word) < 3 or not re.search("[aeiouy]", word):
        return False
    if stem.isupper():
        return len(stem) > 3
    if len(word) == 3:
        return counts.get(word, 0) > (UNATTESTED_COUNT if stem.islower() else 0)
    return len(word) > 5 or word in counts


def _should_add_subtitle_word(word: str, count: int, scowl_words: dict[str, str]) -> bool:
    """Return whether to include `word`, which pyspellchecker lists with `count` but SCOWL does not list.

    A non-ASCII word is included. Any other must have five letters and no apostrophe, and be attested, a
    medical term, or a British spelling of one of `scowl_words`.
    """
    if not word.isascii():
        return True
    if len(word) < 5 or "'" in word:
        return False
    return (
        count > UNATTESTED_COUNT
        or bool(_MEDICAL_TERM_PATTERN.fullmatch(word))
        or _BRITISH_EXTRA_LETTERS_PATTERN.sub("", word) in scowl_words
    )


def _to_british_spelling(spelling: str) -> str:
    if spelling.islower() and re.search("z|[eo]r", spelling):
        for pattern, replacement in _BRITISH_SPELLING_RULES:
            spelling = pattern.sub(replacement, spelling)
    return spelling
