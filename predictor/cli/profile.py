"""`predictor profile`: manage the user's own words. `documents.py` has `learn` and `teach`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from predictor import text_files
from predictor.cli import options
from predictor.directories import get_profile_directory, write_atomically
from predictor.language.language import DEFAULT_LANGUAGE
from predictor.profile.snapshot import SETTING_VALUES

if TYPE_CHECKING:
    from predictor.profile.profile import Profile

FILE_TYPE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)

words_argument = click.argument("words", nargs=-1, required=True)
undo_option = click.option("--undo", is_flag=True, help="Remove the words from this list.")


@click.group("profile")
def profile() -> None:
    """Teach, list and remove your own words."""


@profile.command("list")
@options.language
@options.profile
@options.as_json
def list_contents(language: str, profile: Path | None, as_json: bool) -> None:
    """Show everything that is stored, including which words are not offered and why."""
    with open_profile(profile, language) as user_profile:
        listing = user_profile.listing()
    if as_json:
        click.echo(json.dumps(listing))
        return
    for heading, lines in format_sections(listing).items():
        print_section(heading, lines)


@profile.command("forget")
@words_argument
@options.language
@options.profile
def forget_words(words: tuple[str, ...], language: str, profile: Path | None) -> None:
    """Delete words, taught entries or messages from the disk.

    Put an entry or message of several words in quotes. Forgetting a shortcut deletes its entry.
    """
    with open_profile(profile, language) as user_profile:
        for position, word in enumerate(words, 1):
            if not user_profile.forget(word):
                position_label = f" number {position}" if len(words) > 1 else ""
                click.echo(f"Nothing matched{position_label}; see `predictor profile list`.")
            if entries := user_profile.find_entries(word):
                print_section("Kept, because they were taught; forget each one to remove it", entries)


@profile.command("set")
@click.argument("name", type=click.Choice(list(SETTING_VALUES)))
@click.argument("value")
@options.profile
def change_setting(name: str, value: Any, profile: Path | None) -> None:
    """Set the filter to standard, child or off, or learning to on or off."""
    if value not in SETTING_VALUES[name]:
        raise click.UsageError(f"{name} must be one of {', '.join(SETTING_VALUES[name])}")
    with open_profile(profile) as user_profile:
        if name == "filter":
            user_profile.set(filter=value)
        else:
            user_profile.set(learning=value == "on")


@profile.command("block")
@words_argument
@undo_option
@options.language
@options.profile
def block_words(words: tuple[str, ...], undo: bool, language: str, profile: Path | None) -> None:
    """Never offer these words or their inflections.

    Another language keeps a word that is common in both, as "die" is in English and German.
    """
    with open_profile(profile, language) as user_profile:
        for word in words:
            if undo:
                _remove_from_list(user_profile, word, user_profile.blocked, "blocked")
            else:
                user_profile.block(word)


@profile.command("allow")
@words_argument
@undo_option
@options.profile
def allow_words(words: tuple[str, ...], undo: bool, profile: Path | None) -> None:
    """Offer these words, even if the lexicon lacks them or the filter hides them."""
    with open_profile(profile) as user_profile:
        for word in words:
            if undo:
                _remove_from_list(user_profile, word, user_profile.allowed, "allowed")
            else:
                user_profile.allow(word)


@profile.command("export")
@click.argument("file", type=FILE_TYPE, default="-")
@options.profile
def export_profile(file: Path, profile: Path | None) -> None:
    """Write the profile as JSON, to a file that only you can read or to standard output."""
    from predictor.profile.database import DATABASE_FILE_NAME

    with open_profile(profile) as user_profile:
        text = json.dumps(user_profile.export())
    if file == Path("-"):
        click.echo(text)
        return
    if file.name.startswith(DATABASE_FILE_NAME):
        raise click.ClickException(f"{file.name} is reserved for a profile's database; choose another name")
    try:
        _write_private_file(file, text + "\n")
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None


@profile.command("import")
@click.argument("file", type=FILE_TYPE, default="-")
@options.profile
def import_profile(file: Path, profile: Path | None) -> None:
    """Merge an exported profile, from a file or standard input."""
    from predictor.profile.export import MAX_EXPORT_BYTES

    text = text_files.read_text(file, MAX_EXPORT_BYTES)
    try:
        data = json.loads(text)
    except ValueError, RecursionError:
        raise click.ClickException("this is not an exported profile; for text, use `profile learn`") from None
    with open_profile(profile) as user_profile:
        user_profile.restore(data)


@profile.command("clear")
@click.confirmation_option("--yes", prompt="Remove all that was learned, taught, blocked and allowed?")
@options.profile
def clear_profile(profile: Path | None) -> None:
    """Remove everything from the profile except its settings."""
    with open_profile(profile) as user_profile:
        user_profile.clear()


def open_profile(directory: Path | None, language: str = DEFAULT_LANGUAGE) -> Profile:
    """Open the profile in `directory`, or the default profile if `directory` is None."""
    from predictor.profile.profile import Profile

    return Profile(directory or get_profile_directory(), language=language)


def format_sections(listing: dict[str, Any]) -> dict[str, list[str]]:
    """Format `listing`, the result of `Profile.listing`, as lines of text keyed by section heading."""
    settings = listing["settings"]
    return {
        "Words": [f"{count:>6}  {word}" for word, count in listing["words"].items()],
        "Not offered": [f"{word}: {reason}" for word, reason in listing["withheld"].items()],
        "Messages": [f"{count:>6}  {text}" for text, count in listing["messages"].items()],
        "Taught": [
            entry["text"] + (f"  (shortcut: {entry['shortcut']})" if entry["shortcut"] else "")
            for entry in listing["taught"]
        ],
        **{name.capitalize(): listing[name] for name in ("blocked", "allowed", "sentences")},
        "Settings": [f"filter {settings['filter']}", f"learning {'on' if settings['learning'] else 'off'}"],
    }


def print_section(heading: str, lines: list[str]) -> None:
    """Print `heading` with the line count, then the indented `lines`, in UTF-8 regardless of the locale."""
    click.echo("\n  ".join([f"{heading} ({len(lines):,})", *lines]).encode())


def _write_private_file(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as a file that only its owner can read.

    A failed write, as on a full disk, leaves an existing file intact. A pipe or device is written to directly
    and a symbolic link is followed, so that none of them is replaced.
    """
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    with write_atomically(path.resolve(), mode=0o600) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def _remove_from_list(user_profile: Profile, word: str, list_words: frozenset[str], list_name: str) -> None:
    """Remove `word` from the blocklist or allowlist called `list_name`, whose contents are `list_words`.

    `Profile.unlist` removes a word from either list, so a word that is not in `list_words` is an error:
    `allow --undo` must not unblock a word, nor `block --undo` remove an allowed one.
    """
    from predictor.text.normalization import normalize_word

    if normalize_word(word.strip()) not in list_words:
        raise click.ClickException(f"that word is not {list_name}; see `predictor profile list`")
    user_profile.unlist(word)
