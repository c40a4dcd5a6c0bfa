"""`predictor profile repair`: rebuild a corrupt profile."""

from pathlib import Path

import click

from predictor.cli import options
from predictor.directories import get_profile_directory

# Carers read these texts, so they avoid technical terms.
LABEL_BY_TABLE = {
    "words": "Learned words",
    "pairs": "Word pairs",
    "messages": "Whole messages",
    "taught": "Taught entries",
    "listed": "Blocked and allowed words",
}
WARNING_BY_TABLES = {
    ("listed",): "Blocked and allowed words may have been lost, so A BLOCKED WORD MAY BE SUGGESTED AGAIN."
    " Check them with `predictor profile list`.",
    ("taught",): "Taught entries may have been lost. Check them with `predictor profile list`.",
    ("spellings", "words", "pairs", "compounds", "messages", "sentences", "word_languages"): (
        "Some of what was learned may have been lost. It will be learned again as it is used."
    ),
    ("hashes", "marks"): "Part of the record of what was already learned may have been lost. Do not learn"
    " the same documents again: something that was said once could count twice, and be suggested.",
}


@click.command("repair")
@options.profile
def repair_profile(profile: Path | None) -> None:
    """Save all that can be read of a damaged profile.

    The original file is kept beside the repaired one. A profile that is not damaged is not changed.
    """
    from predictor.profile import repair

    if not (result := repair.repair_profile(profile or get_profile_directory())):
        click.echo("The profile is not damaged, and was not changed.")
        return
    click.echo("The profile was repaired. It now holds:")
    for table, label in LABEL_BY_TABLE.items():
        click.echo(f"  {label}: {result.row_counts[table]:,}")
    warnings = [
        f"The {name} setting may have been lost, so it is now `{value}`, to be safe."
        f" Change it with `predictor profile set {name}`."
        for name, value in result.reset_settings.items()
    ] + [text for tables, text in WARNING_BY_TABLES.items() if result.incomplete_tables.intersection(tables)]
    for warning in warnings:
        click.echo(f"Warning: {warning}")
    if not (result.reset_settings or result.incomplete_tables & {"listed", "taught"}):
        click.echo("No sign was found that a blocked word, a setting or a taught entry was lost.")
    click.echo(
        f"The damaged file was kept as {click.format_filename(result.backup_path)}\n"
        "It still holds your words, and `forget` and `clear` do not reach it. When you no longer need it,"
        " delete it and any file whose name starts the same way."
    )
