"""Builds the prompt that precedes the current word, from the primer, the conversation and the text."""

from collections.abc import Sequence
from itertools import cycle
from string import ascii_uppercase
from typing import NamedTuple

import regex

from predictor.engine.model import Model
from predictor.errors import InputError
from predictor.language.language import Language
from predictor.profile.redaction import SecretDetector
from predictor.search.distribution_cache import MAX_PROMPT_TOKENS
from predictor.text.normalization import extract_words, normalize_word
from predictor.text.parser import MAX_WORD_LETTERS, USER_SPEAKER, Turn, flatten_turn_text

MAX_TEXT_TOKENS = 512  # the context window of English takes about 200; other scripts and emoji take far more
MAX_PRIMER_TOKENS = 512  # every pass attends to all of them, and more than 200 add nothing
MAX_CHARACTERS_PER_TOKEN = 32  # no text averages more, so a longer primer is rejected without tokenizing it
RESERVED_PATH_TOKENS = 32  # of the model's context length, for the words themselves
TRUNCATION_STEP_COUNT = 4  # an oversized text is cut in steps of its budget over this, so that its KV lasts

# Additive biases, on the scale of the model's probabilities.
CHOICE_BIAS = 0.12  # for an option of the partner's question: enough for a slot, and seldom for the first
NAME_BIAS = 0.001  # for a name in the conversation, which corrections to common words would displace

MIN_FUNCTION_WORD_FREQUENCY = 0.001  # a word this frequent, such as "the" or "one", does not name an option
MAX_CHOICE_COUNT = 4  # so that a slot remains for another answer

WITHHELD_TEXT = "..."
_FINAL_QUESTION_PATTERN = regex.compile(r"(?r)[^.!?]*(?=!*\?[?!]*$)")


def build_prompt_prefix(language: Language, sentences: Sequence[str], keywords: Sequence[str]) -> list[str]:
    """Return the segments that start every prompt: the user's `keywords`, then the primer with `sentences`.

    The model follows the last lines most. Interleaved evenly with the built-in primer, the user's sentences
    help on similar text and cost little on other text. A custom primer stays contiguous, and they follow it.
    """
    heading, *lines = language.primer.split("\n")
    if language.has_custom_primer:
        lines += sentences
    else:
        positioned = [
            ((i + 1) / len(group), line) for group in (lines, sentences) for i, line in enumerate(group)
        ]
        lines = [line for _, line in sorted(positioned, key=lambda pair: pair[0])]
    keyword_segments = [f"{language.keywords_heading} {', '.join(keywords)}.\n\n"] if keywords else []
    return [*keyword_segments, "\n".join([heading, *lines, ""])]


class Conversation(NamedTuple):
    """A topic and a history, formatted for the prompt."""

    segments: list[str]  # between the prompt prefix and the text: the topic, each turn, and the user's label
    words: tuple[str, ...]  # every word of the topic, the turns and the speakers' names, as spelled
    names: list[str]  # the normalized words among them that have a capital and are not in the dictionary
    choices: list[str]  # as `find_choices` returns them

    def format_text(self, context: str) -> str:
        """Return the user's `context` as it follows the segments, with the user's label before each line."""
        if not self.segments:
            return context
        return f"\n{self.segments[-1]}".join(line and f" {line}" for line in context.split("\n"))

    def list_biases(self, is_message_start: bool) -> list[tuple[str, float]]:
        """Return (normalized word, bias) for the names and, if `is_message_start`, for the choices."""
        choices = self.choices if is_message_start else []
        return [(name, NAME_BIAS) for name in self.names] + [(word, CHOICE_BIAS) for word in choices]


