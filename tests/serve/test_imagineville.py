import math
import string

import pytest


def get_tokens(server, path):
    return [result["token"] for result in server.get_json(path)["results"]]


def test_words_are_lower_case_completions_with_natural_log_probabilities(server):
    results = server.get_json("/word/predict?left=we%20flew%20to%20&prefix=l&num=25")["results"]
    tokens = [result["token"] for result in results]
    log_probabilities = [result["logProb"] for result in results]
    assert "london" in tokens
    assert len(set(tokens)) == 25
    assert all(token.startswith("l") and token.islower() for token in tokens)
    assert log_probabilities == sorted(log_probabilities, reverse=True)
    assert 0.1 < sum(map(math.exp, log_probabilities)) <= 1.001


def test_a_typo_is_not_corrected(server):
    assert "window" not in get_tokens(server, "/word/predict?left=close+the+&prefix=wimd")


@pytest.mark.parametrize(
    "query",
    [
        "left=close%20the&prefix=%20&right=%20&num=&vocab=&sort=&safe=false&lang=en",
        "left=%20close+the+&num=many&&%zz=%ff",
        "left=close+the&num=-1",
    ],
)
def test_a_malformed_query_is_equivalent_to_the_well_formed_one(server, query):
    expected = server.get_json("/word/predict?left=close%20the%20&prefix=")
    assert server.get_json(f"/word/predict?{query}") == expected


@pytest.mark.parametrize("path", ["/word/predict", "/character/predict"])
@pytest.mark.parametrize(
    ("sent_text", "displayed_text"), [("a%20cup_of_", "a+cup+of+"), ("yes%20please_.i_", "yes+please.+i+")]
)
def test_left_is_parsed_as_nomon_displays_it(server, path, sent_text, displayed_text):
    assert server.get_json(f"{path}?left={sent_text}") == server.get_json(f"{path}?left={displayed_text}")


def test_a_request_for_25_characters_returns_the_whole_alphabet(server):
    results = server.get_json("/character/predict?left=close%20the%20windo&num=25")["results"]
    assert {result["token"] for result in results} == {*string.ascii_lowercase, "'", " "}
    assert sum(math.exp(result["logProb"]) for result in results) == pytest.approx(1, abs=1e-4)
    assert get_tokens(server, "/character/predict?left=close%20the%20windo&num=1") == ["w"]


@pytest.mark.parametrize("path", ["/word/predict", "/character/predict"])
@pytest.mark.parametrize("suffix", ["/future", "/next/future"])
def test_futures_are_empty(server, path, suffix):
    assert server.get_json(f"{path}{suffix}?left=a&num=25") == {"futures": []}


def test_lang_selects_the_language(server):
    # This protocol's deadline is fixed, so prefill the Spanish primer first.
    server.call("predict", text="", language="es", deadline_ms=None)
    assert "gracias" in get_tokens(server, "/word/predict?left=muchas&prefix=gr&lang=es-MX")
    assert "ñ" in get_tokens(server, "/character/predict?left=ma&lang=ES")
    assert "ñ" not in get_tokens(server, "/character/predict?left=ma&lang=tlh")
