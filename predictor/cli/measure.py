"""The commands `predictor evaluate`, `predictor bench` and `predictor compare`."""

import json
from pathlib import Path
from typing import Any

import click

from predictor.cli import options
from predictor.cli.measure_files import (
    DATASET,
    EXISTING_FILE,
    OUTPUT_FILE,
    check_output_path,
    check_plot_path,
    locate_dataset,
    select_language,
)

TRANSPORTS = ("http", "stream", "worker", "bridge")
STRESS_SCENARIOS = ("verbs", "features", "long-text", "busy-core", "memory", "idle", "learning")

every_option = click.option(
    "--every", type=click.IntRange(1), default=1, metavar="N", help="Use only every Nth line or query."
)
learn_option = click.option(
    "--learn",
    "learn_paths",
    type=EXISTING_FILE,
    multiple=True,
    help="First learn this text file, one message a line. The stored profile is not modified. Repeatable.",
)


@click.command()
@click.argument("file", type=DATASET)
@click.option(
    "--natural-context",
    is_flag=True,
    help="Send the line as written. Otherwise: its current sentence, in lower case, with no punctuation.",
)
@click.option("--current-sentence", is_flag=True, help="With --natural-context, drop earlier sentences.")
@click.option(
    "--verb",
    "method",
    type=click.Choice(["words", "letters", "phrases"]),
    default="words",
    show_default=True,
    help="What to predict in a text file. letters reports bits per character, and phrases a hit rate.",
)
@click.option(
    "--limit", type=click.IntRange(1, 32), help="The number of slots.  [default: 5, or 3 for phrases]"
)
@click.option("--skip-offered", is_flag=True, help="Exclude the words already offered for the current word.")
@click.option("--phrases", is_flag=True, help="Let slots hold phrases, and pick the longest that matches.")
@click.option(
    "--history",
    "history_length",
    type=click.IntRange(0, 1000),
    metavar="N",
    help="Send N earlier turns, or N earlier lines as the user's turns.  [default: a dialogue's, or none]",
)
@click.option("--no-corrections", is_flag=True, help="Disable typo correction.")
@click.option("--no-context", is_flag=True, help="In a query file, send only the letters of the word.")
@click.option(
    "--groups",
    metavar="KEYS",
    help="Tap keys that each hold several letters: four, telephone, or comma-separated groups of letters.",
)
@click.option(
    "--scatter",
    type=click.FloatRange(0, 10),
    metavar="WIDTHS",
    help="Tap points around each key, with this standard deviation in key widths.",
)
@click.option(
    "--nearest", is_flag=True, help="With --scatter, send the nearest letter in place of the point."
)
@learn_option
@every_option
@click.option(
    "--processes",
    "process_count",
    type=click.IntRange(1, 64),
    default=1,
    help="The number of worker processes, each with one thread by default. The result is the same.",
)
@click.option(
    "--rows",
    "rows_path",
    type=OUTPUT_FILE,
    help="Write one JSON line for each query to this file. The lines contain words from FILE.",
)
@click.option(
    "--plot",
    "plot_path",
    type=OUTPUT_FILE,
    help="Plot hit rate by letters typed, and savings by number of slots, to this image file. Text is typed "
    "again for each smaller number of slots, which multiplies the run time. Requires the plot extra.",
)
@options.model
@options.threads
@options.language
@options.primer
@options.lexicon
@options.profile
@options.as_json
def evaluate(
    file: Path | str,
    natural_context: bool,
    current_sentence: bool,
    method: str,
    limit: int | None,
    skip_offered: bool,
    phrases: bool,
    history_length: int | None,
    no_corrections: bool,
    no_context: bool,
    groups: str | None,
    scatter: float | None,
    nearest: bool,
    learn_paths: tuple[Path, ...],
    every: int,
    process_count: int,
    rows_path: Path | None,
    plot_path: Path | None,
    model: str,
    threads: int | None,
    language: str,
    primer: Path | None,
    lexicon: str,
    profile: Path | None,
    as_json: bool,
) -> None:
    """Measure keystroke savings or hit rates.

    Queries have no deadline, so the results are reproducible. FILE is one of:

    \b
    aac-dev, dialogues-dev, es-dev, fr-dev or de-dev
        A public data set, which is downloaded once. It sets the default of
        --language. An existing file of that name takes precedence.
    Text, one message a line
        Reports the keystrokes saved by a simulated typist who makes no typos
        and picks each word as soon as it is offered. A pick costs one key and
        includes the space.
    Dialogues, as JSON lines
        {"turns": [...]}, by two alternating speakers. Reports the savings on
        every turn but the first, with the earlier turns as history.
    Queries, as JSON lines
        {"before", "prefix", "target"}, and optionally "before_natural" and
        "domain"; or typos, {"before", "typed", "meant"}. Reports how often
        the target is among the first k words.
    One person's messages, as JSON
        {"learn": [...], "test": [...], "misspellings": [...]}. Reports the
        savings on "test"; how often a word that was learned at least twice,
        and is not in the dictionary, is offered within two letters; and how
        many of the misspellings are ever offered.
    """
    from predictor.evaluation.datasets import read_dataset
    from predictor.evaluation.runner import KeyboardOptions, evaluate_dataset
    from predictor.evaluation.settings import PredictorSettings
    from predictor.evaluation.simulator import build_tap_model
    from predictor.text_files import read_text

    if method != "words" and (skip_offered or phrases or no_corrections):
        raise click.UsageError("--skip-offered, --phrases and --no-corrections apply only to --verb words")
    tap_model = build_tap_model(groups, scatter, nearest)
    if method != "words" and tap_model:
        raise click.UsageError("--groups and --scatter apply only to --verb words")
    if method == "letters" and limit:
        raise click.UsageError("--limit does not apply to --verb letters")
    if method != "words" and plot_path:
        raise click.UsageError("--plot applies only to --verb words")
    if rows_path and plot_path and rows_path.resolve() == plot_path.resolve():
        raise click.UsageError("--rows and --plot name the same file")
    check_output_path("--rows", rows_path, [file, primer, *learn_paths])
    check_plot_path(plot_path, [file, primer, *learn_paths])
    language = select_language([file], language)
    dataset = read_dataset(locate_dataset(file))
    documents = tuple(map(read_text, learn_paths))
    settings = PredictorSettings(model, threads, primer, lexicon, profile, documents, language)
    keyboard = KeyboardOptions(
        style=("sentence" if current_sentence else "natural") if natural_context else "plain",
        limit=limit or (3 if method == "phrases" else 5),
        corrections=not no_corrections,
        skip_offered=skip_offered,
        phrases=phrases,
        history_length=history_length,
        tap_model=tap_model,
        sends_context=not no_context,
    )
    metrics, rows = evaluate_dataset(
        dataset,
        settings,
        keyboard,
        method=method,
        every=every,
        process_count=process_count,
        sweep_slots=bool(plot_path),
    )
    metrics["settings"]["file"] = str(file)
    print_metrics(metrics, as_json)
    if rows_path:
        try:
            rows_path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        except OSError as error:
            raise click.FileError(str(rows_path), error.strerror) from None
    if plot_path:
        from predictor.evaluation.plots import plot_evaluation

        plot_evaluation(metrics, plot_path)


