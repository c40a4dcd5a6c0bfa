import re

import pytest

# Phones, tablets and laptops, in portrait and landscape, and some of them at 200% zoom.
VIEWPORTS = [(360, 640), (375, 553), (640, 360), (740, 360), (768, 1024), (1024, 768), (1280, 720)]
ZOOMED_VIEWPORTS = [(195, 332), (332, 195), (512, 384), (384, 512), (683, 325)]

# Lists the layout errors of every visible control, label and status message. The list of turns scrolls, so
# only a highlighted turn is checked.
FIND_LAYOUT_ERRORS_SCRIPT = """(minHeight) => {
  const errors = [];
  const elements = document.querySelectorAll("button, textarea, input, .row > span, #status, #error-banner");
  for (const element of elements) {
    const { left, right, top, bottom, width, height } = element.getBoundingClientRect();
    if (!element.checkVisibility() || element.matches("#turns > :not(.highlighted)")) continue;
    const addError = (problem) => errors.push(`${element.id || element.textContent} is ${problem}`);
    const [x, y] = [left + width / 2, top + height / 2];
    const points = [[x, top + 2], [x, bottom - 2], [left + 2, y], [right - 2, y]];
    if (points.some((point) => document.elementFromPoint(...point) !== element)) addError("covered");
    const isTooShort = height < (element.closest("#panel") ? 12 : minHeight);
    if (element.matches("button") && (width < 12 || isTooShort)) addError("too small");
    if (element.matches("textarea, input")) continue;
    const { scrollWidth, clientWidth, scrollHeight, clientHeight } = element;
    if (scrollWidth > clientWidth || scrollHeight > clientHeight) addError("clipped");
    for (const word of element.textContent.matchAll(/\\p{L}+/gu)) {
      const range = new Range();
      range.setStart(element.firstChild, word.index);
      range.setEnd(element.firstChild, word.index + word[0].length);
      if (range.getClientRects().length > 1) addError("wrapped inside a word");
    }
  }
  return errors;
}"""


def assert_valid_layout(driver):
    """Assert that the page has no layout error in any viewport, and that every button has a name."""
    for viewport in VIEWPORTS + ZOOMED_VIEWPORTS:
        driver.page.set_viewport_size(dict(zip(("width", "height"), viewport, strict=True)))
        # Labels are fitted before the next frame is painted.
        driver.page.evaluate("new Promise((resolve) => new ResizeObserver(resolve).observe(document.body))")
        min_height = 16 if viewport in ZOOMED_VIEWPORTS else 32
        assert driver.page.evaluate(FIND_LAYOUT_ERRORS_SCRIPT, min_height) == [], viewport
    assert not re.search(r"- button(?! \")", driver.page.locator("body").aria_snapshot())


@pytest.mark.parametrize(("language", "keys"), [("en", "all"), ("de", "all"), ("fr", "few")])
def test_no_control_is_covered_and_no_label_is_clipped(unopened_driver, backend, language, keys):
    backend.languages = ["en", "es", "fr", "de"]
    backend.suggestions = [
        "I",
        "would like a cup of tea",
        "responsibilities",
        "Wednesday",
        "thank you very much",
    ]
    backend.listing["taught"] = [{"text": "Please call my sister in Aberystwyth", "shortcut": "sis"}] * 5
    driver = unopened_driver.open("/?scan", language=language, keys=keys)
    for text in ("One", "Two", "Three"):
        driver.insert_text(text)
        driver.get_button(driver.page.locator("#actions .primary").text_content()).dispatch_event("click")
        driver.text_box.fill("")
    assert_valid_layout(driver)
    for selector in (
        "#keyboard > :last-child > :first-child",
        "#menu > :nth-child(3)",
        "#menu > :nth-child(4)",
    ):
        driver.page.locator(selector).dispatch_event("click")
        driver.page.wait_for_function("document.querySelector('#panel[hidden], #panel button')", polling=20)
        assert_valid_layout(driver)


def test_error_messages_and_a_highlighted_old_turn_are_visible(unopened_driver, backend):
    driver = unopened_driver.open("/?scan")
    for text in ("One", "Two", "Three"):
        driver.speak_and_clear(text)
    driver.page.evaluate("speechEvent = 'error'")
    backend.failure = "disconnect"
    driver.click_buttons("A", "Speak")
    assert_valid_layout(driver)
    driver.page.set_viewport_size({"width": 375, "height": 553})
    driver.scan_to_button("Say again: One")
    assert driver.page.evaluate(FIND_LAYOUT_ERRORS_SCRIPT, 32) == []
