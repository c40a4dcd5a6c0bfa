"""Click options that several commands share."""

from pathlib import Path

import click

from predictor.language.language import BUILT_IN_LEXICON, DEFAULT_LANGUAGE, list_language_codes
from predictor.model.registry import DEFAULT_MODEL


def _get_only_model(context: click.Context, parameter: click.Parameter, models: tuple[str, ...]) -> str:
    """Return the single value of `--model`. By default, Click would silently keep the last of several."""
    if len(models) > 1:
        raise click.UsageError(f"--model was given {len(models)} times, but a command uses one model")
    return models[0]


model = click.option(
    "--model",
    multiple=True,
    callback=_get_only_model,
    default=[DEFAULT_MODEL],
    show_default=True,
    help="A model name, a GGUF file, a Hugging Face directory or a repository id.",
)
threads = click.option(
    "--threads",
    type=click.IntRange(1, 64),
    help="The number of threads for the model.  [default: the number of cores, at most 4]",
)
profile = click.option(
    "--profile",
    type=click.Path(file_okay=False, path_type=Path),
    help="The profile directory, which stores the user's own words.",
)
language = click.option(
    "--language",
    type=click.Choice(list_language_codes(), case_sensitive=False),
    default=DEFAULT_LANGUAGE,
    show_default=True,
    envvar="PREDICTOR_LANGUAGE",
    show_envvar=True,
    help="The language being typed.",
)
primer = click.option(
    "--primer",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A text file of sample messages, one per line, that replaces the built-in primer.",
)
lexicon = click.option(
    "--lexicon", default=BUILT_IN_LEXICON, show_default=True, help="A text file of words, or 'none'."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
