"""The response schemas of the native API. They document /openapi.json, and validate nothing at run time.

The classes have no docstrings, because pydantic would publish them as descriptions.
"""

from predictor.language.profanity import FilterLevel
from predictor.results import Suggestion
from predictor.serve.messages import Json, Message


class OkResponse(Message):
    ok: bool


class ErrorResponse(Message):
    error: str
    code: str


class LettersResponse(Message):
    letters: dict[str, float]


class RankResponse(Message):
    suggestions: list[Suggestion]


class InfoResponse(Message):
    version: str
    model: str
    kernel: str
    threads: int
    profile: str
    language: str
    languages: list[str]


class ForgetResponse(OkResponse):
    found: bool
    kept: list[str]


class LearnResponse(OkResponse):
    learned: bool
    reason: str | None


class TaughtEntry(Message):
    text: str
    shortcut: str | None


class ProfileSettings(Message):
    filter: FilterLevel
    learning: bool


class ListResponse(Message):
    words: dict[str, int]
    blocked: list[str]
    allowed: list[str]
    sentences: list[str]
    taught: list[TaughtEntry]
    messages: dict[str, int]
    withheld: dict[str, str]
    settings: ProfileSettings


class ExportResponse(Message):
    profile: Json
