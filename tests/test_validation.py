import numpy as np
import pytest

from predictor.errors import InputError
from predictor.validation import validate_integer, validate_string, validate_strings


def test_valid_values_are_returned():
    assert [validate_integer("limit", value, 1, 32) for value in (1, np.int8(32))] == [1, 32]
    assert validate_string("text", "tea") == "tea"
    assert validate_strings("exclude", iter(["tea", "toast"])) == ["tea", "toast"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0, "0"),
        (33, "33"),
        (1.0, "float"),
        ("secret", "str"),
        pytest.param(1 << 20_000, "one of 20001 bits", id="huge"),
    ],
)
def test_an_integer_error_gives_the_range_and_the_number_or_type(value, expected):
    with pytest.raises(InputError, match=f"^limit must be an integer from 1 to 32, not {expected}$"):
        validate_integer("limit", value, 1, 32)


@pytest.mark.parametrize(
    ("validate", "value", "expected"),
    [
        (validate_string, b"secret", "words must be a string, not bytes"),
        (validate_string, 1234, "words must be a string, not int"),
        (validate_strings, "secret", "words must be a list of strings, not str"),
        (validate_strings, 1234, "words must be a list of strings, not int"),
        (validate_strings, ["secret", b"secret"], "words must be a list of strings, but words[1] is bytes"),
    ],
)
def test_a_string_error_gives_the_type_but_not_the_value(validate, value, expected):
    with pytest.raises(InputError) as error:
        validate("words", value)
    assert str(error.value) == expected
