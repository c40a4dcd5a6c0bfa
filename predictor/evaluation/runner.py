"""Runs a predictor on a dataset, in one process or several, and records a row for each query.

No query has a deadline, so the results do not depend on the machine's load.
"""

import math
import multiprocessing
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

from predictor import Prediction, Predictor
from predictor.errors import InputError
from predictor.evaluation.datasets import (
    Dataset,
    PersonalDataset,
    QueryCase,
    QueryDataset,
    TextDataset,
    hash_texts,
)
from predictor.evaluation.metrics import (
    Metrics,
    Row,
    RowGroups,
    compute_bits_per_character,
    compute_hit_rates,
    compute_personalization_metrics,
    compute_phrase_hit_rate,
    compute_savings,
    compute_typing_metrics,
)
from predictor.evaluation.report import show_progress
from predictor.evaluation.settings import PredictorSettings
from predictor.evaluation.simulator import (
    ContextStyle,
    Line,
    Query,
    TapModel,
    count_matched_words,
    iter_word_starts,
    simulate_typing,
)
from predictor.spelling.key_events import build_layout
from predictor.text.normalization import append_space, normalize_word

CHUNK_ITEM_COUNT = 4  # lines or queries that are sent to a worker process at a time
SWEEP_LIMITS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 24)  # the slot counts in `savings_by_slots`


@dataclass(frozen=True)
class KeyboardOptions:
    """What the simulated keyboard sends to the predictor, and what it shows."""

    style: ContextStyle = "natural"
    limit: int = 5
    corrections: bool = True
    skip_offered: bool = False  # exclude the suggestions already offered for the current word
    phrases: bool = False
    history_length: int | None = None  # earlier turns or lines to send; None sends a dialogue's own
    tap_model: TapModel | None = None  # None types the exact letters
    sends_context: bool = True  # False omits a query file's text before the word

    def describe(self) -> dict[str, Any]:
        """Return these options under the keys that they have in `evaluate --json`."""
        return {
            "style": self.style,
            "limit": self.limit,
            "corrections": self.corrections,
            "skip_offered": self.skip_offered,
            "phrases": self.phrases,
            "history": self.history_length,
            "hand": asdict(self.tap_model) if self.tap_model else None,
            "context": self.sends_context,
        }


type ItemEvaluator[Item] = Callable[[Predictor, KeyboardOptions, Item], list[Row]]


def evaluate_dataset(
    dataset: Dataset,
    settings: PredictorSettings,
    keyboard: KeyboardOptions,
    *,
    method: str = "words",
    every: int = 1,
    process_count: int = 1,
    sweep_slots: bool = False,
) -> tuple[Metrics, list[Row]]:
    """Evaluate the predictor that `settings` describes on `dataset`, as typed on `keyboard`.

    Args:
        method: What to predict: "words", "letters" or "phrases".
        every: The sampling stride: one line, dialogue or query in `every` is used.
        process_count: The number of worker processes. With 1, all the work is done in this process.
        sweep_slots: Whether to type the lines again with each smaller slot count, for `savings_by_slots`.
            The ranks of one run cannot give those savings, because its typist stops at the first pick.

    Returns:
        The metrics, which include the settings, and one row for each query.

    Raises:
        InputError: `method` or an option of `keyboard` does not apply to this type of dataset.
    """
    _validate_options(dataset, keyboard, method)
    if isinstance(dataset, PersonalDataset):
        settings = replace(settings, documents=(*settings.documents, "\n".join(dataset.learn)))
    if process_count > 1:
        settings = replace(settings, threads=settings.threads or 1)
    model = settings.load_model()
    predictor = settings.build_predictor(model)  # even with workers, so that invalid settings fail here

    def evaluate_items[Item](
        evaluate_item: ItemEvaluator[Item], items: Sequence[Item], limit: int = keyboard.limit
    ) -> RowGroups:
        options, title = replace(keyboard, limit=limit), f"{method}, {limit} slots" if sweep_slots else method
        if process_count == 1:
            return [evaluate_item(predictor, options, item) for item in show_progress(items, title)]
        with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as pool:
            task = partial(_evaluate_in_worker, evaluate_item, settings, options)
            return list(show_progress(pool.map(task, items, chunksize=CHUNK_ITEM_COUNT), title, len(items)))

    def type_lines(lines: Sequence[Line]) -> tuple[Metrics, RowGroups]:
        groups = evaluate_items(evaluate_typing, lines)
        metrics = compute_typing_metrics(lines, groups, keyboard.limit)
        if sweep_slots:
            runs = {
                limit: compute_savings(evaluate_items(evaluate_typing, lines, limit), limit)
                for limit in SWEEP_LIMITS
                if limit < keyboard.limit
            }
            metrics["savings_by_slots"] = {
                str(limit): {"savings": run["savings"], "interval": run["interval"]}
                for limit, run in (runs | {keyboard.limit: metrics}).items()
            }
        return metrics, groups

    if isinstance(dataset, QueryDataset):
        cases = dataset.cases[::every]
        texts = [case.text for _, case in cases]
        groups = evaluate_items(evaluate_query, cases)
        metrics = compute_hit_rates(groups, keyboard.limit)
    else:
        if isinstance(dataset, TextDataset):
            lines = dataset.sample_lines(every, keyboard.history_length)
        else:
            lines = dataset.lines[::every]
        lines = [line._replace(language=settings.language) for line in lines]
        texts = [line.text for line in lines]
        if method == "letters":
            groups = evaluate_items(evaluate_letters, lines)
            metrics = compute_bits_per_character(groups)
        elif method == "phrases":
            groups = evaluate_items(evaluate_phrases, lines)
            metrics = compute_phrase_hit_rate(groups, keyboard.limit)
        else:
            metrics, groups = type_lines(lines)
    if isinstance(dataset, PersonalDataset):
        misspelling_groups = evaluate_items(evaluate_query, _build_misspelling_cases(dataset))
        lexicon = predictor.language.dictionary
        metrics = compute_personalization_metrics(dataset, groups, misspelling_groups, lexicon) | metrics
        groups = [*groups, *misspelling_groups]
    metrics["text_sha256"] = hash_texts(texts)
    metrics["settings"] = {**settings.describe(model), **keyboard.describe(), "verb": method, "every": every}
    return metrics, [row for group in groups for row in group]


