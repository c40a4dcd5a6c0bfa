"""Interpretation of a table's columns, as messages with their senders or as entries with their shortcuts."""

from collections import Counter

from predictor.errors import InputError
from predictor.importers.patterns import compile_term_pattern
from predictor.importers.speakers import (
    BLANK_SPEAKER,
    OWN_SPEAKER,
    THIRD_PARTY,
    Utterance,
    is_name,
    mask_false_speakers,
    matches_speaker,
    normalize_name,
)
from predictor.importers.table import Table

_TRUE_VALUES = {"1", "true", "yes", "y"}
_BOOLEAN_VALUES = _TRUE_VALUES | {"0", "false", "no", "n"}
_MAX_CODE_CHARACTERS = 3  # of a code for a direction, such as "->"
# The `type` column of Android's SMS database: 1 is the inbox, 2 is sent, and the others were not sent.
_ANDROID_TYPES = {"1", "2", "3", "4", "5", "6"}
_ANDROID_SENT_TYPE = "2"
_ADD_SENDER_ADVICE = 'give the heading "sender" to the column that says who wrote each message'


def extract_messages(table: Table, speaker: str | None, column: str | None) -> list[Utterance]:
    """Return (speaker, message) for each row of `table`, taking the messages from `column`.

    Raises:
        InputError: `column` or `speaker` is required or not found, or the senders' column is ambiguous.
    """
    text_index = table.resolve_column(column)
    texts = table.get_cells(text_index)
    columns = {index: table.get_cells(index) for index in table.nonempty_columns if index != text_index}
    senders = _find_senders(table, columns, speaker)
    if senders is None:
        return [(None, text) for text in texts]
    return mask_false_speakers(zip(senders, texts, strict=True), speaker, has_name_field=True)


def extract_entries(table: Table) -> list[tuple[str, str]]:
    """Return (entry, shortcut) for each row of `table`.

    Raises:
        InputError: The table is a conversation, its entry column is ambiguous, or an entry may have been
            split at an unquoted comma.
    """
    nonempty_indices, text_indices = table.nonempty_columns, table.find_columns("text")
    shortcut_index = next(iter(table.find_columns("shortcut")), None)
    columns = {index: table.get_cells(index) for index in nonempty_indices if index not in text_indices}
    if table.find_columns("sender", "recipient", "direction") or (
        table.header and _find_directions(table, columns)
    ):
        raise InputError(
            "this table is a conversation, which would be stored word for word; learn it instead"
        )
    if table.header is None and len(nonempty_indices) == 2:
        shortcut_index = _guess_shortcut_column(columns, table.delimiter)
    entry_indices = text_indices or [index for index in nonempty_indices if index != shortcut_index]
    has_spaced_header = table.header is not None and table.header.has_spaced_delimiter
    split_row = next((row for row in table.rows if row.has_spaced_delimiter and not has_spaced_header), None)
    if split_row or len(entry_indices) > 1:
        subject = f"line {split_row.line_number}" if split_row else "the table"
        raise InputError(
            f'{subject} has several columns; add the headings "entry" and "shortcut", '
            "and quote any text that contains a comma, or save one entry per line as a .txt file"
        )
    if not entry_indices:
        return []
    shortcuts = [""] * len(table.rows) if shortcut_index is None else table.get_cells(shortcut_index)
    return list(zip(table.get_cells(entry_indices[0]), shortcuts, strict=True))


def _guess_shortcut_column(columns: dict[int, list[str]], delimiter: str) -> int | None:
    """Return the index of the shortest of `columns` that has no spaces, or None if it has no shortcuts.

    Capitalized words are not shortcuts if they recur, like speakers, or if a comma may have split a sentence.
    """
    indices = [index for index in reversed(columns) if all(len(cell.split()) < 2 for cell in columns[index])]
    if not indices:
        return None
    index = min(indices, key=lambda index: max(map(len, columns[index])))
    shortcuts = list(filter(None, columns[index]))
    if not any(character.isalnum() for shortcut in shortcuts for character in shortcut):
        return None  # the delimiter is part of an emoticon
    is_capitalized = 2 * sum(len(cell) > 1 and cell.isalpha() and cell.istitle() for cell in shortcuts) > len(
        shortcuts
    )
    return None if is_capitalized and (delimiter == "," or len(set(shortcuts)) < len(shortcuts)) else index


def _find_senders(table: Table, columns: dict[int, list[str]], speaker: str | None) -> list[str] | None:
    """Return who wrote each row of `table`, or None if it is no conversation.

    `columns` has the cells of each non-empty column other than the messages', by index. The evidence is, in
    order: a sender column with `speaker`, a direction, any sender column, and the only column of names.
    """
    speaker_indices = [index for index, cells in columns.items() if _contains_speaker(cells, speaker)]
    sender_indices = [index for index in table.find_columns("sender") if index in columns]
    index = next((index for index in sender_indices if index in speaker_indices), None)
    if index is None and (directions := _find_directions(table, columns)):
        return directions
    if index is None:
        index = (
            sender_indices[0]
            if sender_indices
            else _find_name_column(table, columns, speaker, speaker_indices)
        )
    return None if index is None else [cell or BLANK_SPEAKER for cell in columns[index]]


