"""The dimensions of a Llama-architecture model."""

from dataclasses import dataclass

DEFAULT_CONTEXT_LENGTH = 2048  # in tokens, for a model that specifies none; the original Llama's value


@dataclass(frozen=True)
class Shape:
    """The hyperparameters that determine a model's tensor shapes and its forward pass."""

    layers: int
    dim: int  # width of the residual stream
    hidden: int  # width of the feed-forward layer
    heads: int  # number of query heads
    kv_heads: int  # number of key-value heads; divides `heads`
    head_dim: int  # even; heads * head_dim need not equal dim
    vocab: int  # vocabulary size
    context_length: int  # number of positions that the model was trained on
    norm_eps: float  # RMSNorm epsilon
