"""An offline word predictor for on-screen, switch-access and AAC keyboards."""

from predictor.engine.context import Branch, Context
from predictor.engine.model import Model
from predictor.errors import EngineError, InputError, ModelError, PoolFullError, PredictorError, ProfileError
from predictor.predictor import Predictor
from predictor.profile.profile import Profile
from predictor.results import LearnResult, Prediction, Suggestion

__all__ = [
    "Branch",
    "Context",
    "EngineError",
    "InputError",
    "LearnResult",
    "Model",
    "ModelError",
    "PoolFullError",
    "Prediction",
    "Predictor",
    "PredictorError",
    "Profile",
    "ProfileError",
    "Suggestion",
]