@click.command()
@click.argument("files", nargs=-1, type=DATASET)
@click.option(
    "--transport",
    "transports",
    multiple=True,
    type=click.Choice([*TRANSPORTS, "all"]),
    help="Also type through a real backend process, and report what it adds to the library call. Repeatable.",
)
@click.option(
    "--pause-ms",
    type=click.IntRange(1, 10_000),
    help="Also type through each --transport with this pause between keys, as people do, and compare the "
    "CPU time per key with the library's.",
)
@click.option(
    "--stress",
    "scenarios",
    multiple=True,
    type=click.Choice([*STRESS_SCENARIOS, "all"]),
    help="Also measure every method through every interface (verbs), the cost of history, phrases and taps "
    "(features), typing after 2,000 characters and after 20 (long-text), fresh queries beside a busy process "
    "(busy-core), memory over a long session (memory), a server's CPU use between keys (idle), or learning a "
    "sentence and importing a million words (learning). Repeatable.",
)
@click.option(
    "--keystrokes",
    "keystroke_count",
    type=click.IntRange(4, 1_000_000),
    default=20_000,
    show_default=True,
    help="The length of the session in --stress memory.",
)
@click.option(
    "--plot",
    "plot_path",
    type=OUTPUT_FILE,
    help="Plot the distribution of latency to this image file. Requires the plot extra.",
)
@learn_option
@every_option
@options.model
@options.threads
@options.language
@options.profile
@options.as_json
def bench(
    files: tuple[Path | str, ...],
    transports: tuple[str, ...],
    pause_ms: int | None,
    scenarios: tuple[str, ...],
    keystroke_count: int,
    plot_path: Path | None,
    learn_paths: tuple[Path, ...],
    every: int,
    model: str,
    threads: int | None,
    language: str,
    profile: Path | None,
    as_json: bool,
) -> None:
    """Measure latency, start-up time and memory.

    Fresh latency is that of one query after a reset. Typing latency covers every query of a simulated
    typist, in order, with no idle-time work. Both use five slots, natural context and the default deadline.
    Start-up time is that of a whole `predictor suggest` process.

    FILES are text files to type and query files for fresh queries, in the formats of `evaluate`, or the names
    of its data sets, such as aac-dev. The default is a short built-in text.
    """
    from predictor.benchmark.report import format_legend
    from predictor.benchmark.runner import run_benchmark
    from predictor.evaluation.settings import PredictorSettings
    from predictor.text_files import read_text

    if pause_ms and not transports:
        raise click.UsageError("--pause-ms requires --transport")
    check_plot_path(plot_path, [*files, *learn_paths])
    language = select_language(files, language)
    documents = tuple(map(read_text, learn_paths))
    settings = PredictorSettings(model, threads, profile=profile, documents=documents, language=language)
    metrics = run_benchmark(
        [locate_dataset(file) for file in files],
        settings,
        every=every,
        transports=TRANSPORTS if "all" in transports else transports,
        pause_ms=pause_ms,
        scenarios=STRESS_SCENARIOS if "all" in scenarios else scenarios,
        keystroke_count=keystroke_count,
    )
    print_metrics(metrics, as_json)
    if not as_json:
        click.echo("\n" + format_legend(metrics))
    if plot_path:
        from predictor.evaluation.plots import plot_latency

        plot_latency(metrics, plot_path)


