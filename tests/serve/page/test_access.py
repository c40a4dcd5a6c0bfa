"""Single-switch scanning and dwell selection."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def driver(unopened_driver):
    return unopened_driver.open("/?scan")


def test_switch_bounce_and_auto_repeat_are_ignored(driver):
    driver.advance_clock(200)
    driver.press_keys("Space")
    driver.advance_clock(40)
    driver.press_keys("Space")
    assert (driver.text, driver.highlighted.text_content()) == ("", "water")
    driver.advance_clock(1600)
    driver.page.keyboard.down("Enter")
    driver.wait_for_suggestions()
    driver.advance_clock(3000)
    driver.page.keyboard.down("Enter")
    driver.page.keyboard.up("Enter")
    driver.advance_clock(40)
    driver.press_keys("Enter")
    assert (driver.text, driver.highlighted.get_attribute("id")) == ("tea ", "suggestions")


def test_holding_the_access_bar_selects_the_button_highlighted_at_pointer_down(driver):
    driver.insert_text("Tea")
    driver.insert_text("pot")
    driver.scan_to_button("Undo")
    driver.page.locator("#access-bar").hover()
    driver.page.mouse.down()
    driver.advance_clock(1800)
    driver.page.mouse.up()
    assert driver.text == "Tea"


def test_highlight_stays_on_delete_after_activation(driver):
    driver.insert_text("Teapot")
    driver.select_by_switch("Delete")
    for _ in range(2):
        driver.advance_clock(600)
        driver.press_keys("Space")
    assert driver.text == "Tea"
    driver.advance_clock(1600)
    expect(driver.highlighted).to_have_id("suggestions")


def test_idle_scan_is_indicated_and_a_press_resumes_it(driver):
    driver.advance_clock(60_000)
    expect(driver.highlighted).to_have_count(0)
    for selector in ("#access-bar", "#scan-announcer"):
        expect(driver.page.locator(selector)).to_contain_text("Resting")
    driver.page.locator("#access-bar").tap()
    expect(driver.highlighted).to_have_id("suggestions")
    expect(driver.page.locator("#access-bar")).to_contain_text("Select")
    driver.press_keys("Escape")
    expect(driver.highlighted).to_have_count(0)


def test_slow_cycle_makes_slower_reachable_with_a_one_second_reaction_time(unopened_driver):
    driver = unopened_driver.open("/?scan", stepMs="300")
    for name in ("Settings", "Settings", "Slower"):  # a row, its button, and a row of one button
        button = driver.get_button(name).element_handle()
        highlighted_ticks = 0
        while highlighted_ticks < 3:
            assert driver.highlighted.count(), "the scan became idle"
            driver.advance_clock(500)
            is_highlighted = button.evaluate("button => !!button.closest('.highlighted')")
            highlighted_ticks = highlighted_ticks + 1 if is_highlighted else 0
        driver.press_keys("Space")
    expect(driver.page.get_by_text("0.4 s")).to_be_visible()


def test_highlighted_row_announces_its_letters(driver):
    driver.advance_clock(1500)
    expect(driver.page.locator("#scan-announcer")).to_have_text("Q, W, E, R, T, Y, U, I, O, P")


def test_action_row_is_scanned_first_after_a_sentence(driver):
    driver.select_by_switch("water")
    expect(driver.highlighted).to_have_id("suggestions")
    driver.select_by_switch("Full stop")
    expect(driver.highlighted).to_have_id("actions")


def test_switch_works_from_the_partner_field_and_cannot_disable_scanning(driver):
    driver.page.get_by_label("Partner's turn").click()
    driver.type_text("Hot or cold ")
    driver.press_keys("Space")
    assert driver.page.get_by_label("Partner's turn").input_value() == "Hot or cold "
    expect(driver.highlighted).to_have_text("water")
    driver.click_buttons("Settings")
    announcements = set()
    for _ in range(8):
        announcements.add(driver.page.locator("#scan-announcer").text_content())
        driver.advance_clock(1000)
    assert "All keys, Few keys" in announcements
    assert not any("Scan" in row or "Dwell" in row for row in announcements)


def test_group_keys_send_taps_and_exclude_suggestions_skipped_in_the_scan(unopened_driver, backend):
    backend.suggestions = ["teapot", "tie", "the"]
    driver = unopened_driver.open("/?scan", keys="few")
    driver.select_by_switch("t u v w x y z", "a b c d e f g h")
    assert driver.text == "Te"
    driver.select_by_switch("a b c d e f g h")
    request = backend.get_requests("predict")[-1]
    assert (request["text"], set(request["exclude"])) == ("", {"teapot", "tie", "the"})
    assert request["taps"] == ["tuvwxyz", "abcdefgh", "abcdefgh"]
    driver.click_buttons("Delete")
    request = backend.get_requests("predict")[-1]
    assert (len(request["taps"]), request["exclude"]) == (2, [])
    driver.click_buttons("Spell", "Z", "o", "Space")
    assert driver.text == "Zo "
    expect(driver.get_button("p q r s")).to_be_visible()


def test_group_taps_are_decoded_before_speech(unopened_driver, backend):
    driver = unopened_driver.open(keys="few")
    backend.suggestions = ["north", "no"]
    backend.responses_enabled.clear()
    for name in ("i j k l m n o", "i j k l m n o", "Speak"):
        driver.get_button(name).click()
    backend.responses_enabled.set()
    expect(driver.status).to_have_text("Spoken")
    assert driver.spoken_texts == ["No"]


def test_fully_tapped_word_gets_a_slot_and_is_committed_by_a_symbol(unopened_driver, backend):
    driver = unopened_driver.open(keys="few")
    backend.suggestions = ["north", "noon", "mood", "more", "look", "long", "no"]
    driver.click_buttons("i j k l m n o", "i j k l m n o")
    expect(driver.get_button("no")).to_be_enabled()
    driver.click_buttons("123", "!")
    assert driver.text == "No!"


def test_dwell_activates_once_and_sends_the_fixation_point(unopened_driver, backend):
    driver = unopened_driver.open("/?dwell")
    backend.suggestions = ["each", "water"]
    driver.dwell_on_button("Q", 600)
    driver.dwell_on_button("W", 600, x_fraction=0.9)
    assert driver.text == ""
    driver.dwell_on_button("W", 3000, x_fraction=0.9)
    assert driver.text == "W"
    request = backend.get_requests("predict")[-1]
    assert (request["text"], request["keys"]["w"]) == ("", [1.5, 0.5])
    assert request["taps"] == [pytest.approx([1.9, 0.5], abs=0.02)]
    driver.dwell_on_button("water", 3000)
    assert driver.text == "Water "


def test_dwell_tolerates_jitter_across_a_key_edge_and_can_be_paused(unopened_driver):
    driver = unopened_driver.open("/?dwell")
    for x_fraction in (0.9, 0.9, 0.9, 1.1, 0.9):
        driver.dwell_on_button("W", 210, x_fraction)
    assert driver.text == "W"
    driver.dwell_on_button("Pause", 1000)
    driver.dwell_on_button("e", 2000)
    driver.dwell_on_button("Paused: look here to go on", 1000)
    driver.dwell_on_button("a", 1000)
    assert driver.text == "Wa"
