import json
import unicodedata

import pytest

from predictor.errors import InputError
from predictor.evaluation.datasets import MAX_LINE_CHARACTERS, PersonalDataset, read_dataset
from predictor.evaluation.simulator import Query

TEXT = 'The café isn\'t "open".\nWell... try later - or not.\n'
CASE = {"before": "hello the", "before_natural": "Hi. Hello, the ", "prefix": "ca", "target": "café"}

FILE_VARIANTS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "  \n \n"),
    "curly": lambda text: text.replace("'", "’").replace('"open"', "“open”"),
    "autocorrected": lambda text: text.replace("...", "…").replace(" - ", "\u00a0– "),
    "nfd": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.fixture
def load_dataset(tmp_path):
    def load_dataset(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return read_dataset(tmp_path / name)

    return load_dataset


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_text_is_normalized_in_every_file_variant(load_dataset, variant):
    assert [
        line.text for line in load_dataset("A.TXT", FILE_VARIANTS[variant](TEXT)).lines
    ] == TEXT.splitlines()


@pytest.mark.parametrize("name", ["q.jsonl", "Q.JSONL", "q.json", "q.txt"])
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_queries_are_normalized_in_every_file_variant(load_dataset, variant, name):
    cases = load_dataset(
        name, FILE_VARIANTS[variant](2 * (json.dumps(CASE, ensure_ascii=False) + "\n"))
    ).cases
    assert [case.build_query("natural") for _, case in cases] == 2 * [Query("Hi. Hello, the ", "ca", "café")]


def test_a_query_file_can_be_one_json_array(load_dataset):
    assert load_dataset("q.json", json.dumps([CASE], indent=2)) == load_dataset("q.jsonl", json.dumps(CASE))
    with pytest.raises(InputError, match="item 2: before"):
        load_dataset("q.json", json.dumps([CASE, {}]))


def test_the_context_style_selects_before_or_before_natural(load_dataset):
    [(_, case)] = load_dataset("q.jsonl", json.dumps(CASE)).cases
    assert case.build_query("plain").text == "hello the ca"
    assert case.build_query("sentence").text == "Hello, the ca"


def test_a_typo_record_is_parsed_as_a_query(load_dataset):
    [(_, case)] = load_dataset("t.jsonl", '{"before": "Yes. Red/", "typed": "Bleu", "meant": "blue"}').cases
    assert case.build_query("natural") == Query("Yes. Red/", "Bleu", "blue")
    assert case.build_query("plain") == Query("red ", "bleu", "blue")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_personal_dataset_is_detected(load_dataset, indent):
    fields = {"learn": ["One."], "test": ["before"], "misspellings": ["tow"]}
    assert load_dataset("p.JSON", json.dumps(fields, indent=indent)) == PersonalDataset(**fields)


@pytest.mark.parametrize(
    "line",
    [
        "secret",
        '["secret"]',
        '{"before": "secret',
        '{"before": "secret", "prefix": ""}',
        '{"before": ["secret"], "prefix": "", "target": "a"}',
        '{"before": "secret", "prefix": "", "target": ""}',
        "[" * 10_000,
    ],
    ids=range(7),
)
def test_an_invalid_record_is_reported_by_line_number_without_its_text(load_dataset, line):
    with pytest.raises(InputError, match=", line 3: ") as error:
        load_dataset("q.jsonl", f"{json.dumps(CASE)}\n\n{line}\n")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [(" \n", "empty"), ("12 34\n", "no words"), ("a\n" + "b " * MAX_LINE_CHARACTERS, "line 2: longer")],
    ids=["empty", "wordless", "long"],
)
def test_invalid_text_is_rejected(load_dataset, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_dataset("a.txt", text)
