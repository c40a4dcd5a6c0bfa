"""The figures of prediction quality. Each function yields the Markdown blocks of one section."""

from collections.abc import Iterator
from statistics import fmean

from figures.session import ROOT, Session
from figures.tables import format_interval, format_optional, format_table
from predictor.evaluation.metrics import Metrics

AAC_FILE = "aac-dev.txt"
WRITERS = ("a01", "a02", "a03", "a04")
LANGUAGES = {"es": "Spanish", "fr": "French", "de": "German"}
# The lines at the end of a file that were held out from tuning.
HELD_OUT_DIALOGUE_COUNT = 180
HELD_OUT_SENTENCE_COUNT = 250


def measure_savings(session: Session) -> Iterator[str]:
    """Yield the figures under "Keystroke savings" in docs/evaluation.md."""
    files = {"AAC messages": AAC_FILE, "Reviews and answers": "prose-dev.txt"}
    runs = {f"{title}, `{file}`": session.evaluate(file) for title, file in files.items()}
    yield format_table(
        ["Text", "Words", "Savings", "Interval", "Over all keys", "Predictions proven `exact`"],
        (
            [label, f"{run['words']:,}", *_format_savings(run), _format_all_keys(run), f"{run['exact']:.0%}"]
            for label, run in runs.items()
        ),
    )
    run = session.evaluate(AAC_FILE)
    upper_bound = 1 - run["words"] / run["keys_unaided"]
    yield f"The upper bound on the messages, with one key for every word, is {upper_bound:.1%}."
    run = session.evaluate(ROOT / "tests/evaluation/model_written_messages.txt")
    yield f"The savings on the model-written messages of `test_quality.py` are {run['savings']:.1%}."


def measure_presage(session: Session) -> Iterator[str]:
    """Yield the table under "Presage" in docs/evaluation.md."""
    runs = {"Presage 0.9.1": run_presage(session), "predictor": session.evaluate(AAC_FILE)}
    yield format_table(
        [f"On `{AAC_FILE}`", "Savings", "Interval", "Over all keys"],
        ([name, *_format_savings(run), _format_all_keys(run)] for name, run in runs.items()),
    )


def run_presage(session: Session) -> Metrics:
    """Return the report of Presage on the AAC messages."""
    return session.measure("scripts/presage_evaluate.py", session.find_file(AAC_FILE))


def measure_conversation(session: Session) -> Iterator[str]:
    """Yield the table under "Conversation" in docs/evaluation.md."""
    replies_path = session.copy_last_lines("dialogues-dev.jsonl", HELD_OUT_DIALOGUE_COUNT)
    cases = [
        *(("Replies", replies_path, options) for options in ("--history 0", "", "--phrases")),
        (f"`{AAC_FILE}`", session.find_file(AAC_FILE), "--phrases"),
    ]
    yield format_table(
        ["Text", "Option", "Savings", "Interval"],
        (
            [label, _format_options(options), *_format_savings(session.evaluate(path, *options.split()))]
            for label, path, options in cases
        ),
    )


def measure_hit_rates(session: Session) -> Iterator[str]:
    """Yield the figures under "Hit rates" in docs/evaluation.md."""
    run = session.evaluate("switchify-workload.jsonl", "--limit", 6)
    rows = [
        [length, *(f"{rates[f'top_{rank}']:.1%}" for rank in (1, 3, 6))]
        for length, rates in (run["by_prefix_length"] | {"All": run}).items()
    ]
    rows[-1][-1] = f"**{rows[-1][-1]}** ({format_interval(run['interval'])})"
    yield format_table(["Letters typed", "Top 1", "Top 3", "Top 6"], rows)
    yield f"{run['exact']:.0%} of the predictions are proven `exact`. Fill is {run['fill']:.0%}."


def measure_letters_and_phrases(session: Session) -> Iterator[str]:
    """Yield the figures under "Letters and phrases" in docs/evaluation.md."""
    letters = session.evaluate(AAC_FILE, "--verb", "letters", every=4)
    phrases = session.evaluate(AAC_FILE, "--verb", "phrases", every=2)
    yield format_table(
        ["Option", "Measures", "Result", "Interval"],
        [
            [
                _format_options("--verb letters", 4),
                "Bits per character",
                f"{letters['bits_per_character']:.2f}",
                format_interval(letters["interval"], scale=1, digit_count=2),
            ],
            [
                _format_options("--verb phrases", 2),
                "How often one of three phrases matches the next words in full",
                format_optional(phrases["hit_rate"], ".1%"),
                format_interval(phrases["interval"]),
            ],
        ],
    )
    yield f"A matching phrase has {format_optional(phrases['words_per_hit'], '.1f')} words on average."


