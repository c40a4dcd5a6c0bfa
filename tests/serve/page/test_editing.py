import pytest
from playwright.sync_api import expect


def test_reload_restores_the_message_and_cursor_unless_private(driver):
    driver.insert_text("I want tea")
    driver.press_keys("ArrowLeft")
    driver.click_buttons("Cursor left")
    driver.reload()
    driver.type_text("h")
    assert driver.text == "I want thea"
    driver.click_buttons("Private")
    assert "want" not in driver.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    driver.reload()
    assert driver.text == ""


def test_consecutive_deletions_are_one_undo_step(driver):
    driver.insert_text("Please call my sister")
    for _ in range(210):  # more auto-repeats than MAX_UNDO_STEPS
        driver.page.keyboard.down("Backspace")
    driver.page.keyboard.up("Backspace")
    driver.click_buttons("Delete", "Undo")
    assert driver.text == "Please call my sister"
    driver.click_buttons("Redo")
    assert driver.text == ""
    driver.press_keys("Control+z", "Control+Shift+Z", "Control+z")
    assert driver.text == "Please call my sister"


def test_suggestion_replaces_the_whole_word_and_preserves_the_following_text(driver):
    for text, offset_from_end, expected in [
        ("Some watre, please", 10, "Some water|, please"),
        ("Some watre, please", 8, "Some water|, please"),
        ("Some watre please", 9, "Some water |please"),
        ('"Some wat"', 1, '"Some water|"'),
        ("Some please", 6, "Some water |please"),
    ]:
        driver.text_box.fill(text)
        driver.press_keys(*["ArrowLeft"] * offset_from_end)
        driver.type_text("x")
        driver.press_keys("Backspace")
        driver.press_keys("Alt+1")
        cursor = driver.text_box.evaluate("textBox => textBox.selectionStart")
        assert f"{driver.text[:cursor]}|{driver.text[cursor:]}" == expected


def test_punctuation_adjusts_the_automatic_space_after_a_suggestion(driver):
    for initial_text, typed_text, expected in [
        ("The ", "'s", "The water's"),
        ("A ", "-like", "A water-like"),
        ('Say "', '" now', 'Say "water" now'),
        ("Say ", '"no"', 'Say water "no"'),
        ("(", ").", "(water). "),
        ("Some ", "?! - ", "Some water?! - "),
    ]:
        driver.text_box.fill(initial_text)
        driver.wait_for_suggestions()
        driver.press_keys("Alt+1")
        driver.type_text(typed_text)
        assert driver.text == expected


def test_undo_restores_the_automatic_space_state(driver):
    driver.click_buttons("water", "tea", "Undo", "Full stop")
    assert driver.text == "water. "


def test_double_tap_is_debounced_on_suggestions_but_not_on_keys(driver):
    driver.get_button("water").click()
    driver.wait_for_suggestions()
    driver.advance_clock(300)
    driver.get_button("tea").click()
    driver.advance_clock(300)
    driver.get_button("l").dblclick()
    assert driver.text == "water ll"


def test_stale_suggestion_is_never_inserted(driver, backend):
    backend.responses_enabled.clear()
    driver.page.keyboard.type("j")
    driver.page.keyboard.press("Alt+1")
    driver.get_button("water").click(force=True)
    backend.responses_enabled.set()
    driver.wait_for_suggestions()
    assert driver.text == "j"

    driver.get_button("juice").hover()
    driver.page.mouse.down()
    driver.type_text("a")
    driver.page.mouse.up()
    assert driver.text == "ja"


def test_click_inserts_the_suggestion_shown_at_pointer_down(driver, backend):
    driver.get_button("water").hover()
    driver.page.mouse.down()
    backend.suggestions = ["cake"]
    driver.page.get_by_label("Partner's turn").fill("Hungry?")
    driver.press_keys("Enter")
    expect(driver.get_button("cake")).to_be_enabled()
    driver.page.mouse.up()
    assert driver.text == "water "


def test_typing_reaches_the_text_box_regardless_of_focus(driver):
    bounds = driver.get_button("Q").bounding_box()
    driver.page.mouse.click(bounds["x"] + bounds["width"] + 3, bounds["y"] + 10)
    driver.type_text("a ")
    driver.get_button("Copy").focus()
    driver.type_text("b")
    driver.text_box.blur()
    driver.type_text(" c")
    assert driver.text == "a b c"


def test_shift_is_automatic_only_at_a_sentence_start(driver):
    sentence_starts = [
        "",
        "Hi. ",
        'Say "no." ',
        "Why?! ",
        "So do I. ",
        "It is 5. ",
        "Hi\n",
        'Hi. "',
        "I can't. ",
    ]
    other_texts = ["At 3 p.m. ", "Tea etc. ", "Well... ", "Hi, ", "www.", "Hi "]
    for text in sentence_starts + other_texts:
        driver.text_box.fill(text)
        is_shifted = driver.get_button("Shift").get_attribute("aria-pressed") == "true"
        assert is_shifted == (text in sentence_starts), text


@pytest.mark.parametrize("key", ["é", "™"], ids=["azerty", "mac"])
def test_digit_shortcuts_match_the_physical_key_code(driver, key):
    driver.text_box.dispatch_event("keydown", {"key": key, "code": "Digit2", "altKey": True, "ctrlKey": True})
    assert driver.text == ""
    driver.text_box.dispatch_event("keydown", {"key": key, "code": "Digit2", "altKey": True})
    assert driver.text == "tea "


def test_cursor_keys_and_delete_operate_on_grapheme_clusters(driver):
    driver.insert_text("a👩‍👩‍👧e\u0301")
    driver.click_buttons("Cursor left", "Delete", "Cursor right", "Cursor right", "123", "4")
    assert driver.text == "ae\u03014"


def test_copy_selects_the_message_and_restores_the_cursor(driver):
    driver.page.evaluate(
        "addEventListener('copy', ({ target }) => (window.selected = target.selectionStart === 0))"
    )
    driver.insert_text("Ring <b>")
    driver.click_buttons("Copy")
    assert driver.page.evaluate("navigator.clipboard.readText()") == "Ring <b>"
    assert driver.page.evaluate("selected")
    driver.type_text("!")
    assert driver.text == "Ring <b>!"


def test_speaking_with_enter_does_not_replace_the_selection(driver):
    driver.insert_text("Not now")
    driver.press_keys("Shift+ArrowLeft", "Enter")
    assert driver.spoken_texts == [driver.text] == ["Not now"]


def test_phrases_corrections_and_replacements_are_announced(driver):
    driver.insert_text("so")
    announcer = driver.page.locator("#suggestion-announcer")
    expect(announcer).to_contain_text("2 tea (correction), 3 some milk (phrase)")
    driver.press_keys("Alt+2")
    expect(announcer).to_contain_text("tea replaces so. 1 water")


def test_typing_works_when_browser_storage_is_blocked(unopened_driver):
    unopened_driver.page.add_init_script(
        "for (const name of ['localStorage', 'sessionStorage'])"
        "  Object.defineProperty(window, name, { get() { throw new DOMException(); } });"
    )
    unopened_driver.open().click_buttons("H", "i")
    assert unopened_driver.text == "Hi"
