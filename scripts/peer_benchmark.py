"""Compares predictor's speed with llama.cpp's and ONNX Runtime's. Requires the `peers` extra."""

from pathlib import Path

import click
from peers import passes, plot, queries
from peers.llama import LlamaContext

from predictor import PredictorError
from predictor.benchmark.latency import build_warm_predictor
from predictor.benchmark.report import get_cpu_name
from predictor.benchmark.runner import read_inputs
from predictor.cli import options
from predictor.cli.measure import every_option, learn_option, print_metrics
from predictor.cli.measure_files import EXISTING_FILE
from predictor.evaluation.metrics import Metrics
from predictor.evaluation.settings import PredictorSettings
from predictor.text_files import read_text

SECTIONS = ("fresh", "typing", "breakdown", "passes", "products")
PLOTTED_SECTIONS = {"fresh", "typing", "breakdown"}


@click.command()
@click.argument("files", nargs=-1, type=EXISTING_FILE)
@click.option(
    "--section",
    "sections",
    multiple=True,
    type=click.Choice(SECTIONS),
    help="Run only this section. Repeatable.",
)
@click.option(
    "--plot",
    "plot_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save a PNG plot to this file.",
)
@every_option
@learn_option
@options.model
@options.threads
@options.as_json
def main(
    files: tuple[Path, ...],
    sections: tuple[str, ...],
    plot_path: Path | None,
    every: int,
    learn_paths: tuple[Path, ...],
    model: str,
    threads: int | None,
    as_json: bool,
) -> None:
    """Time predictor and its peers in alternating blocks, on the same model and threads.

    FILES are query files, for fresh contexts, and text files, for typing; the default is a built-in text.
    The whole `predict` call is timed, against only the time that Switchify's search spends in `llama_decode`.
    Build llama-cpp-python for the instruction set of predictor's kernel, which PREDICTOR_KERNEL can select.

    \b
    fresh      one query after a reset
    typing     every query of a simulated typist; each system has its own
    breakdown  predictor's milliseconds by stage, against the time to read the weights
    passes     a whole pass of 1, 8, 16 and 32 rows, against llama.cpp's
    products   a pass's matmuls, against ONNX Runtime's
    """
    selected_sections = set(sections or SECTIONS) | (PLOTTED_SECTIONS if plot_path else set())
    try:
        settings = PredictorSettings(model, threads, documents=tuple(map(read_text, learn_paths)))
        report = run_sections(settings, files, every, selected_sections)
    except PredictorError as error:
        raise click.ClickException(str(error)) from None
    print_metrics(report, as_json)
    if plot_path:
        plot.save_plot(report, plot_path)


def run_sections(
    settings: PredictorSettings, files: tuple[Path, ...], every: int, sections: set[str]
) -> Metrics:
    """Return the report for the named `sections`, measured on one line or query in `every` of `files`."""
    lines, fresh_queries = read_inputs(files, every)
    model = settings.load_model()
    predictor = build_warm_predictor(settings, model)
    llamas = [LlamaContext(model.path, model.threads, flash_attention) for flash_attention in (False, True)]
    report: Metrics = {"settings": settings.describe(model) | {"cpu": get_cpu_name(), "every": every}}
    if sections & {"fresh", "typing"}:
        peer = queries.select_fastest_peer(llamas, fresh_queries)
        report["settings"]["peer_flash_attention"] = peer.llama.flash_attention
        if "fresh" in sections:
            report["fresh"] = queries.compare_fresh_queries(peer, predictor, fresh_queries)
        if "typing" in sections:
            report["typing"] = queries.compare_typing(peer, predictor, lines)
    if "breakdown" in sections:
        report["breakdown_ms"] = queries.measure_stages(predictor, lines, fresh_queries)
    if "passes" in sections:
        report["pass_by_rows"] = passes.compare_passes(model, llamas)
    if "products" in sections:
        report["products_by_rows"] = passes.compare_matmuls(model)
    return report


if __name__ == "__main__":
    main()
