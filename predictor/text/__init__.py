"""Text processing that needs no model: normalization, parsing of the input, and casing."""
