"""Helpers that query a profile as the search does, without a model."""

from predictor import Profile
from predictor.language.language import load_language
from predictor.text.normalization import normalize_word, strip_diacritics
from predictor.text.parser import parse_input


def build_profile(*messages, directory=None):
    """Return a profile in `directory`, or in memory, that has learned `messages`."""
    profile = Profile(directory)
    for message in messages:
        profile.learn(message)
    return profile


def get_personalization(profile, text, language=None):
    """Return the personalization that `profile` gives a search with `text` before the cursor."""
    language = language or load_language()
    return profile.get_personalization(language, parse_input(text, language.orthography))


def get_suggestion(profile, word, letter_count=2, language=None):
    """Return the spelling of the user word `word` after `letter_count` letters; falsy if it is hidden."""
    personalization = get_personalization(profile, f"so {strip_diacritics(word)[:letter_count]}", language)
    word = normalize_word(word)
    return personalization.is_allowed(word, letter_count) and personalization.user_words.get_spelling(word)


def get_entries(profile, text, is_message=False):
    """Return the texts of the entries that match `text` and have this `is_message`, most probable first."""
    entries = sorted(get_personalization(profile, text).entries, key=lambda entry: -entry.probability)
    return [entry.text for entry in entries if entry.is_message == is_message]
