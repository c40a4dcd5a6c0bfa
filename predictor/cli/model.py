"""`predictor model`: download models and locate their files."""

import click

from predictor.cli import options

name_argument = click.argument("name", required=False)


@click.group()
def model() -> None:
    """Download, locate and list models."""


@model.command("get")
@name_argument
@options.model
def get_model(name: str | None, model: str) -> None:
    """Download and prepare a model, so that later commands work offline."""
    from predictor import Model

    loaded_model = Model.load(name or model, threads=1)
    loaded_model.close()
    click.echo(f"Ready: {loaded_model.path}")


@model.command("path")
@name_argument
@options.model
def print_model_path(name: str | None, model: str) -> None:
    """Print the path of a model's GGUF file, downloading the model if necessary."""
    from predictor.model.registry import locate_model

    click.echo(locate_model(name or model).resolve())


@model.command("list")
def list_models() -> None:
    """List the models that have a short name."""
    from predictor.model.registry import load_manifests

    for short_name, manifest in load_manifests().items():
        status = "fetched" if manifest.path.exists() else "not fetched"
        click.echo(f"{short_name:<14}{status:<13}{manifest.repository}: {manifest.description}")
