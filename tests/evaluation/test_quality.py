"""A regression test of prediction quality on the real model."""

from pathlib import Path

import pytest

from predictor.evaluation.datasets import read_dataset
from predictor.evaluation.metrics import compute_savings
from predictor.evaluation.runner import KeyboardOptions, evaluate_typing

# 100 AAC-style messages. They are model-written, and were not taken from a data set or from the primer.
MESSAGES_PATH = Path(__file__).with_name("model_written_messages.txt")
# Measured on the avx2 kernel. After an intended change in quality, update it with:
#     predictor evaluate tests/evaluation/model_written_messages.txt --natural-context
EXPECTED_SAVINGS = 0.670
SAVINGS_TOLERANCE = 0.01  # about 29 keys; each kernel rounds differently, which can reorder near ties


def test_keystroke_savings_are_within_one_point_of_the_recorded_value(predictor):
    keyboard = KeyboardOptions(style="natural", limit=5)
    groups = [evaluate_typing(predictor, keyboard, line) for line in read_dataset(MESSAGES_PATH).lines]
    metrics = compute_savings(groups, keyboard.limit)
    assert metrics["lines"] == 100
    assert metrics["savings"] == pytest.approx(EXPECTED_SAVINGS, abs=SAVINGS_TOLERANCE)
