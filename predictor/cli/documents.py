"""`predictor profile learn` and `teach`: import files into the profile."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from predictor import text_files
from predictor.cli import options
from predictor.cli.profile import FILE_TYPE, format_sections, open_profile, print_section
from predictor.errors import InputError
from predictor.language.language import load_language

if TYPE_CHECKING:
    from predictor.profile.profile import Profile

# The option of `profile learn` that resolves each error.
OPTION_BY_ERROR_CODE = {"speaker_required": "--speaker", "column_required": "--column"}

paths_argument = click.argument("paths", metavar="[FILE]...", nargs=-1, type=FILE_TYPE)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be stored, and store nothing.")


@click.command("learn")
@paths_argument
@click.option("--speaker", metavar="NAME", help="Learn only this person's messages, from a chat or mail.")
@click.option("--column", metavar="NAME", help="Learn this column of a table, given by name or number.")
@dry_run_option
@options.language
@options.profile
def learn_documents(
    paths: tuple[Path, ...],
    speaker: str | None,
    column: str | None,
    dry_run: bool,
    language: str,
    profile: Path | None,
) -> None:
    """Learn from files or standard input.

    The input may be one message per line, a chat, mail, a table, a board or a word list.
    Learning the same text again has no effect.
    """
    from predictor.importers import documents

    try:
        parsed_documents = _parse_files(
            paths, lambda text, suffix, data: documents.parse_document(text, speaker, column, suffix, data)
        )
        messages_by_document = documents.select_messages(parsed_documents, speaker)
    except InputError as error:
        if option := OPTION_BY_ERROR_CODE.get(error.code):
            raise InputError(f"{error} (use {option})", code=error.code) from None
        raise
    with _open_profile_for_update(profile, language, dry_run) as user_profile:
        initial_count = user_profile.learned_word_count
        for messages in messages_by_document:
            user_profile.import_messages(messages)
        total_count = user_profile.learned_word_count
        action = "Would learn" if dry_run else "Learned"
        click.echo(f"{action} {total_count - initial_count:,} words; {total_count:,} in all.")
        if not user_profile.learning:
            click.echo("Learning is off; `predictor profile set learning on` turns it on.")


@click.command("teach")
@paths_argument
@dry_run_option
@options.language
@options.profile
def teach_entries(paths: tuple[Path, ...], dry_run: bool, language: str, profile: Path | None) -> None:
    """Store words, names and messages exactly as written, from files or standard input.

    The input may be one entry per line, a table of entries and shortcuts, an Open Board Format board, or a
    word list from a keyboard or a spelling checker.
    """
    from predictor.importers import documents
    from predictor.profile.teaching import is_valid_shortcut

    entries_by_file = _parse_files(paths, lambda text, suffix, _: documents.parse_entries(text, suffix))
    entries = list(dict.fromkeys(entry for file_entries in entries_by_file for entry in file_entries))
    invalid_shortcuts = {
        shortcut
        for _, shortcut in entries
        if shortcut and not is_valid_shortcut(shortcut, load_language(language).orthography)
    }
    with _open_profile_for_update(profile, language, dry_run) as user_profile:
        user_profile.teach_all(
            (text, "" if shortcut in invalid_shortcuts else shortcut) for text, shortcut in entries
        )
        action = "Would teach" if dry_run else "Taught"
        click.echo(f"{action} {len(entries):,} {'entry' if len(entries) == 1 else 'entries'}.")
    if invalid_shortcuts:
        print_section(
            "Shortcuts left out, as they are not one run of letters and digits", sorted(invalid_shortcuts)
        )


@contextmanager
def _open_profile_for_update(directory: Path | None, language: str, dry_run: bool) -> Iterator[Profile]:
    """Yield the profile in `directory` or, for a `dry_run`, an in-memory copy of it.

    After a dry run, print the lines of the copy's listing that are new or changed.
    """
    from predictor.profile.profile import Profile

    with open_profile(directory, language) as user_profile:
        if not dry_run:
            yield user_profile
            return
        with Profile(language=language) as profile_copy:
            profile_copy.restore(user_profile.export())
            initial_sections = format_sections(profile_copy.listing())
            yield profile_copy
            for heading, lines in format_sections(profile_copy.listing()).items():
                initial_lines = set(initial_sections[heading])
                if new_lines := [line for line in lines if line not in initial_lines]:
                    print_section(heading, new_lines)


def _parse_files[T](paths: Iterable[Path], parse: Callable[[str, str, bytes], T]) -> list[T]:
    """Return `parse(text, suffix, data)` for each document in `paths`, which default to standard input.

    An `InputError` from `parse` is raised again with the same code, and the document's name as a prefix.
    """
    from predictor.importers.files import read_documents

    results = []
    for path in paths or [text_files.STANDARD_INPUT]:
        for name, text, suffix, data in read_documents(path, partial(click.echo, err=True)):
            try:
                results.append(parse(text, suffix, data))
            except InputError as error:
                raise InputError(f"{name}: {error}", code=error.code) from None
    return results