def _find_name_column(
    table: Table, columns: dict[int, list[str]], speaker: str | None, speaker_indices: list[int]
) -> int | None:
    """Return the index of the only one of `columns` that may name the senders, or None if none does.

    `speaker_indices` are the columns that contain `speaker`.

    Raises:
        InputError: Several columns may name the senders, only recipients are named, or `speaker` is needed.
    """
    recipient_indices, person_indices = table.find_columns("recipient"), table.find_columns("person")
    excluded_indices = table.find_columns("other", "shortcut")
    indices = [
        index
        for index, cells in columns.items()
        if index not in recipient_indices
        and (
            index in person_indices
            or index in speaker_indices
            or (index not in excluded_indices and _may_identify_senders(cells))
        )
    ]
    if len(indices) > 1:
        numbers = ", ".join(str(index + 1) for index in indices)
        raise InputError(f"columns {numbers} may each name a sender or a recipient; {_ADD_SENDER_ADVICE}")
    if not indices and recipient_indices:
        raise InputError(f"the table names recipients but no senders; {_ADD_SENDER_ADVICE}")
    if indices and (
        indices[0] in speaker_indices or (indices[0] in person_indices and len(set(columns[indices[0]])) > 1)
    ):
        return indices[0]
    if speaker is not None:
        raise InputError(
            "no column of the table contains that speaker; set speaker to a name in the table",
            code="speaker_required",
        )
    if indices:
        raise InputError(
            f"column {indices[0] + 1} may say who wrote each message; "
            "set speaker to your value in it, or delete it if all the messages are yours",
            code="speaker_required",
        )
    return None


def _find_directions(table: Table, columns: dict[int, list[str]]) -> list[str] | None:
    """Return `OWN_SPEAKER` for each sent row and `THIRD_PARTY` for any other, or None if no column tells.

    If the values of a direction column are not recognised, they are returned for the user to choose from.
    """
    is_sent, is_received = (compile_term_pattern("directions", key).fullmatch for key in ("sent", "received"))
    flag_indices, type_indices = table.find_columns("own_flag"), table.find_columns("type")
    unrecognised_cells = None
    for index, cells in columns.items():
        value_counts = Counter(filter(None, cells))
        values = {
            value: normalize_name(value).lower().removesuffix(".0").rstrip(".") for value in value_counts
        }
        known_count = sum(
            value_counts[cell] for cell, value in values.items() if is_sent(value) or is_received(value)
        )
        has_direction_heading = index in table.find_columns("direction")
        if index in flag_indices and not _BOOLEAN_VALUES.isdisjoint(values.values()):
            sent_values = {cell for cell, value in values.items() if value in _TRUE_VALUES}
        elif 2 * known_count > value_counts.total() and (
            # A delivery status is "sent" for every row, whoever wrote it.
            has_direction_heading or index in type_indices or any(map(is_received, values.values()))
        ):
            sent_values = {cell for cell, value in values.items() if is_sent(value)}
        elif (
            index in type_indices and set(values.values()) <= _ANDROID_TYPES and _has_android_headings(table)
        ):
            sent_values = {cell for cell, value in values.items() if value == _ANDROID_SENT_TYPE}
        else:
            if has_direction_heading or (index in type_indices and all(map(str.isdigit, values.values()))):
                unrecognised_cells = [cell or BLANK_SPEAKER for cell in cells]
            continue
        return [OWN_SPEAKER if cell in sent_values else THIRD_PARTY for cell in cells]
    return unrecognised_cells


def _has_android_headings(table: Table) -> bool:
    """Return whether `table` has the headings of Android's SMS database."""
    return table.header is not None and {"address", "body"} <= {cell.lower() for cell in table.header.cells}


def _contains_speaker(cells: list[str], speaker: str | None) -> bool:
    """Return whether one of `cells` is `speaker`, or is a name whose first word is `speaker`."""
    return speaker is not None and any(
        matches_speaker(cell, speaker) or (matches_speaker(cell.partition(" ")[0], speaker) and is_name(cell))
        for cell in set(cells)
    )


def _may_identify_senders(cells: list[str]) -> bool:
    """Return whether `cells` contain "Me", mostly recurring names, or two short codes such as 0 and 1."""
    counts = Counter(filter(None, cells))
    name_count = sum(
        count
        for cell, count in counts.items()
        if not cell[0].isdigit() and is_name(cell if " " in cell else cell.capitalize())
    )
    is_binary = len(counts) == 2 and all(len(cell) <= _MAX_CODE_CHARACTERS for cell in counts)
    return OWN_SPEAKER in counts or (
        len(counts) < counts.total() and (is_binary or 2 * name_count > counts.total())
    )
