from playwright.sync_api import expect

from tests.serve.page.driver import wait_until


def flush_learned_texts(driver, backend):
    """Return every text learned so far, after waiting for a sentinel message that is queued behind them."""
    driver.text_box.fill("")
    driver.speak_and_clear("End")
    wait_until(lambda: "End" in backend.learned_texts)
    return backend.learned_texts[:-1]


def test_message_is_learned_once_with_its_last_spoken_text(driver, backend):
    driver.insert_text("My password is Zorvath")
    driver.click_buttons("Speak", "Delete", "s", "Speak", "Copy", "x")
    assert (backend.learned_texts, driver.turns) == ([], ["My password is Zorvats"])
    driver.click_buttons("Clear", "Undo", "Speak", "Clear")
    driver.insert_text("Never spoken")
    assert flush_learned_texts(driver, backend) == ["My password is Zorvats"]


def test_retyped_message_is_learned_again_but_a_replayed_turn_is_not(driver, backend):
    driver.speak_and_clear("Tea")
    driver.click_buttons("Say again: Tea", "Undo", "Undo")
    driver.speak_and_clear("Tea")
    assert driver.spoken_texts == ["Tea"] * 3
    assert flush_learned_texts(driver, backend) == ["Tea"] * 2


def test_private_message_stays_private_after_private_mode_is_disabled(driver, backend):
    driver.click_buttons("Private")
    driver.insert_text("Ring Ottoline")
    driver.click_buttons("Speak", "Private", "s", "Speak")
    expect(driver.page.locator("body.private")).to_be_visible()
    driver.click_buttons("Clear", "Undo", "Speak")
    assert "Ottoline" not in driver.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    driver.click_buttons("Clear")
    driver.insert_text("Too late")
    driver.click_buttons("Speak", "Private", "Clear", "Private")
    assert (driver.turns, flush_learned_texts(driver, backend)) == ([], [])
    assert all(
        turn["text"] == "End"
        for request in backend.get_requests("predict")[-2:]
        for turn in request["history"]
    )


def test_partner_turn_in_private_mode_is_not_stored(driver):
    driver.click_buttons("Private")
    driver.page.get_by_label("Partner's turn").fill("The scan was clear")
    driver.press_keys("Enter")
    assert driver.turns == ["The scan was clear"]
    driver.reload()
    assert driver.turns == []


def test_leaving_the_page_learns_the_spoken_message_once(driver, backend):
    driver.insert_text("Goodbye")
    driver.click_buttons("Speak")
    driver.reload()
    wait_until(lambda: backend.learned_texts)
    driver.click_buttons("Speak")
    assert flush_learned_texts(driver, backend) == ["Goodbye"]


def test_turns_are_displayed_sent_as_history_and_stored_only_in_session_storage(driver, backend):
    driver.insert_text("Hello <i>")
    driver.click_buttons("Speak")
    assert backend.get_requests("predict")[-1]["history"] == []
    driver.page.get_by_label("Partner's turn").click()
    driver.type_text("Are you thirsty?\n")
    driver.click_buttons("Clear")
    driver.reload()
    assert driver.turns == ["Hello <i>", "Are you thirsty?"]
    assert backend.get_requests("predict")[-1]["history"] == [
        {"speaker": "me", "text": "Hello <i>"},
        {"speaker": "partner", "text": "Are you thirsty?"},
    ]
    assert "Hello" not in driver.page.evaluate("JSON.stringify(localStorage)")
    driver.click_buttons("New chat")
    assert driver.turns == backend.get_requests("predict")[-1]["history"] == []
    assert flush_learned_texts(driver, backend) == ["Hello <i>"]


def test_idle_timeout_restarts_the_conversation_and_preserves_an_unspoken_message(driver, backend):
    driver.insert_text("Goodnight")
    driver.click_buttons("Speak")
    driver.page.clock.fast_forward("19:00")
    assert driver.turns == ["Goodnight"]
    driver.page.clock.fast_forward("02:00")
    assert (driver.turns, driver.text) == ([], "")
    wait_until(lambda: backend.learned_texts == ["Goodnight"])
    driver.speak_and_clear("Morning")
    driver.insert_text("I was go")
    driver.page.clock.fast_forward("21:00")
    assert (driver.turns, driver.text) == ([], "I was go")


def test_learn_request_has_the_earlier_turns_and_an_id(driver, backend):
    driver.page.get_by_label("Partner's turn").fill("Your password?")
    driver.press_keys("Enter")
    driver.speak_and_clear("Vextrolon")
    flush_learned_texts(driver, backend)
    request, sentinel_request = backend.get_requests("learn")
    assert request["history"] == [{"speaker": "partner", "text": "Your password?"}]
    assert request["message_id"] != sentinel_request["message_id"]
