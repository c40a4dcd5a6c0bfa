"""The `predictor` command."""

import errno
import gc
from typing import Any

import click

from predictor.cli import documents, measure, model, profile, repair, serve, suggest
from predictor.errors import PredictorError, is_closed_pipe


class CommandGroup(click.Group):
    """The root command group, which reports expected errors as one line without a traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        gc.freeze()  # objects created by imports are never garbage, and scanning them slows the exit
        # On Windows, Click would expand *, ~ and %NAME% in typed text, even inside quotes.
        return super().main(*args, windows_expand_args=False, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PredictorError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if is_closed_pipe(error):
                raise BrokenPipeError(errno.EPIPE, error.strerror) from None  # Click exits silently
            raise click.ClickException(str(error)) from None


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="predictor")
def main() -> None:
    """An offline word predictor for on-screen, switch-access and AAC keyboards."""


profile.profile.add_command(documents.learn_documents)
profile.profile.add_command(documents.teach_entries)
for command in (
    suggest.suggest,
    suggest.info,
    serve.keyboard,
    serve.serve,
    serve.stream,
    serve.bridge,
    serve.bundle,
    measure.evaluate,
    measure.bench,
    measure.compare,
    model.model,
    profile.profile,
):
    main.add_command(command)
profile.profile.add_command(repair.repair_profile)
