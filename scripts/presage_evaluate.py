"""Measures Presage's keystroke savings with the simulated typist of `predictor evaluate`."""

from collections.abc import Collection
from pathlib import Path

import click
from peers.presage import open_presage

from predictor import Prediction, PredictorError
from predictor.cli import options
from predictor.cli.measure import every_option, print_metrics
from predictor.cli.measure_files import DATASET, EXISTING_FILE, locate_dataset
from predictor.errors import InputError
from predictor.evaluation.datasets import TextDataset, hash_texts, read_dataset
from predictor.evaluation.metrics import Metrics, compute_typing_metrics
from predictor.evaluation.report import show_progress
from predictor.evaluation.runner import KeyboardOptions, record_typing
from predictor.evaluation.simulator import Query
from predictor.results import Suggestion


@click.command()
@click.argument("file", type=DATASET)
@click.option(
    "--limit", type=click.IntRange(1, 32), default=5, show_default=True, help="The number of slots."
)
@click.option(
    "--database",
    "database_path",
    type=EXISTING_FILE,
    help="An n-gram database that replaces Presage's English one.",
)
@every_option
@options.as_json
def main(file: Path | str, limit: int, database_path: Path | None, every: int, as_json: bool) -> None:
    """Type FILE with Presage's suggestions, as `predictor evaluate FILE --natural-context` does with ours.

    FILE is a text file, a dialogue file or the name of a data set. Presage may repeat a suggestion, learns
    nothing, and is not sent a dialogue's earlier turns. `predictor compare` accepts the output of --json.
    """
    try:
        metrics = evaluate_presage(
            file, KeyboardOptions(limit=limit, corrections=False), database_path, every
        )
    except PredictorError as error:
        raise click.ClickException(str(error)) from None
    print_metrics(metrics, as_json)


def evaluate_presage(
    file: Path | str, keyboard: KeyboardOptions, database_path: Path | None, every: int
) -> Metrics:
    """Return the report of typing one line in `every` of the data set `file` with Presage."""
    dataset = read_dataset(locate_dataset(file))
    if not isinstance(dataset, TextDataset):
        raise InputError(f"{file} is neither a text file nor a dialogue file")
    lines = dataset.sample_lines(every)
    with open_presage(keyboard.limit, database_path) as presage:

        def predict(query: Query, excluded_words: Collection[str]) -> Prediction:
            suggestions = tuple(Suggestion(word, 0) for word in presage.predict(query.before, query.prefix))
            return Prediction(suggestions, query.prefix, space_before=False, exact=False, timed_out=False)

        groups = [record_typing(predict, keyboard, line) for line in show_progress(lines, "presage")]
    metrics = compute_typing_metrics(lines, groups, keyboard.limit)
    del metrics["exact"]  # a property of predictor's search
    settings = {"model": "presage", "database": database_path and str(database_path), **keyboard.describe()}
    return metrics | {
        "text_sha256": hash_texts(line.text for line in lines),
        "settings": settings | {"verb": "words", "every": every, "file": str(file)},
    }


if __name__ == "__main__":
    main()
