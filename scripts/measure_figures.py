"""Measures the figures in README.md and docs/ from one commit, and prints them as Markdown."""

from pathlib import Path

import click
from figures import quality, speed
from figures.session import ROOT, Session, describe_conditions
from figures.tables import format_table

from predictor import PredictorError

SECTIONS = {  # name: (the page that has its figures, the function that measures them)
    "savings": ("docs/evaluation.md", quality.measure_savings),
    "presage": ("docs/evaluation.md", quality.measure_presage),
    "conversation": ("docs/evaluation.md", quality.measure_conversation),
    "hit-rates": ("docs/evaluation.md", quality.measure_hit_rates),
    "letters-phrases": ("docs/evaluation.md", quality.measure_letters_and_phrases),
    "mistakes": ("docs/evaluation.md", quality.measure_mistakes),
    "taps": ("docs/evaluation.md", quality.measure_taps),
    "learning": ("docs/evaluation.md", quality.measure_learning),
    "languages": ("docs/languages.md", quality.measure_languages),
    "larger-model": ("docs/languages.md", quality.measure_larger_model),
    "language-speed": ("docs/languages.md", speed.measure_language_speed),
    "peers": ("docs/generation-performance.md", speed.measure_peers),
    "methods": ("docs/generation-performance.md", speed.measure_methods),
    "cpu-time": ("docs/generation-performance.md", speed.measure_cpu_time),
    "agreement": ("docs/models.md", speed.measure_agreement),
    "summary": ("README.md", speed.measure_summary),
}


@click.command()
@click.argument(
    "data_directory", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
)
@click.option(
    "--section",
    "section_names",
    multiple=True,
    type=click.Choice(list(SECTIONS)),
    help="Measure only this section. Repeatable.",
)
@click.option(
    "--sample",
    "sampling_stride",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Use one Nth of each figure's lines, for a quick check of the script.",
)
@click.option(
    "--processes",
    "process_count",
    type=click.IntRange(1, 64),
    default=1,
    help="The number of worker processes for each evaluation. Timings always run alone.",
)
@click.option(
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="The directory for the results.  [default: one for this commit and kernel, in build/figures]",
)
def main(
    data_directory: Path,
    section_names: tuple[str, ...],
    sampling_stride: int,
    process_count: int,
    output_directory: Path | None,
) -> None:
    """Measure the documented figures on the files in DATA_DIRECTORY, and print them as the docs' tables.

    Each result is stored as soon as it is measured, so the same command resumes an interrupted run. A section
    that fails does not stop the others, but makes the exit status 1.
    """
    try:
        conditions = describe_conditions(sampling_stride)
        default_name = "{commit}-{kernel}-sample-{sampling_stride}".format_map(conditions)
        output_directory = output_directory or ROOT / "build" / "figures" / default_name
        session = Session(data_directory, output_directory, conditions, process_count)
        session.record_conditions()
        click.echo(f"Storing the results in {output_directory}", err=True)
        click.echo(format_table([name.replace("_", " ") for name in conditions], [list(conditions.values())]))
        if sampling_stride > 1:
            click.echo("\n**These figures are from a sample. Do not copy them into the docs.**")
        failed_names = [name for name in section_names or SECTIONS if not print_section(session, name)]
    except PredictorError as error:
        raise click.ClickException(str(error)) from None
    if failed_names:
        raise click.ClickException(f"these sections were not measured: {', '.join(failed_names)}")


def print_section(session: Session, name: str) -> bool:
    """Print the figures of the section `name`, or why they are missing, and return whether it succeeded."""
    page, measure_section = SECTIONS[name]
    click.echo(f"\n## {name} ({page})")
    try:
        for block in measure_section(session):
            click.echo(f"\n{block}")
    except PredictorError as error:
        if error.code == "conditions_changed":
            raise
        click.echo(f"\nNot measured: {error}")
        return False
    return True


if __name__ == "__main__":
    main()
