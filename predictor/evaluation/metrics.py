"""Quality metrics, computed from the rows that the runner records for each query.

The rows are grouped by input line, and the bootstrap resamples whole groups. The keys of rows and of metrics
are those of `evaluate --rows` and `evaluate --json`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from predictor.evaluation.datasets import PersonalDataset
from predictor.evaluation.simulator import Line, iter_word_starts
from predictor.text.normalization import append_space, extract_words, normalize_word

BOOTSTRAP_RESAMPLE_COUNT = 2000
BOOTSTRAP_SEED = 0
MAX_REPORTED_LETTER_COUNT = 6  # the longest prefix in `offered_by_letters_typed`

type Metrics = dict[str, Any]
type Row = dict[str, Any]
type RowGroups = Sequence[Sequence[Row]]


def compute_savings(groups: RowGroups, limit: int) -> Metrics:
    """Return the keystroke savings, 1 - keys / unaided keys, of `groups` typed with `limit` slots."""
    entry_groups = [[row for row in group if "keys" in row] for group in groups]
    savings, interval = _estimate_ratio(
        entry_groups, lambda row: row["unaided"] - row["keys"], lambda row: row["unaided"]
    )
    entry_rows = _flatten(entry_groups)
    unreached_rate = _compute_mean(row["unreached"] for row in entry_rows if "unreached" in row)
    return {
        "savings": savings,
        "interval": interval,
        "lines": len(groups),
        "words": sum(row.get("taken", 1) for row in entry_rows),
        "keys": sum(row["keys"] for row in entry_rows),
        "keys_unaided": sum(row["unaided"] for row in entry_rows),
        **({} if unreached_rate is None else {"unreached": unreached_rate}),
        **_summarize_predictions(_flatten(groups), limit),
    }


def compute_typing_metrics(lines: Sequence[Line], groups: RowGroups, limit: int) -> Metrics:
    """Return every metric of typing `lines` with `limit` slots. `groups` holds the rows of each line."""
    entry_groups = [[row for row in group if "keys" in row] for group in groups]
    records = [
        {
            "line": line.number,
            "keys": sum(row["keys"] for row in entry_rows),
            "keys_unaided": sum(row["unaided"] for row in entry_rows),
            "all_keys": count_all_keys(line, entry_rows),
            "all_keys_unaided": len(line.text),
        }
        for line, entry_rows in zip(lines, entry_groups, strict=True)
    ]
    savings, interval = _estimate_ratio(
        [[record] for record in records if record["all_keys_unaided"]],
        lambda record: record["all_keys_unaided"] - record["all_keys"],
        lambda record: record["all_keys_unaided"],
    )
    return compute_savings(groups, limit) | {
        "all_keys": {
            "savings": savings,
            "interval": interval,
            "keys": sum(record["all_keys"] for record in records),
            "keys_unaided": sum(record["all_keys_unaided"] for record in records),
        },
        "offered_by_letters_typed": {
            str(letter_count): _compute_mean(
                _was_picked(row) and len(row["prefix"]) <= letter_count for row in _flatten(entry_groups)
            )
            for letter_count in range(MAX_REPORTED_LETTER_COUNT + 1)
        },
        "per_line": records,
    }


def count_all_keys(line: Line, entry_rows: Sequence[Row]) -> int:
    """Return the keys that enter every character of `line`, given the last row of each word or phrase in it.

    A pick supplies the letters of its words, and any space that directly follows one of them. Every other
    character costs one key. Deleting a pick's space before a punctuation mark costs nothing.
    """
    key_count = len(line.text)
    word_starts = iter_word_starts(line)
    for row in entry_rows:
        supplied_count = sum(
            len(start.target) + line.text.startswith(" ", len(start.before) + len(start.target))
            for start in islice(word_starts, row.get("taken", 1))
        )
        if _was_picked(row):
            key_count += row["keys"] - supplied_count
    return key_count


def compute_hit_rates(groups: RowGroups, limit: int) -> Metrics:
    """Return the top-k hit rates of `groups` for k up to `limit`: overall, by prefix length and by domain."""

    def compute_top_k_rates(rows: Sequence[Row]) -> Metrics:
        ranks = [row["rank"] for row in rows if row["rank"]]
        rates = {f"top_{k}": sum(rank <= k for rank in ranks) / len(rows) for k in range(1, limit + 1)}
        return {"queries": len(rows), **rates}

    def compute_rates_by(get_key: Callable[[Row], Any]) -> Metrics:
        rows_by_key = defaultdict(list)
        for row in all_rows:
            rows_by_key[get_key(row)].append(row)
        return {
            str(key): compute_top_k_rates(rows_by_key[key]) for key in sorted(rows_by_key.keys() - {None})
        }

    all_rows = _flatten(groups)
    hit_rate, interval = _estimate_ratio(groups, lambda row: bool(row["rank"]))
    return {
        "hit_rate": hit_rate,
        "interval": interval,
        **compute_top_k_rates(all_rows),
        **_summarize_predictions(all_rows, limit),
        "by_prefix_length": compute_rates_by(lambda row: len(row["prefix"])),
        "by_domain": compute_rates_by(lambda row: row["domain"]),
        "per_line": [{"line": row["line"], "hit": bool(row["rank"])} for row in all_rows],
    }


def compute_bits_per_character(groups: RowGroups) -> Metrics:
    """Return the mean cross-entropy, in bits, of the characters in `groups` that are in the alphabet."""
    scored_groups = [[row for row in group if row["bits"] is not None] for group in groups]
    bits, interval = _estimate_ratio(scored_groups, lambda row: row["bits"])
    character_count = len(_flatten(scored_groups))
    return {
        "bits_per_character": bits,
        "interval": interval,
        "characters": character_count,
        "outside_alphabet": len(_flatten(groups)) - character_count,
    }


def compute_phrase_hit_rate(groups: RowGroups, limit: int) -> Metrics:
    """Return the fraction of queries in `groups` for which one of `limit` phrases matched the next words."""
    rows = _flatten(groups)
    hit_rate, interval = _estimate_ratio(groups, lambda row: row["matched"] > 0)
    return {
        "hit_rate": hit_rate,
        "interval": interval,
        "queries": len(rows),
        "answered": _compute_mean(bool(row["words"]) for row in rows),
        "fill": _compute_mean(len(row["words"]) / limit for row in rows),
        "words_per_hit": _compute_mean(row["matched"] for row in rows if row["matched"]),
    }


def compute_personalization_metrics(
    dataset: PersonalDataset, typing_groups: RowGroups, misspelling_groups: RowGroups, lexicon: Container[str]
) -> Metrics:
    """Return how often a user word was offered within two letters, and how many misspellings were offered.

    A user word occurs at least twice in `dataset.learn` and is not in `lexicon`. `typing_groups` are the
    rows from typing `dataset.test`, and `misspelling_groups` those from querying each misspelling's prefixes.
    """
    counts = Counter(normalize_word(word) for message in dataset.learn for word in extract_words(message))
    user_words = {word for word, count in counts.items() if count >= 2 and word not in lexicon}
    user_word_rows = [
        row
        for row in _flatten(typing_groups)
        if "keys" in row and normalize_word(row["target"]) in user_words
    ]
    all_rows = _flatten([*typing_groups, *misspelling_groups])
    offered_words = {normalize_word(word) for row in all_rows for word in row["words"]}
    return {
        "own_words_typed": len(user_word_rows),
        "offered_within_two_letters": _compute_mean(
            bool(row["rank"]) and len(row["prefix"]) <= 2 for row in user_word_rows
        ),
        "misspellings": len(dataset.misspellings),
        "misspellings_offered": sum(normalize_word(word) in offered_words for word in dataset.misspellings),
    }


def estimate_statistic(
    totals: np.ndarray, compute_statistic: Callable[[np.ndarray], float]
) -> tuple[float, list[float] | None]:
    """Return `compute_statistic` of the column sums of `totals`, and its 95% percentile bootstrap interval.

    The bootstrap resamples the rows of `totals`. With one row, the interval is None.
    """
    estimate = float(compute_statistic(totals.sum(axis=0)))
    if len(totals) == 1:
        return estimate, None
    rng = np.random.default_rng(BOOTSTRAP_SEED)
    resamples = [
        compute_statistic(rng.choice(totals, len(totals)).sum(axis=0))
        for _ in range(BOOTSTRAP_RESAMPLE_COUNT)
    ]
    return estimate, np.percentile(resamples, [2.5, 97.5]).tolist()


def _summarize_predictions(rows: Sequence[Row], limit: int) -> Metrics:
    """Return the count of `rows`, the fraction of their `limit` slots in use, and the fraction exact."""
    return {
        "queries": len(rows),
        "fill": _compute_mean(len(row["words"]) / limit for row in rows),
        "exact": _compute_mean(row["exact"] for row in rows),
    }


def _estimate_ratio(
    groups: RowGroups, numerator: Callable[[Row], float], denominator: Callable[[Row], float] = lambda row: 1
) -> tuple[float | None, list[float] | None]:
    """Return sum(`numerator`) / sum(`denominator`) over `groups`, and its 95% percentile bootstrap interval.

    Both are None if `groups` holds no rows, and the interval is None if only one group does.
    """
    totals = np.array(
        [(sum(map(numerator, group)), sum(map(denominator, group))) for group in groups if group], float
    )
    if not len(totals):
        return None, None
    return estimate_statistic(totals, lambda sums: sums[0] / sums[1])


def _was_picked(entry_row: Row) -> bool:
    """Return whether the entry that ends with `entry_row` was picked, and not typed in full."""
    return bool(entry_row["keys"] < len(append_space(entry_row["target"])))


def _compute_mean(values: Iterable[float]) -> float | None:
    """Return the arithmetic mean of `values`, or None if there are none."""
    value_list = list(values)
    return sum(value_list) / len(value_list) if value_list else None


def _flatten(groups: RowGroups) -> list[Row]:
    return [row for group in groups for row in group]