@click.command()
@click.argument("path_a", metavar="A.json", type=EXISTING_FILE)
@click.argument("path_b", metavar="B.json", type=EXISTING_FILE)
@click.option(
    "--lines",
    "line_count",
    type=click.IntRange(0),
    default=5,
    show_default=True,
    help="The number of lines to list as gaining most, and as losing most.",
)
@click.option(
    "--text",
    "text_path",
    type=EXISTING_FILE,
    help="The evaluated file, if it has moved, so that the listed lines are shown with their text.",
)
@click.option(
    "--plot",
    "plot_path",
    type=OUTPUT_FILE,
    help="Plot both runs and their difference to this image file. Requires the plot extra.",
)
@options.as_json
def compare(
    path_a: Path, path_b: Path, line_count: int, text_path: Path | None, plot_path: Path | None, as_json: bool
) -> None:
    """Compare two outputs of `evaluate --json`.

    Reports B minus A in keystroke savings, or in hit rate for a query file, with a paired bootstrap interval,
    and lists the lines that gained and lost most. Both runs must be on the same lines of the same text.
    """
    from predictor.evaluation.comparison import compare_runs, find_texts, format_comparison, read_run

    check_plot_path(plot_path, [path_a, path_b, text_path])
    run_a, run_b = read_run(path_a), read_run(path_b)
    comparison = compare_runs(run_a, run_b, line_count)
    if as_json:
        print_metrics(comparison, as_json)
    else:
        click.echo(format_comparison(comparison, find_texts([run_a, run_b], text_path)))
    if plot_path:
        from predictor.evaluation.plots import plot_comparison

        plot_comparison(run_a, run_b, comparison, plot_path)


def print_metrics(metrics: dict[str, Any], as_json: bool) -> None:
    """Print `metrics` to standard output, as JSON if `as_json` is true and otherwise as text tables."""
    from predictor.evaluation.report import format_report

    click.echo(json.dumps(metrics, indent=2) if as_json else format_report(metrics))
