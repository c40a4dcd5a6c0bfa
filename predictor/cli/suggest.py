"""`predictor suggest` and `predictor info`."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from predictor import Predictor
from predictor.cli import options
from predictor.directories import get_cache_directory, get_profile_directory
from predictor.engine import kernels
from predictor.engine.model import get_default_thread_count
from predictor.request import MAX_LIMIT
from predictor.spelling.key_events import Tap
from predictor.text_files import STANDARD_INPUT, read_text


# Extra arguments are rejected in the function, because Click's own error message would quote the typed text.
@click.command(context_settings={"allow_extra_args": True})
@click.argument("text", required=False)
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_LIMIT),
    default=5,
    show_default=True,
    help="The maximum number of suggestions.",
)
@click.option(
    "--corrections/--no-corrections", default=True, show_default=True, help="Correct typos and misspellings."
)
@click.option("--phrases", is_flag=True, help="Also suggest phrases and whole messages.")
@click.option(
    "--history",
    multiple=True,
    metavar="SPEAKER:TEXT",
    help="An earlier turn, or a JSON list of turns. Repeatable, oldest first. The user is the speaker 'me'.",
)
@click.option("--topic", help="The topic of the text.")
@click.option(
    "--taps",
    metavar="KEYS",
    help="Key presses after TEXT: each key's letters, as in 'wxyz,abc,tuv', or a JSON list of taps.",
)
@click.option("--after", help="The text after the cursor.")
@options.as_json
@options.model
@options.threads
@options.profile
@options.language
@options.primer
@options.lexicon
def suggest(
    text: str | None,
    limit: int,
    corrections: bool,
    phrases: bool,
    history: tuple[str, ...],
    topic: str | None,
    taps: str | None,
    after: str | None,
    as_json: bool,
    model: str,
    threads: int | None,
    profile: Path | None,
    language: str,
    primer: Path | None,
    lexicon: str,
) -> None:
    """Print suggestions for a cursor at the end of TEXT.

    Without TEXT, read standard input and ignore its final line break.
    """
    if click.get_current_context().args:
        raise click.UsageError("TEXT must be a single argument; put it in quotes")
    if text is None:
        text = read_text(STANDARD_INPUT).removesuffix("\n")
    turns = [turn for value in history for turn in _parse_history_option(value)]
    parsed_taps = _parse_taps_option(taps or "")
    predictor = Predictor(
        model,
        threads=threads,
        language=language,
        primer=primer,
        lexicon=lexicon,
        profile=profile or get_profile_directory(),
    )
    prediction = predictor.predict(
        text,
        limit,
        history=turns,
        topic=topic,
        taps=parsed_taps,
        after=after,
        phrases=phrases,
        corrections=corrections,
    )
    for line in [json.dumps(asdict(prediction))] if as_json else prediction.words:
        click.echo(line.encode())


def _parse_history_option(value: str) -> list[dict[str, str]]:
    """Return the turns in one --history `value`, which is either "SPEAKER:TEXT" or a JSON list."""
    if value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(value))
    elif ":" in value:
        speaker, _, text = value.partition(":")
        return [{"speaker": speaker.strip(), "text": text}]
    raise click.UsageError("--history must be SPEAKER:TEXT or a JSON list of turns")


def _parse_taps_option(value: str) -> list[Tap]:
    """Return the taps in the --taps `value`, which is either comma-separated keys or a JSON list."""
    if not value.lstrip().startswith("["):
        return list(value.replace(",", " ").split())
    try:
        return list(json.loads(value))
    except ValueError, RecursionError:
        raise click.UsageError(
            "--taps must be each key's letters, separated by commas, or a JSON list"
        ) from None


@click.command()
@options.as_json
@options.threads
@options.profile
def info(as_json: bool, threads: int | None, profile: Path | None) -> None:
    """Print the version, the selected kernel, the thread count and the directories."""
    from importlib.metadata import version

    fields = {
        "version": version("predictor"),
        "kernel": kernels.select_kernel(),
        "available": " ".join(kernels.list_available_kernels()),
        "threads": threads or get_default_thread_count(),
        "cache": str(get_cache_directory()),
        "profile": str(profile or get_profile_directory()),
    }
    click.echo(
        json.dumps(fields) if as_json else "\n".join(f"{name:<10} {value}" for name, value in fields.items())
    )
