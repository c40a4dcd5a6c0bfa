"""Speakers' names: which labels are names, which name is the user's, and which an error may list."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import regex

from predictor.errors import InputError
from predictor.importers.patterns import compile_term_pattern
from predictor.text.normalization import normalize_whitespace, normalize_word
from predictor.text.parser import Message

MAX_LISTED_SPEAKER_COUNT = 30  # in an error message

# The speaker of quoted, forwarded or received text. It is never the user, and is not listed.
THIRD_PARTY = ""
# Replaces a label that may be message text instead of a name. It is never the user.
UNIDENTIFIED_SPEAKER = "(unidentified)"
BLANK_SPEAKER = "(blank)"  # replaces an empty name, which some exports give to the user's messages
OWN_SPEAKER = "Me"  # the user, in a format that marks the user's messages without a name

type Utterance = tuple[str | None, str]  # (speaker, text); the speaker is None if the document names none

_NAME_WORD_REGEX = r"(?:(?:de|del|la|le|van|von|der|al|el|and) )*+(?!\p{Ll})[^\s\"“”«»?!,;:]{1,30}+"
# Up to four capitalized words and a role in parentheses, a telephone number, or a mail address.
_NAME_PATTERN = regex.compile(
    rf"(?!(?:\p{{Lu}}++ ){{2}})(?=.*\p{{L}}){_NAME_WORD_REGEX}(?: {_NAME_WORD_REGEX}){{0,3}}"
    r"(?: \(\w{1,20}\))?|\+?\d[\d ()-]{4,20}|[^\s@]{1,64}+@\S{1,64}"
)
# What a field that is known to contain a name may contain: up to four words in any case, but no sentence.
_NAME_FIELD_PATTERN = regex.compile(r"(?:[^\s\"“”«»?!]{1,40}+ ?){1,4}+(?<!\p{Ll}{3}\.)")


def normalize_name(name: str) -> str:
    """Return `name` on one line, without invisible characters or WhatsApp's "~" for an unsaved contact."""
    return " ".join(normalize_whitespace(name).split()).lstrip("~ ")


def is_name(label: str) -> bool:
    """Return whether `label` has the form of a person's name, and is no common word such as "Monday"."""
    return bool(_NAME_PATTERN.fullmatch(label)) and not compile_term_pattern("labels", "common").fullmatch(
        label
    )


def matches_speaker(name: str, speaker: str) -> bool:
    """Return whether `speaker` equals `name`, or either part of "Name <address>", ignoring case."""
    parts = name, *name.removesuffix(">").split("<")
    return normalize_word(normalize_name(speaker)) in (
        normalize_word(part.strip()) for part in parts if part.strip()
    )


def mask_false_speakers(
    utterances: Iterable[tuple[str, str]], speaker: str | None, *, has_name_field: bool
) -> list[Utterance]:
    """Return `utterances` with `UNIDENTIFIED_SPEAKER` in place of each label that may be message text.

    Errors list the speakers, and must not quote a message. A label that matches `speaker` is kept. If
    `has_name_field`, the format marks where a name is, so the name need not be capitalized.
    """

    @cache
    def mask_label(label: str) -> str:
        name = normalize_name(label)
        is_selected = speaker is not None and (
            matches_speaker(name, speaker) or matches_speaker(name.rpartition(" ")[0], speaker)
        )
        if label == THIRD_PARTY or is_selected or is_name(name):
            return name
        return name if has_name_field and _NAME_FIELD_PATTERN.fullmatch(name) else UNIDENTIFIED_SPEAKER

    return [(mask_label(label), text) for label, text in utterances]


def select_messages(documents: Sequence[Sequence[Utterance]], speaker: str | None) -> list[list[Message]]:
    """Return the messages of each of `documents`, marking `speaker`'s and unattributed ones as the user's.

    Other people's messages are included because they may ask for a credential. `speaker` is a full name, an
    email address or a unique first name, and may be None if only one person speaks.

    Raises:
        InputError: With the code "speaker_required", if `speaker` is missing, ambiguous or not found. The
            message lists the speakers.
    """
    message_counts = Counter(name for document in documents for name, _ in document if name)
    full_matches = {name for name in message_counts if speaker is not None and matches_speaker(name, speaker)}
    user_names = full_matches or {
        name for name in message_counts if speaker is None or matches_speaker(name.partition(" ")[0], speaker)
    }
    is_resolved = (full_matches or len(user_names) == 1) and UNIDENTIFIED_SPEAKER not in user_names
    if is_resolved or not message_counts:
        return [
            [Message(text, name is None or name in user_names) for name, text in document]
            for document in documents
        ]
    speaker_list = ", ".join(
        f"{name} ({count:,})" for name, count in message_counts.most_common(MAX_LISTED_SPEAKER_COUNT)
    )
    if len(message_counts) > MAX_LISTED_SPEAKER_COUNT:
        speaker_list += ", and more"
    reason = "several people speak here" if user_names else "that person does not speak here"
    raise InputError(f"{reason}; set speaker to one of: {speaker_list}", code="speaker_required")
