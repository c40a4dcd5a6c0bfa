"""The methods of the native API, which HTTP and JSON lines both serve.

`METHODS` maps each name to a function of a `Predictor` or a `Profile`. The function's parameters are the
request's fields, so renaming a parameter changes the protocol.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, SkipValidation, create_model

from predictor import Predictor, Profile
from predictor.errors import InputError
from predictor.language.language import list_installed_languages
from predictor.language.profanity import FilterLevel
from predictor.predictor import DEFAULT_DEADLINE_MS
from predictor.profile.export import MAX_EXPORT_BYTES
from predictor.profile.teaching import MAX_ENTRY_CHARACTERS
from predictor.request import FIELDS
from predictor.results import Prediction
from predictor.search.deadline import StopCallback
from predictor.serve import responses
from predictor.serve.messages import Json, Message, validate_message

MAX_REQUEST_BYTES = 16 << 20  # two million words
MAX_IMPORT_BYTES = MAX_EXPORT_BYTES

EntryText = Annotated[str, Field(min_length=1, max_length=MAX_ENTRY_CHARACTERS)]
DocumentText = Annotated[
    str | None, Field(description="A document: one message a line, a chat, mail or a table.")
]

# The JSON type of each parameter of the profile methods. For the search methods, see `request.FIELDS`.
_PROFILE_FIELD_TYPES: Mapping[str, Any] = {
    "text": str,
    "word": Annotated[str, Field(min_length=1, max_length=128)],
    "language": Annotated[str | None, Field(description="The language's code, if it is not the backend's.")],
    "message_id": Annotated[str | None, Field(description="A repeat of a recent id changes nothing.")],
    "shortcut": Annotated[str | None, Field(description="Once this is typed, the text is offered first.")],
    "filter": FilterLevel | None,
    "learning": Annotated[bool | None, Field(description="False stops all learning. Teaching still works.")],
    "profile": Annotated[Json | None, Field(description="What `export` gave.")],
    "speaker": Annotated[
        str | None, Field(description="Whose messages to learn, if it has several people's.")
    ],
    "column": Annotated[str | None, Field(description="The column to learn, if it is a table.")],
}


class MethodRequest(Message):
    """The base class of every method's request schema."""

    session: str | None = Field(
        default=None, max_length=256, description="Any name for one text being typed."
    )


class SearchRequest(MethodRequest):
    """The base class of the request schemas of `predict`, `phrases`, `letters` and `rank`."""

    text: str
    deadline_ms: float | None = Field(
        DEFAULT_DEADLINE_MS, ge=0, description="Answer with the best so far after this long."
    )


class MethodKind(Enum):
    """The category of a method, which determines the object that it runs on and who may call it."""

    SEARCH = auto()  # runs the model on the session's predictor; a newer search can supersede it
    SESSION = auto()  # any other method of the session's predictor
    LEARNING = auto()  # adds to the profile, which all sessions share
    MANAGEMENT = auto()  # reads, replaces or erases the profile, or lifts a restriction; see --manage-origin


@dataclass(frozen=True, eq=False)
class Method:
    """One method of the API.

    Attributes:
        name: The method's name on the wire.
        function: Called with a `Predictor` or a `Profile`, according to `kind`, and the request's fields.
        description: The method's description in OpenAPI.
        response_type: The response's schema in OpenAPI.
        build_response: Converts the return value of `function` to the response.
        field_types: JSON types that override `_PROFILE_FIELD_TYPES`, by parameter name.
    """

    name: str
    kind: MethodKind
    function: Callable[..., Any]
    description: str = ""
    _: KW_ONLY
    response_type: type = responses.OkResponse
    build_response: Callable[[Any], Json] = lambda _: {"ok": True}
    field_types: Mapping[str, Any] = field(default_factory=dict)
    max_request_bytes: int = MAX_REQUEST_BYTES

    @property
    def uses_profile(self) -> bool:
        """Whether the method runs on the shared `Profile` rather than on a session's `Predictor`."""
        return self.kind in (MethodKind.LEARNING, MethodKind.MANAGEMENT)

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The parameters of `function` by name, without the first, which is the predictor or the profile."""
        signature = inspect.signature(self.function, annotation_format=Format.FORWARDREF)
        return dict(list(signature.parameters.items())[1:])

    @cached_property
    def request_type(self) -> type[MethodRequest]:
        """The request's pydantic model, whose fields and defaults are derived from `parameters`."""
        fields: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            default = ... if parameter.default is parameter.empty else parameter.default
            if self.uses_profile:
                fields[name] = self.field_types.get(name) or _PROFILE_FIELD_TYPES[name], default
            elif name in FIELDS:
                fields[name] = (
                    _get_search_field_type(name),
                    Field(default, description=FIELDS[name].description),
                )
        base = SearchRequest if self.kind is MethodKind.SEARCH else MethodRequest
        return create_model(self.name.capitalize(), __base__=base, __doc__=self.description, **fields)

    def parse_call(self, fields: object) -> Call:
        """Return a call of this method with a request's `fields`. Raise `InputError` if they are invalid."""
        request = validate_message(self.request_type, fields)
        arguments = dict(iter(request))  # without iter(), dict() would try to call the `keys` field
        session = arguments.pop("session")
        return Call(self, arguments, session)


