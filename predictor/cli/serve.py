"""The commands that run a backend for keyboards. They import lazily, so that other commands start quickly."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from predictor.cli import options

if TYPE_CHECKING:
    from predictor.serve.scheduler import SessionPool


def _start_logging(context: click.Context, option: click.Parameter, log_path: Path | None) -> None:
    if log_path:
        from predictor.serve.log import start_logging

        start_logging(log_path)


sessions_option = click.option(
    "--sessions",
    "capacity",
    type=click.IntRange(1, 256),
    default=12,
    show_default=True,
    help="The maximum number of sessions that keep their caches.",
)
port_option = click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 selects a free port."
)
log_option = click.option(
    "--log",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="PREDICTOR_LOG",
    show_envvar=True,
    expose_value=False,
    callback=_start_logging,
    help="A file that records each request's name, outcome and duration. It never contains typed text.",
)


def add_predictor_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the options that `open_session_pool` takes, except --sessions."""
    command = options.language(options.primer(options.lexicon(command)))
    return options.model(options.threads(options.profile(command)))


@contextmanager
def open_session_pool(
    model: str,
    threads: int | None,
    profile: Path | None,
    language: str,
    primer: Path | None,
    lexicon: str,
    capacity: int = 1,
) -> Iterator[SessionPool]:
    """Yield a pool of up to `capacity` sessions, which share one `model` and one `profile`.

    The arguments are the values of the command-line options. The `primer` and `lexicon` files are read once.
    """
    from predictor import Model, Predictor, Profile
    from predictor.directories import get_profile_directory
    from predictor.language.language import load_language
    from predictor.serve.scheduler import SessionPool

    shared_language = load_language(language).customize(primer, lexicon)
    with Profile(
        profile or get_profile_directory(), language=shared_language, strict=False
    ) as shared_profile:
        shared_model = Model.load(model, threads=threads)

        def create_predictor() -> Predictor:
            return Predictor(shared_model, language=shared_language, profile=shared_profile)

        with closing(SessionPool(create_predictor, capacity)) as sessions:
            yield sessions


@click.command()
@port_option
@log_option
@add_predictor_options
def keyboard(port: int, **settings: Any) -> None:
    """Open the keyboard page in the browser, and start its server if needed."""
    from predictor.serve import launcher

    with launcher.claim_keyboard_server(port) as (url, listener):
        browser_thread = launcher.open_browser(url)  # the browser starts while FastAPI and the model load
        if not listener:
            click.echo(f"The keyboard is already at {url}")
            browser_thread.join()
            return
        click.echo("Starting. The first time takes longer.")
        from predictor.serve.access_control import AccessPolicy
        from predictor.serve.http import serve_http

        with open_session_pool(**settings) as sessions:
            message = "Keep this window open while you type. The keyboard is at"
            serve_http(sessions, listener, AccessPolicy(), lambda url: click.echo(f"{message} {url}"))


@click.command()
@port_option
@click.option("--host", default="127.0.0.1", show_default=True, help="A non-loopback host requires a token.")
@click.option("--token", envvar="PREDICTOR_TOKEN", show_envvar=True, help="A secret that clients must send.")
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="URL",
    help="A web origin that may predict and learn. Repeatable.",
)
@click.option(
    "--manage-origin",
    multiple=True,
    metavar="URL",
    help="A web origin that may also list, export, import and erase the profile. Repeatable.",
)
@sessions_option
@log_option
@add_predictor_options
def serve(
    port: int,
    host: str,
    token: str | None,
    allow_origin: tuple[str, ...],
    manage_origin: tuple[str, ...],
    **settings: Any,
) -> None:
    """Serve the HTTP API and the keyboard page."""
    from predictor.serve.access_control import AccessPolicy, parse_origin
    from predictor.serve.http import serve_http
    from predictor.serve.listener import open_listener

    policy = AccessPolicy(
        host=host,
        token=token,
        allowed_origins=tuple(map(parse_origin, allow_origin)),
        management_origins=tuple(map(parse_origin, manage_origin)),
    )
    with open_listener(host, port) as listener, open_session_pool(**settings) as sessions:
        serve_http(sessions, listener, policy, lambda url: click.echo(f"Ctrl-C stops. Serving at {url}"))


@click.command()
@sessions_option
@log_option
@add_predictor_options
def stream(**settings: Any) -> None:
    """Serve the native API as JSON lines on standard input and output."""
    from predictor.serve.json_lines import serve_json_lines
    from predictor.serve.stdio import reserve_standard_streams

    with reserve_standard_streams() as streams, open_session_pool(**settings) as sessions:
        serve_json_lines(sessions, *streams)


@click.command()
@log_option
@add_predictor_options
def bridge(**settings: Any) -> None:
    """Run as Switchify PC's helper process."""
    from predictor.errors import PredictorError, is_closed_pipe
    from predictor.serve.messages import report_error
    from predictor.serve.stdio import reserve_standard_streams
    from predictor.serve.switchify import serve_bridge

    with reserve_standard_streams() as streams, open_session_pool(**settings) as sessions:
        try:
            serve_bridge(sessions, *streams)
        except Exception as error:
            if is_closed_pipe(error):
                raise
            raise PredictorError(report_error(error)) from None


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@options.model
def bundle(directory: Path, model: str) -> None:
    """Write a model bundle for predictor-worker into DIRECTORY."""
    from predictor.serve.bundle import write_bundle

    write_bundle(model, directory)
    click.echo(directory)