def evaluate_typing(predictor: Predictor, keyboard: KeyboardOptions, line: Line) -> list[Row]:
    """Simulate typing `line` on `keyboard`, and return the rows of `record_typing` for `predictor`."""
    is_reachable = partial(_is_target_reachable, predictor, keyboard) if keyboard.tap_model else None
    return record_typing(partial(_predict, predictor, keyboard), keyboard, line, is_reachable)


def record_typing(
    predict: Callable[[Query, Collection[str]], Prediction],
    keyboard: KeyboardOptions,
    line: Line,
    is_reachable: Callable[[Query, Collection[str]], bool] | None = None,
) -> list[Row]:
    """Simulate typing `line` on `keyboard`, and return a row for each call of `predict`.

    Both callbacks take a query and the words to exclude. The last row of each word or phrase also has `keys`
    (its cost) and `unaided` (its cost with no prediction). With phrases it has `taken`, its word count. With
    `is_reachable` it has `unreached`, which is true if the word could not be entered even after its last tap.
    """
    rows: list[Row] = []
    queries: list[Query] = []
    excluded_words: set[str] = set()

    def suggest(query: Query) -> list[str]:
        prediction = predict(query, excluded_words)
        rows.append(_build_row(line.number, query, prediction))
        queries.append(query)
        if keyboard.skip_offered:
            excluded_words.update(prediction.words)
        return prediction.words

    for key_count, words in simulate_typing(
        iter_word_starts(line, keyboard.style), suggest, keyboard.phrases
    ):
        last_row = rows[-1]
        if is_reachable:
            was_picked_early = key_count < len(append_space(words[0]))
            full_word_query = queries[-1]._replace(prefix=words[0])
            last_row["unreached"] = not (was_picked_early or is_reachable(full_word_query, excluded_words))
        excluded_words.clear()
        last_row |= {"keys": key_count, "unaided": sum(len(append_space(word)) for word in words)}
        if keyboard.phrases:
            last_row["taken"] = len(words)
    return rows


def evaluate_query(
    predictor: Predictor, keyboard: KeyboardOptions, numbered_case: tuple[int, QueryCase]
) -> list[Row]:
    """Return a list of one row: the prediction for `numbered_case`, a line number and its query record."""
    line_number, case = numbered_case
    query = case.build_query(keyboard.style)
    if not keyboard.sends_context:
        query = query._replace(before="")
    return [_build_row(line_number, query, _predict(predictor, keyboard, query)) | {"domain": case.domain}]


def evaluate_letters(predictor: Predictor, keyboard: KeyboardOptions, line: Line) -> list[Row]:
    """Return a row for each letter of `line`, and for the space that ends each word.

    A row's `bits` is -log2 of the character's predicted probability, or None if it is not in the alphabet.
    """
    rows = []
    for start in iter_word_starts(line, keyboard.style):
        for prefix_length, letter in enumerate(append_space(start.target)):
            prefix = start.target[:prefix_length]
            probabilities = predictor.letters(start.before + prefix, history=start.history, deadline_ms=None)
            probability = probabilities.get(letter.lower())
            bits = None if probability is None else -math.log2(probability)
            rows.append({"line": line.number, "prefix": prefix, "target": letter, "bits": bits})
    return rows


