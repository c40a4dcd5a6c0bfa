"""Backend errors, authentication and speech synthesis."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.serve.page.driver import PageDriver, wait_until


@pytest.mark.parametrize(
    "failure", ["disconnect", (502, b"<html>", "text/html"), (200, b"<html>", "text/html")]
)
def test_unavailable_backend_is_reported_and_retried_automatically(driver, backend, failure):
    backend.failure = failure
    driver.speak_and_clear("Ring Quenneth")
    driver.click_buttons("H")
    expect(driver.page.get_by_role("alert")).to_have_text(
        "The predictor is not answering. You can still type and speak."
    )
    assert (driver.text, driver.spoken_texts) == ("H", ["Ring Quenneth"])
    driver.reload()
    backend.failure = None
    driver.advance_clock(2000)
    expect(driver.get_button("water (correction)")).to_be_visible()
    wait_until(lambda: backend.learned_texts == ["Ring Quenneth"])


def test_request_timeout_replaces_group_keys_with_the_full_keyboard(unopened_driver, backend):
    driver = unopened_driver.open("/?scan", keys="few")
    backend.responses_enabled.clear()
    driver.page.keyboard.type("a")
    driver.advance_clock(5000)
    expect(driver.page.get_by_role("alert")).to_be_visible()
    expect(driver.highlighted).to_contain_text("qwerty")


def test_learn_error_shows_the_backend_message(driver, backend):
    driver.insert_text("Hello")
    driver.click_buttons("Speak")
    backend.failure = (500, b'{"error": "the disk is full", "code": "profile_error"}')
    driver.click_buttons("Clear")
    expect(driver.status).to_have_text("Not learned: the disk is full")


@pytest.mark.parametrize(
    ("message", "code", "expected_text"),
    [
        ("any wording", "token_rejected", "Das Token ist falsch."),
        ("The token is wrong.", "invalid_input", "The token is wrong."),  # equals a label's English text
        ("expected {} in the body", "constructor", "expected {} in the body"),
    ],
)
def test_error_text_is_selected_by_code_and_defaults_to_the_message(
    unopened_driver, backend, message, code, expected_text
):
    backend.languages = ["en", "de"]
    driver = unopened_driver.open(language="de")
    backend.failure = (422, json.dumps({"error": message, "code": code}).encode())
    driver.insert_text("Hallo")
    expect(driver.page.get_by_role("alert")).to_have_text(expected_text)
    driver.click_buttons("Meine Wörter")
    expect(driver.status).to_have_text(expected_text)


def test_unavailable_backend_error_is_translated(unopened_driver, backend):
    backend.failure = "disconnect"
    driver = unopened_driver.open(language="de")
    expect(driver.page.get_by_role("alert")).to_contain_text("Die Wortvorhersage antwortet nicht.")


@pytest.mark.parametrize(
    ("token", "url_token"), [("50%off", "50%off"), ("a%41<", "a%41<"), ("a%41&/", quote("a%41&/", safe=""))]
)
def test_token_is_removed_from_the_url_and_persists_for_new_tabs(unopened_driver, backend, token, url_token):
    backend.token = token
    driver = unopened_driver.open(f"/#token={url_token}")
    assert driver.page.url == f"{backend.url}/"
    expect(PageDriver(driver.page.context.new_page(), backend.url).open().get_button("water")).to_be_enabled()


def test_missing_and_wrong_tokens_have_different_messages(unopened_driver, backend):
    backend.token = "right"
    alert = unopened_driver.open().page.get_by_role("alert")
    expect(alert).to_contain_text("Add #token=")
    unopened_driver.page.goto(f"{backend.url}/#token=wröng%")
    expect(alert).to_contain_text("The token is wrong.")


def test_speech_uses_a_local_voice_and_can_be_stopped(driver):
    driver.type_text("Hello\n")
    expect(driver.status).to_have_text("Spoken")
    assert driver.page.evaluate("utterances") == [["Hello", 1]]
    driver.page.evaluate("speechEvent = 'start'")
    driver.click_buttons("Speak")
    driver.advance_clock(10_000)
    expect(driver.status).to_have_text("Speaking…")
    driver.click_buttons("Stop")
    assert not driver.page.evaluate("isAudible")
    expect(driver.get_button("Speak")).to_be_enabled()


@pytest.mark.parametrize(
    ("script", "expected_status"),
    [
        ("speechEvent = 'error'", "Speech failed."),
        ("speechEvent = 'nothing'", "Speech failed."),
        ("voices.pop()", "This device has no voice."),
        ("delete window.speechSynthesis", "This device has no voice."),
    ],
)
def test_failed_or_missing_speech_is_reported_and_typing_continues(unopened_driver, script, expected_status):
    unopened_driver.page.add_init_script(script)
    driver = unopened_driver.open()
    driver.click_buttons("H", "Speak")
    driver.advance_clock(5000)
    expect(driver.status).to_have_text(expected_status)
    driver.click_buttons("i")
    assert (driver.text, driver.turns) == ("Hi", ["H"])


def test_voices_with_duplicate_names_are_selectable_and_persist(unopened_driver):
    unopened_driver.page.add_init_script("voices.push({ ...voices[1] }, { ...voices[1], name: 'other' })")
    driver = unopened_driver.open()
    driver.click_buttons("Settings", *["Voice"] * 4)
    assert [voice_index for _, voice_index in driver.page.evaluate("utterances")] == [2, 3, 1, 2]
    driver.reload()
    driver.type_text("Hi\n")
    assert driver.page.evaluate("utterances") == [["Hi", 2]]