@dataclass(frozen=True)
class Call:
    """A method with validated arguments, and the name of the session that requested it."""

    method: Method
    arguments: Json
    session: str | None = None

    def run(self, target: Predictor | Profile, stop: StopCallback = None) -> Json:
        """Run the method on `target` and return its response. A search ends early once `stop()` is true."""
        arguments = self.arguments | {"stop": stop} if "stop" in self.method.parameters else self.arguments
        return self.method.build_response(self.method.function(target, **arguments))

    def supersedes(self, earlier: Call) -> bool:
        """Return whether this call makes the unfinished call `earlier` obsolete.

        A search supersedes the searches of its own named session that have the same method or a different
        text. A keyboard calls several methods for one text, and the next keystroke makes them all obsolete.
        """
        return (
            bool(self.session)
            and self.session == earlier.session
            and self.method.kind is earlier.method.kind is MethodKind.SEARCH
            and (self.method is earlier.method or self.arguments["text"] != earlier.arguments["text"])
        )


def _get_search_field_type(name: str) -> Any:
    """Return the pydantic annotation for the search parameter `name`."""
    request_field = FIELDS[name]
    json_type = request_field.json_type | None if request_field.optional else request_field.json_type
    if request_field.json_type in (str, int, bool):
        return json_type
    # `Request` checks a collection's size before its items. pydantic would validate every item first.
    return SkipValidation[json_type]  # type: ignore[misc,valid-type]


def _get_info(predictor: Predictor) -> Json:
    """Return the `info` response: the version, and the model, profile status and language in use."""
    from importlib.metadata import version

    return {
        "version": version("predictor"),
        "model": predictor.model.path.stem,
        "kernel": predictor.model.kernel,
        "threads": predictor.model.threads,
        "profile": predictor.profile.trouble or "ok",
        "language": predictor.language.code,
        "languages": list_installed_languages(),
    }


def _forget_text(profile: Profile, word: str, language: str | None = None) -> Json:
    """Make `profile` forget `word`, and return a response that lists the taught entries that contain it."""
    found = profile.forget(word, language=language)
    return {"ok": True, "found": found, "kept": profile.find_entries(word, language=language)}


def _import_into_profile(
    destination: Profile,
    profile: Json | None = None,
    text: str | None = None,
    speaker: str | None = None,
    column: str | None = None,
    language: str | None = None,
) -> None:
    """Merge the exported `profile` into `destination`, or make `destination` learn the document `text`."""
    if (profile is None) == (text is None):
        raise InputError("import takes either profile or text")
    if text is None:
        destination.restore(profile)
    else:
        destination.import_text(text, speaker=speaker, column=column, language=language)


METHODS = {
    method.name: method
    for method in (
        Method(
            "predict",
            MethodKind.SEARCH,
            Predictor.predict,
            "Suggest the most probable words at the cursor.",
            response_type=Prediction,
            build_response=asdict,
        ),
        Method(
            "phrases",
            MethodKind.SEARCH,
            Predictor.phrases,
            "Likely runs of two to four words, and the user's own whole messages.",
            response_type=Prediction,
            build_response=asdict,
        ),
        Method(
            "letters",
            MethodKind.SEARCH,
            Predictor.letters,
            "The probability of each next character. A space stands for any end of the word.",
            response_type=responses.LettersResponse,
            build_response=lambda probabilities: {"letters": probabilities},
        ),
        Method(
            "rank",
            MethodKind.SEARCH,
            Predictor.rank,
            "The client's own candidates, best first.",
            response_type=responses.RankResponse,
            build_response=lambda suggestions: {"suggestions": list(map(asdict, suggestions))},
        ),
        Method(
            "info",
            MethodKind.SESSION,
            _get_info,
            "What is running, and the profile's state. "
            "Like every method, it is answered once the model is ready.",
            response_type=responses.InfoResponse,
            build_response=dict,
        ),
        Method("reset", MethodKind.SESSION, Predictor.reset, "Drop the session's typed text and its caches."),
        Method(
            "learn",
            MethodKind.LEARNING,
            Profile.learn,
            "Learn from one finished message, and report whether it was learned.",
            response_type=responses.LearnResponse,
            build_response=lambda result: {"ok": True, **asdict(result)},
            field_types={
                "history": Annotated[
                    _get_search_field_type("history"),
                    Field(description="The earlier turns. They only decide whether it may hold a secret."),
                ]
            },
        ),
        Method(
            "teach",
            MethodKind.LEARNING,
            Profile.teach,
            "Keep a word, name or message exactly as written.",
            field_types={"text": EntryText},
        ),
        Method(
            "forget",
            MethodKind.MANAGEMENT,
            _forget_text,
            "Delete a word, an entry (by its text or shortcut) or a message, and the data learned from it.",
            response_type=responses.ForgetResponse,
            build_response=dict,
            field_types={"word": EntryText},
        ),
        Method("block", MethodKind.LEARNING, Profile.block, "Never offer a word or its inflections."),
        Method(
            "allow",
            MethodKind.MANAGEMENT,
            Profile.allow,
            "Offer a word that the filter or the lexicon would keep out.",
        ),
        Method("unlist", MethodKind.MANAGEMENT, Profile.unlist, "Undo a block or an allowance."),
        Method("set", MethodKind.MANAGEMENT, Profile.set, "Change the settings that are given."),
        Method(
            "list",
            MethodKind.MANAGEMENT,
            Profile.listing,
            "List the stored text, the words that are not suggested with the reasons, and the settings.",
            response_type=responses.ListResponse,
            build_response=dict,
        ),
        Method(
            "export",
            MethodKind.MANAGEMENT,
            Profile.export,
            "The whole profile. The answer is a valid request to `import`.",
            response_type=responses.ExportResponse,
            build_response=lambda exported: {"profile": exported},
        ),
        Method(
            "import",
            MethodKind.MANAGEMENT,
            _import_into_profile,
            "Merge an exported profile, or learn a document. Doing so twice counts once.",
            field_types={"text": DocumentText},
            max_request_bytes=MAX_IMPORT_BYTES,
        ),
        Method("clear", MethodKind.MANAGEMENT, Profile.clear, "Erase the whole profile but its settings."),
    )
}