def evaluate_phrases(predictor: Predictor, keyboard: KeyboardOptions, line: Line) -> list[Row]:
    """Return a row with the phrases predicted before each word of `line` except the last.

    A row's `matched` is the word count of the longest phrase that matches the line's next words.
    """
    starts = list(iter_word_starts(line, keyboard.style))
    targets = [start.target for start in starts]
    rows = []
    for index, start in enumerate(starts[:-1]):
        phrases = predictor.phrases(start.text, keyboard.limit, history=start.history, deadline_ms=None).words
        matched_count = count_matched_words(phrases, targets[index:])
        rows.append({"line": line.number, "target": start.target, "words": phrases, "matched": matched_count})
    return rows


def _validate_options(dataset: Dataset, keyboard: KeyboardOptions, method: str) -> None:
    """Raise `InputError` if `method` or an option of `keyboard` does not apply to the type of `dataset`."""
    if method != "words" and not isinstance(dataset, TextDataset):
        raise InputError(f"--verb {method} requires a text file or a dialogue file")
    if (keyboard.skip_offered or keyboard.phrases) and isinstance(dataset, QueryDataset):
        raise InputError("--skip-offered and --phrases do not apply to a query file")
    if keyboard.history_length is not None and not isinstance(dataset, TextDataset):
        raise InputError("--history requires a text file or a dialogue file")
    if not (keyboard.sends_context or isinstance(dataset, QueryDataset)):
        raise InputError("--no-context requires a query file")


def _build_misspelling_cases(dataset: PersonalDataset) -> list[tuple[int, QueryCase]]:
    """Return a numbered query for every prefix of each misspelling in `dataset`.

    Each prefix is queried with no context, and in every context in which `dataset.learn` has the misspelling.
    """
    starts = [
        start
        for number, text in enumerate(dataset.learn, 1)
        for start in iter_word_starts(Line(number, text))
    ]
    cases = []
    for number, word in enumerate(dataset.misspellings, 1):
        contexts = {start.before for start in starts if normalize_word(start.target) == normalize_word(word)}
        cases += [
            (number, QueryCase(before=before, prefix=word[:prefix_length], target=word, domain="misspelling"))
            for before in sorted({"", *contexts})
            for prefix_length in range(len(word) + 1)
        ]
    return cases


def _apply_tap_model(predictor: Predictor, keyboard: KeyboardOptions, query: Query) -> Query:
    """Return `query` with its prefix converted by `keyboard.tap_model`, if there is one."""
    if not keyboard.tap_model:
        return query
    return keyboard.tap_model.convert_prefix(query, build_layout(predictor.language.keyboard_rows))


def _is_target_reachable(
    predictor: Predictor, keyboard: KeyboardOptions, query: Query, excluded_words: Collection[str]
) -> bool:
    """Return whether the taps for `query.prefix` spell `query.target`, or make `predictor` offer it."""
    tapped_letters = _apply_tap_model(predictor, keyboard, query).prefix
    return bool(
        query.find_target_rank([tapped_letters])
        or query.find_target_rank(_predict(predictor, keyboard, query, excluded_words).words)
    )


def _predict(
    predictor: Predictor, keyboard: KeyboardOptions, query: Query, excluded_words: Collection[str] = ()
) -> Prediction:
    """Return the prediction for `query` as `keyboard` sends it, without `excluded_words`."""
    query = _apply_tap_model(predictor, keyboard, query)
    return predictor.predict(
        query.text,
        keyboard.limit,
        history=query.history,
        taps=query.taps,
        phrases=keyboard.phrases,
        exclude=sorted(excluded_words),
        deadline_ms=None,
        corrections=keyboard.corrections,
    )


def _build_row(line_number: int, query: Query, prediction: Prediction) -> Row:
    return {
        "line": line_number,
        "prefix": query.prefix,
        "target": query.target,
        "words": prediction.words,
        "rank": query.find_target_rank(prediction.words),
        "exact": prediction.exact,
    }


@cache
def _get_worker_predictor(settings: PredictorSettings) -> Predictor:
    """Return this worker process's predictor for `settings`, which is built on the first call."""
    return settings.build_predictor(settings.load_model())


def _evaluate_in_worker[Item](
    evaluate_item: ItemEvaluator[Item], settings: PredictorSettings, keyboard: KeyboardOptions, item: Item
) -> list[Row]:
    return evaluate_item(_get_worker_predictor(settings), keyboard, item)
