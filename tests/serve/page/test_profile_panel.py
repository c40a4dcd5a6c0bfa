from playwright.sync_api import expect

from tests.serve.page.driver import wait_until


def get_profile_changes(backend):
    """Return each request that modifies the profile, as a tuple of its method and its field values."""
    context_fields = "session", "language", "history", "message_id"
    return [
        (method, *(value for name, value in fields.items() if name not in context_fields))
        for method, fields in backend.requests
        if method not in ("predict", "letters", "list", "info")
    ]


def test_every_list_is_displayed_and_editable(driver, backend):
    backend.listing |= {
        "words": {"rare": 1, "a": 5, "b": 4, "c": 3, "constructor": 2, "teh": 9},
        "withheld": {"teh": "a misspelling"},
        "messages": {"I <b>hurt</b>": 3},
        "blocked": ["heck"],
    }
    driver.click_buttons("My words", "Words")
    expect(driver.page.locator(".entry")).to_have_text(["a", "b", "c", "constructor"])
    driver.click_buttons(
        "Next page", "Block rare", "Withheld", "Approve teh", "Blocked", "Unblock heck", "Messages"
    )
    driver.click_buttons("Forget I <b>hurt</b>", "Really forget? I <b>hurt</b>", "Child filter", "Learning")
    wait_until(lambda: len(get_profile_changes(backend)) == 6)
    assert get_profile_changes(backend) == [
        ("block", "rare"),
        ("teach", "teh"),
        ("unlist", "heck"),
        ("forget", "I <b>hurt</b>"),
        ("set", "child"),
        ("set", False),
    ]


def test_word_forgotten_by_switch_just_after_speech_is_not_learned_again(unopened_driver, backend):
    driver = unopened_driver.open("/?scan")
    driver.insert_text("Zorvath")
    driver.select_by_switch("Speak", "My words", "Forget what is typed Zorvath", "Really forget? Zorvath")
    expect(driver.status).to_contain_text("Forget: Zorvath")
    driver.select_by_switch("My words", "Clear")
    assert get_profile_changes(backend) == [("learn", "Zorvath"), ("forget", "Zorvath")]
