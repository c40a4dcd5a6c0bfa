"""The entry point of both of the app's executables, `predictor` and `predictor-worker`."""

import multiprocessing
import os
import sys
from pathlib import Path

import click


def main() -> None:
    multiprocessing.freeze_support()  # in a worker or a resource tracker, this runs it and exits
    if sys.platform == "linux":  # the browser must load the system's libraries, not the app's
        os.environ["LD_LIBRARY_PATH"] = os.environ.get("LD_LIBRARY_PATH_ORIG", "")

    match [Path(sys.executable).stem, *sys.argv[1:]]:
        case ["predictor-worker", *_]:
            from predictor.serve import switchify

            switchify.main()
        case [_]:
            try:
                run_cli(["keyboard"])
            except SystemExit as exit_request:
                if exit_request.code:
                    click.pause()  # otherwise a double-clicked app's console closes before the error is read
                raise
        case [_, *arguments]:
            run_cli(arguments)


def run_cli(arguments: list[str]) -> None:
    from predictor import cli

    cli.main(arguments, prog_name="predictor")


if __name__ == "__main__":
    main()
