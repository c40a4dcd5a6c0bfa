import re

from playwright.sync_api import expect

from predictor.serve.http import PAGE_DIRECTORY
from tests.serve.page.driver import wait_until


def test_installed_languages_are_selectable_with_their_layout_and_voice(unopened_driver, backend):
    backend.languages = ["en", "fr", "xx"]
    backend.suggestions = ["l'", "eau"]
    unopened_driver.page.add_init_script("voices.push({ name: 'Amélie', lang: 'fr_CA', localService: true })")
    driver = unopened_driver.open()
    driver.click_buttons("Settings")
    expect(driver.page.locator("#panel > :last-child > *")).to_have_text(["English", "Français"])
    driver.click_buttons("Français")
    driver.reload()
    expect(driver.page.locator("html")).to_have_attribute("lang", "fr")
    expect(driver.page.locator("#keyboard > :first-child")).to_have_text("AZERTYUIOP")
    driver.click_buttons("l'", "eau", "Point d’interrogation", "Parler", "Vider")
    assert driver.page.evaluate("utterances") == [["l'eau ?", 2]]
    wait_until(lambda: backend.learned_texts)
    assert {backend.get_requests(method)[-1]["language"] for method in ("predict", "letters", "learn")} == {
        "fr"
    }


def test_uninstalled_language_falls_back_to_the_default(unopened_driver):
    expect(unopened_driver.open(language="de").get_button("Speak")).to_be_visible()


def test_spanish_capitalizes_after_an_inverted_question_mark(unopened_driver, backend):
    backend.languages = ["en", "es"]
    driver = unopened_driver.open(language="es")
    driver.click_buttons("123", "¿", "É", "ABC", "l")
    assert driver.text == "¿Él"


def test_translations_match_the_source_labels_and_groups_cover_the_letters(driver):
    languages = driver.page.evaluate("import('/page/languages.js').then((module) => module.LANGUAGES)")
    source = "".join(
        path.read_text("utf-8") for path in PAGE_DIRECTORY.glob("*.js") if path.name.count(".") == 1
    )
    used_labels = set(re.findall(r'\bt\("([^"]+)"', source))
    for language in languages[1:]:
        labels = language["labels"]
        assert used_labels <= labels.keys() == languages[1]["labels"].keys()
        for english_label, translation in labels.items():
            assert english_label.removesuffix(" what is typed") in source
            assert english_label.count("{}") == translation.count("{}")
    for language in languages:
        letters = set(re.findall(r"\b[a-zñ]\b", " ".join(language["rows"])))
        assert sorted("".join(language["groups"])) == sorted(letters)
