"""The noisy-channel model: P(key events | word), the likelihood of the input given each intended word."""