def measure_mistakes(session: Session) -> Iterator[str]:
    """Yield the table of misspellings in docs/evaluation.md."""
    rows = []
    for label, file, options, every in (
        ("By adults, `typos.jsonl`", "typos.jsonl", "", 1),
        ("By children, `child-spellings.jsonl`", "child-spellings.jsonl", "", 1),
        ("The children's, with no context", "child-spellings.jsonl", "--no-context", 2),
    ):
        run = session.evaluate(file, *options.split(), every=every)
        held_out_rate = fmean(record["hit"] for record in run["per_line"][run["queries"] // 2 :])
        rates = f"{run['top_1']:.1%}", f"**{run['top_5']:.1%}**", f"{held_out_rate:.1%}"
        rows.append([label, _format_options(options, every), *rates])
    yield format_table(
        ["Misspellings", "Options", "Top 1", "Top 5", "Top 5 on the second half, held out from tuning"], rows
    )


def measure_taps(session: Session) -> Iterator[str]:
    """Yield the table of ambiguous input in docs/evaluation.md."""
    rows = []
    for label, options, every in (
        ("Four keys: a–e, f–m, n–r, s–z", "--groups four", 2),
        ("A telephone's eight keys", "--groups telephone", 2),
        ("Points, with a standard deviation of half a key", "--scatter 0.5", 1),
        ("The letter nearest to each point", "--scatter 0.5 --nearest", 4),
    ):
        run = session.evaluate(AAC_FILE, *options.split(), every=every)
        exact_savings = session.evaluate(AAC_FILE, every=every)["savings"]
        cells = f"**{run['savings']:.1%}**", f"{exact_savings:.1%}", f"{run['unreached']:.0%}"
        rows.append([label, _format_options(options, every), *cells])
    yield format_table(["Input", "Options", "Savings", "Exact letters on the same lines", "Unreached"], rows)


def measure_learning(session: Session) -> Iterator[str]:
    """Yield the figures under "Learning" in docs/evaluation.md, and the writers' savings with a history."""
    aac_savings = session.evaluate(AAC_FILE, every=4)["savings"]
    rows, gains, aac_changes, history_cells = [], [], [], []
    for writer in WRITERS:
        file, learn_options = f"{writer}-later.txt", ("--learn", session.find_file(f"{writer}-earlier.txt"))
        before, after = session.evaluate(file)["savings"], session.evaluate(file, *learn_options)["savings"]
        gains.append(100 * (after - before))
        aac_changes.append(
            100 * (session.evaluate(AAC_FILE, *learn_options, every=4)["savings"] - aac_savings)
        )
        rows.append([writer, f"{before:.1%}", f"{after:.1%}", f"{gains[-1]:+.1f}", f"{aac_changes[-1]:+.1f}"])
        history_cells.append(f"{session.evaluate(file, *learn_options, '--history', 6)['savings']:.1%}")
    rows.append(["Mean", "", "", f"**{fmean(gains):+.1f}**", f"{fmean(aac_changes):+.1f}"])
    yield f"On `{AAC_FILE} --every 4`, the savings are {aac_savings:.1%} with no profile."
    yield format_table(["Writer", "Before", "After", "Gain", "On AAC messages"], rows)
    yield f"After learning, `--history 6` gives the writers savings of {', '.join(history_cells)}."
    run = session.evaluate("switchify-personal.json")
    yield (
        f"`switchify-personal.json` has {run['own_words_typed']} occurrences of learned words, of which "
        f"{format_optional(run['offered_within_two_letters'], '.0%')} are suggested within two letters. "
        f"Of its {run['misspellings']} misspellings, {run['misspellings_offered']} are ever suggested."
    )


def measure_languages(session: Session) -> Iterator[str]:
    """Yield the default model's savings in docs/languages.md."""
    yield _measure_language_row(session, "The default model, with its 95% interval", "", 1)


def measure_larger_model(session: Session) -> Iterator[str]:
    """Yield the savings of smollm2-360m in docs/languages.md. The model is downloaded if necessary."""
    options = "--model smollm2-360m"
    yield _measure_language_row(session, _format_options(options, 5), options, 5)


def _measure_language_row(session: Session, label: str, options: str, every: int) -> str:
    """Return a table of one row, `label`, with the savings on each language's held-out sentences."""
    cells = []
    for code in LANGUAGES:
        path = session.copy_last_lines(f"{code}-dev.txt", HELD_OUT_SENTENCE_COUNT)
        run = session.evaluate(path, "--language", code, *options.split(), every=every)
        cells.append("{} ({})".format(*_format_savings(run)))
    return format_table(["", *LANGUAGES.values()], [[label, *cells]])


def _format_savings(run: Metrics) -> list[str]:
    return [f"**{run['savings']:.1%}**", format_interval(run["interval"])]


def _format_all_keys(run: Metrics) -> str:
    return f"{run['all_keys']['savings']:.1%}"


def _format_options(options: str, every: int = 1) -> str:
    """Return `options`, with `--every` if `every` is not 1, as Markdown code."""
    text = f"{options} --every {every}" if every > 1 else options
    return text and f"`{text}`"