def build_conversation(
    language: Language, topic: str, history: Sequence[Turn], unabridged_history: Sequence[Turn]
) -> Conversation:
    """Format `topic` and `history` as a dialogue whose speakers are labelled A, B and so on.

    A topic with no history opens a dialogue too, since the model would otherwise predict more headings. Text
    that may hold a secret, judged from `unabridged_history`, is replaced so that nothing can suggest it.
    """

    def format_line(text: str) -> str:
        return language.orthography.normalize_all_caps(flatten_turn_text(text))[0]

    if not (topic or history):
        return Conversation([], (), [], [])
    detector = SecretDetector(language.dictionary)
    secret_flags = list(map(detector.is_secret, unabridged_history))[len(unabridged_history) - len(history) :]
    history = [
        turn._replace(text=WITHHELD_TEXT) if is_secret else turn
        for turn, is_secret in zip(history, secret_flags, strict=True)
    ]
    topic = WITHHELD_TEXT if topic and detector.has_credential_keyword(topic) else topic
    speakers = dict.fromkeys([*(turn.speaker for turn in history), USER_SPEAKER])
    labels = dict(zip(speakers, cycle(ascii_uppercase)))
    topic_line = f"{language.topic_heading} {format_line(topic)}\n" if topic else ""
    segments = [
        f"\n{topic_line}{language.conversation_heading}\n",
        *(f"{labels[speaker]}: {format_line(text)}\n" for speaker, text in history),
        f"{labels[USER_SPEAKER]}:",
    ]
    speaker_names = (turn.speaker for turn in history if turn.speaker[:1].isupper())
    lines = map(format_line, (topic, *speaker_names, *(turn.text for turn in history)))
    words = tuple(word for line in lines for word in extract_words(line) if len(word) <= MAX_WORD_LETTERS)
    capitalized_words = dict.fromkeys(normalize_word(word) for word in words if not word.islower())
    names = [word for word in capitalized_words if word not in language.dictionary]
    return Conversation(segments, words, names, find_choices(language, history))


def find_choices(language: Language, history: Sequence[Turn]) -> list[str]:
    """Return a normalized word for each option, if `history` ends in a partner's question that lists some.

    Partners are taught to ask "Bath or shower?", and a small model often misses one of the options.
    """

    def list_content_words(text: str) -> list[str]:
        words, get_frequency = map(normalize_word, extract_words(text)), language.dictionary.get_frequency
        return [word for word in words if get_frequency(word) < MIN_FUNCTION_WORD_FREQUENCY]

    if not history or history[-1].speaker == USER_SPEAKER:
        return []
    if not (question := _FINAL_QUESTION_PATTERN.search(flatten_turn_text(history[-1].text))):
        return []
    first_part, *later_parts = regex.split(
        r"(?i)\b\L<words>\b", question[0], words=language.choice_conjunctions
    )
    if not later_parts:
        return []
    choices = [word for option in first_part.split(",") for word in list_content_words(option)[-1:]]
    choices += [word for option in later_parts for word in list_content_words(option)[:1]]
    return choices[-MAX_CHOICE_COUNT:]


class PromptEncoder:
    """Tokenizes a prompt segment by segment, reusing the tokens of the previous prompt's segments."""

    def __init__(self, model: Model) -> None:
        self._tokenizer = model.tokenizer
        self._max_tokens = max(2, min(MAX_PROMPT_TOKENS, model.shape.context_length - RESERVED_PATH_TOKENS))
        self._segment_tokens: dict[str, list[int]] = {}

    def validate_primer(self, primer: str) -> None:
        """Raise `InputError` if `primer` has more than MAX_PRIMER_TOKENS tokens."""
        is_oversized = len(primer) > MAX_CHARACTERS_PER_TOKEN * MAX_PRIMER_TOKENS
        if is_oversized or len(self._tokenizer.encode(primer)) > MAX_PRIMER_TOKENS:
            raise InputError(f"primer is longer than {MAX_PRIMER_TOKENS} tokens; 60 to 200 work best")

    def encode(self, segments: Sequence[str], text: str) -> tuple[list[int], list[int]]:
        """Return the tokens of `segments`, after the start token, and the last tokens of `text` that fit.

        The segments are truncated from the left to two thirds of the token budget.
        """
        tokenizer, cached = self._tokenizer, self._segment_tokens
        first, *others = *segments, text
        tokens = {
            segment: cached.get(segment) or tokenizer.encode_continuation(segment) for segment in others
        }
        tokens[first] = cached.get(first) or tokenizer.encode(first)
        self._segment_tokens = tokens
        prefix_tokens = [token for segment in segments for token in tokens[segment]]
        prefix_tokens = [tokenizer.bos, *prefix_tokens[-(self._max_tokens * 2 // 3) :]]
        text_budget = min(MAX_TEXT_TOKENS, self._max_tokens - len(prefix_tokens))
        step = max(1, text_budget // TRUNCATION_STEP_COUNT)
        start = -((text_budget - len(tokens[text])) // step) * step
        return prefix_tokens, tokens[text][max(0, start) :]

    def clear(self) -> None:
        """Discard the cached segments, which hold typed text."""
        self._segment_tokens.clear()
