"""A page object for the keyboard page. The page's clock advances only through `advance_clock`."""

import time

from playwright.sync_api import expect

from tests.serve.backends import TIMEOUT_SECONDS

FAKE_SPEECH_SCRIPT = """
window.utterances = []; // the text and the voice's index for each call of speak()
window.voices = [
  { name: "cloud", lang: "en-US", localService: false, default: true },
  { name: "device", lang: "en-US", localService: true },
];
window.speechEvent = "end"; // the only event that each utterance fires
window.SpeechSynthesisUtterance = class { constructor(text) { this.text = text; } };
speechSynthesis.getVoices = () => voices;
speechSynthesis.cancel = () => (window.isAudible = false);
speechSynthesis.speak = (utterance) => {
  window.isAudible = true;
  utterances.push([utterance.text, voices.indexOf(utterance.voice)]);
  queueMicrotask(() => utterance[`on${speechEvent}`]?.());
};
"""

# Adds `deadline_ms: null` to the page's searches, so that the machine's load cannot change their results.
DISABLE_DEADLINES_SCRIPT = """{
  const nativeFetch = window.fetch.bind(window);
  window.fetch = (url, options) => {
    if (!["/v1/predict", "/v1/letters"].includes(url)) return nativeFetch(url, options);
    const body = JSON.stringify({ ...JSON.parse(options.body), deadline_ms: null });
    return nativeFetch(url, { ...options, body });
  };
}"""

DOUBLE_TAP_MS = 400  # as in buttons.js


def wait_until(condition, interval_seconds=0.05):
    """Call `condition` repeatedly until its result is truthy, and return that result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS / 2
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(interval_seconds)
    return result


class PageDriver:
    """Operates the page as a user would. Buttons are identified by their accessible names."""

    def __init__(self, page, base_url):
        self.page, self.base_url = page, base_url
        self.text_box = page.locator("#text")
        self.status = page.locator("#status")
        self.highlighted = page.locator(".highlighted")

    def open(self, path="/", **settings):
        """Load `path`, with `settings` as default values in local storage, and return this driver."""
        if settings:
            self.page.add_init_script(
                f"for (const [key, value] of Object.entries({settings})) localStorage[key] ??= value"
            )
        self.page.goto(self.base_url + path)
        self.wait_for_suggestions()
        return self

    def reload(self):
        self.page.reload()
        self.wait_for_suggestions()

    def wait_for_suggestions(self):
        self.page.wait_for_selector('#suggestions[aria-busy="false"]', state="attached")

    def advance_clock(self, duration_ms):
        self.page.clock.run_for(duration_ms)

    @property
    def text(self):
        return self.text_box.input_value()

    @property
    def turns(self):
        """The text of each displayed turn, oldest first."""
        return self.page.locator("#turns > *").all_text_contents()[::-1]

    @property
    def spoken_texts(self):
        return [text for text, _ in self.page.evaluate("utterances")]

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_buttons(self, *names):
        """Click each of the buttons `names`, slowly enough that no click counts as a double tap."""
        for name in names:
            self.get_button(name).click()
            self.wait_for_suggestions()
            self.advance_clock(DOUBLE_TAP_MS)

    def type_text(self, text):
        """Type `text` on the physical keyboard, one key at a time."""
        self.page.keyboard.type(text)
        self.wait_for_suggestions()

    def insert_text(self, text):
        """Insert `text` as one input event, with no key events."""
        self.page.keyboard.insert_text(text)
        self.wait_for_suggestions()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_for_suggestions()

    def speak_and_clear(self, text):
        self.insert_text(text)
        self.click_buttons("Speak", "Clear")

    def scan_to_button(self, name):
        """Advance the scan until the button `name` is highlighted, selecting its row first if necessary."""
        button = self.get_button(name).element_handle()
        for _ in range(100):
            self.advance_clock(500)
            highlighted_tag = button.evaluate("button => button.closest('.highlighted')?.localName")
            if highlighted_tag == "button":
                return
            if highlighted_tag:
                self.press_keys("Space")
        raise AssertionError(f"the scan never highlighted the button {name!r}")

    def select_by_switch(self, *names):
        """Scan to each of the buttons `names`, and activate it with the switch."""
        for name in names:
            expect(self.get_button(name)).to_be_enabled()
            self.scan_to_button(name)
            self.press_keys("Space")

    def dwell_on_button(self, name, duration_ms, x_fraction=0.5):
        """Hold the pointer for `duration_ms` at `x_fraction` of the width of the button `name`."""
        bounds = self.get_button(name).bounding_box()
        self.page.mouse.move(bounds["x"] + bounds["width"] * x_fraction, bounds["y"] + bounds["height"] / 2)
        self.advance_clock(duration_ms)
        self.wait_for_suggestions()
