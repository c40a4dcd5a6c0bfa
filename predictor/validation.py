"""Validate the arguments of public functions.

An error message names the parameter and its valid range. It gives an invalid value's type, and the value
itself only for an out-of-range integer, because any other value may be typed text.
"""

import operator
from typing import Any, SupportsIndex

from predictor.errors import InputError

MAX_REPORTED_INTEGER_BITS = 128  # keeps messages short; str() also raises for an integer of over 4,300 digits


def validate_integer(name: str, value: SupportsIndex, minimum: int, maximum: int) -> int:
    """Return `value` as an int if it is from `minimum` to `maximum`, or raise `InputError` for `name`."""
    try:
        number = operator.index(value)
    except TypeError:
        actual = type(value).__name__
    else:
        if minimum <= number <= maximum:
            return number
        bit_count = number.bit_length()
        actual = str(number) if bit_count <= MAX_REPORTED_INTEGER_BITS else f"one of {bit_count} bits"
    raise InputError(f"{name} must be an integer from {minimum} to {maximum}, not {actual}")


def validate_string(name: str, value: object) -> str:
    """Return `value` if it is a string, or raise `InputError` for the parameter `name`."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    return value


def validate_strings(name: str, values: Any) -> list[str]:
    """Return the iterable `values` as a list of strings, or raise `InputError` for the parameter `name`.

    A single string is rejected, although it is an iterable of strings.
    """
    try:
        items = None if isinstance(values, str) else list(values)
    except TypeError:
        items = None
    if items is None:
        raise InputError(f"{name} must be a list of strings, not {type(values).__name__}")
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise InputError(
                f"{name} must be a list of strings, but {name}[{index}] is {type(item).__name__}"
            )
    return items
