"""The configuration of the predictor under test.

The benchmark's memory subprocess imports this module, so it must not import pydantic or the runner.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from predictor import Model, Predictor, Profile
from predictor.errors import InputError
from predictor.language.language import BUILT_IN_LEXICON, DEFAULT_LANGUAGE
from predictor.model.registry import DEFAULT_MODEL


@dataclass(frozen=True)
class PredictorSettings:
    """The arguments for building a predictor, in a picklable form that can be sent to another process."""

    model: str = DEFAULT_MODEL
    threads: int | None = None
    primer: Path | None = None
    lexicon: str = BUILT_IN_LEXICON
    profile: Path | None = None
    documents: tuple[str, ...] = ()  # texts that are learned in addition to the profile
    language: str = DEFAULT_LANGUAGE

    def load_model(self) -> Model:
        return Model.load(self.model, threads=self.threads)

    def build_predictor(self, model: Model) -> Predictor:
        """Return a predictor on `model` whose in-memory profile holds the stored profile and `documents`."""
        profile = Profile()
        self._populate_profile(profile)
        return Predictor(
            model, language=self.language, primer=self.primer, lexicon=self.lexicon, profile=profile
        )

    @contextmanager
    def use_temporary_profile(self) -> Iterator[PredictorSettings]:
        """Yield equivalent settings whose profile is a copy in a temporary directory.

        A subprocess needs these, because without a profile directory it would open the user's own.
        """
        with tempfile.TemporaryDirectory() as temporary_directory:
            profile_directory = Path(temporary_directory, "profile")
            profile_directory.mkdir(mode=0o700)
            with Profile(profile_directory) as profile:
                self._populate_profile(profile)
            yield replace(self, profile=profile_directory, documents=())

    def describe(self, model: Model) -> dict[str, Any]:
        """Return these settings, and the hash, kernel and thread count of `model`, for a report."""
        import hashlib  # imported late, to keep it out of the process whose memory is measured

        with model.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return {
            "model": self.model,
            "model_sha256": digest,
            "kernel": model.kernel,
            "threads": model.threads,
            "language": self.language,
            "primer": str(self.primer or "built-in"),
            "lexicon": self.lexicon,
            "profile": self.profile and str(self.profile),
            "words_learned": sum(len(document.split()) for document in self.documents),
        }

    def _populate_profile(self, profile: Profile) -> None:
        """Copy the stored profile into `profile` and learn `documents` there. The original never changes."""
        if self.profile:
            if not self.profile.is_dir():
                raise InputError(f"there is no profile in {self.profile}")
            with Profile(self.profile) as stored_profile:
                profile.restore(stored_profile.export())
        for document in self.documents:
            profile.import_text(document, language=self.language)
