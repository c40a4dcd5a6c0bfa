"""End-to-end tests with the real server, model and profile, in Chromium and Firefox."""

import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.serve.backends import TIMEOUT_SECONDS
from tests.serve.page.driver import DISABLE_DEADLINES_SCRIPT, wait_until
from tests.serve.page.firefox import launch_firefox
from tests.serve.page.test_layout import FIND_LAYOUT_ERRORS_SCRIPT

ENTER_KEY, LEFT_KEY = "\ue007", "\ue012"  # WebDriver's key codes


def test_reply_is_typed_edited_spoken_and_learned(real_driver, server):
    driver = real_driver.open()
    driver.page.get_by_label("Partner's turn").fill("Is Quenneth too hot?")
    driver.press_keys("Enter")
    driver.insert_text("Yes, could you open the windo")
    expect(driver.get_button("w")).to_have_attribute("style", re.compile("shade: 1.00"))
    driver.click_buttons("window")
    driver.insert_text("for Qu")
    driver.click_buttons("Quenneth", "Question mark")
    driver.press_keys("Home", *["ArrowRight"] * 8)
    driver.press_keys("Delete")
    driver.click_buttons("could", "Speak", "Clear")
    assert driver.spoken_texts == ["Yes, could you open the window for Quenneth?"]
    words = wait_until(lambda: server.call("list")["words"])
    assert (words["Quenneth"], "hot" in words) == (1, False)


def test_edited_password_is_not_stored(real_driver, server):
    driver = real_driver.open()
    driver.insert_text("My password is Zorvath")
    driver.click_buttons("Speak", "Delete", "s", "Speak", "Clear")
    driver.insert_text("Zorvats")  # the message after a credential keyword is also redacted
    driver.click_buttons("Speak", "My words")
    expect(driver.get_button("Taught")).to_be_visible()
    assert "zorvat" not in str(server.call("export")).lower()


def test_taught_name_is_suggested_for_dwell_and_group_taps_and_then_forgotten(real_driver, server):
    driver = real_driver.open("/?dwell")
    driver.insert_text("Ilvarra")
    driver.click_buttons("My words", "Teach what is typed Ilvarra")
    expect(driver.page.locator(".entry")).to_have_text(["Ilvarra"])
    driver.click_buttons("My words")
    driver.text_box.fill("Please tell ")
    for key in "olva":  # the first point is on "o", next to the intended "i"
        driver.dwell_on_button(key, 1000, x_fraction=0.05)
    driver.dwell_on_button("Ilvarra", 1000)
    assert driver.text == "Please tell Ilvarra "

    driver.click_buttons("Settings", "Dwell", "Few keys", "Settings")
    driver.insert_text("and ")
    driver.click_buttons("i j k l m n o", "i j k l m n o", "t u v w x y z", "a b c d e f g h", "Ilvarra")
    assert driver.text == "Please tell Ilvarra and Ilvarra "
    driver.click_buttons("My words", "Forget Ilvarra", "Really forget? Ilvarra")
    expect(driver.page.locator(".entry")).to_have_count(0)
    assert server.call("list")["taught"] == []


def test_french_suggestions_restore_accents_and_follow_an_elision(real_driver):
    driver = real_driver.open()
    driver.click_buttons("Settings", "Français", "Réglages")
    driver.insert_text("Je voudrais un cafe")
    driver.click_buttons("café")
    driver.insert_text("et de l'ea")
    driver.click_buttons("eau", "Point d’interrogation")
    assert driver.text == "Je voudrais un café et de l'eau ? "


def test_scan_steps_script_counts_steps_and_presses(model, browser, tmp_path):
    (tmp_path / "lines.txt").write_text("I don't want zq.\n", encoding="utf-8")
    script = Path(__file__).parents[3] / "scripts" / "scan_steps.py"
    output = subprocess.check_output(
        [sys.executable, script, tmp_path / "lines.txt"], timeout=TIMEOUT_SECONDS
    )
    step_count, press_count = map(int, re.findall(rb"\((\d+) for 16\)", output))
    assert min(step_count, press_count) > 5


def test_firefox_types_inserts_suggestions_scans_and_learns(firefox_executable, server, tmp_path):
    with launch_firefox(firefox_executable, tmp_path) as firefox:

        def get_text():
            return firefox.evaluate_expression("document.getElementById('text').value")

        firefox.send_command("Navigate", url=server.url)
        firefox.send_command("ExecuteScript", script=DISABLE_DEADLINES_SCRIPT, args=[])
        firefox.type_text("Could you close the wndow," + LEFT_KEY * 2)
        firefox.click_button("window")
        assert get_text() == "Could you close the window,"
        firefox.click_button("→")
        firefox.click_button("Space")
        firefox.send_command("Refresh")
        firefox.type_text("Quenneth" + ENTER_KEY)
        firefox.wait_for_element('//*[@id="turns"]/button[.="Could you close the window, Quenneth"]')
        firefox.click_button("Clear")
        assert wait_until(lambda: server.call("list")["words"])["Quenneth"] == 1

        firefox.evaluate_expression("localStorage.stepMs = 60000")  # so the highlight stays still
        firefox.send_command("Navigate", url=f"{server.url}/?scan")
        firefox.wait_for_element('//*[@id="suggestions"][contains(@class, "highlighted")]')
        first_suggestion = firefox.evaluate_expression(
            "document.querySelector('#suggestions button').textContent"
        )
        firefox.type_text(" ")
        # With a shorter interval, the page would debounce the presses.
        wait_until(lambda: firefox.type_text(" ") or get_text(), interval_seconds=0.3)
        assert get_text() == f"{first_suggestion} "
        for width, height in [(640, 450), (1024, 768)]:
            firefox.send_command("SetWindowRect", width=width, height=height)
            wait_until(lambda: not firefox.evaluate_expression(f"({FIND_LAYOUT_ERRORS_SCRIPT})(32)"))
