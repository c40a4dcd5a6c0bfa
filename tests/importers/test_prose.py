import pytest

from predictor import InputError
from predictor.importers import documents
from tests.importers.helpers import parse_messages, parse_user_texts


@pytest.mark.parametrize(
    "template",
    [
        "<{name}> {text}",
        "[21:15] <{name}> {text}",
        "[{name}] {text}",
        "**{name}**\n{text}",
        "{name} - {text}",
        "{name}> {text}",
        "{name} (21:15): {text}",
        "{name}  9:15 PM\n{text}",
        "{name}\n9:15 PM\n{text}",
        "{name} — Today at 9:15 PM\n{text}",
        "{name} — 03/02/2024 21:15\n{text}",
        "21:15 {name} {text}",
        "{name}\n{text}\n",
        "{name}\n{text}\nFeb 3, 2024, 9:15 PM\n",
        "2024-02-03T21:15:07Z {name} {text}",
        "Received from {name} on 03/02/2024 21:15\n{text}\n",
    ],
)
def test_unknown_chat_format_is_rejected_by_line_number(template):
    turns = [("Ann", "A private note"), ("Bo", "More tea, please")] * 2
    chat = "\n" + "\n".join(template.format(name=name, text=text) for name, text in turns)
    for parse in (parse_messages, documents.parse_entries):
        with pytest.raises(InputError, match=r"^line \d") as raised:
            parse(chat)
        assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        "import os\n\ndef main():\n    print(os.name)",
        "function greet() {\n  alert('Tea');\n}",
        "[phrases]\nfirst=More tea\nsecond=Good night",
        'matches:\n  - trigger: ":t"\n    replace: "More tea"\n  - trigger: ":n"\n    replace: "Good night"',
        "BEGIN:VCARD\nFN:Ann Oak\nEND:VCARD",
        "INSERT INTO words VALUES ('tea');\nINSERT INTO words VALUES ('jam');",
        "| Ann | Tea? |\n| Bo | Yes |",
        "My words\n<word>tea</word>\n<word>jam</word>",
        'My words\n{"text": "tea"}\n{"text": "jam"}',
    ],
)
def test_program_or_data_syntax_is_rejected_by_line_number(text):
    for parse in (parse_messages, documents.parse_entries):
        with pytest.raises(InputError, match=r"^line \d has the syntax"):
            parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "Monday 5 February 2024\nWe went out at 10:30.\n\nTuesday 6 February 2024\nIt rained.\n7/2/24",
        "Monday: swimming\nTuesday: the nurse\nMonday: rain\nTuesday: a film",
        "Monday\nSwimming was fun.\nTuesday\nIt rained.\nMonday\nA film.\nTuesday\nTired again.",
        "09:00 Took my tablets\n10:30 Ann came\n12:00 Took a nap\n15:00 Went out",
        "Drinks:\nMore tea\nNo milk\n\nPeople:\nCall Ann\nWhere is Bo?",
        "Yes\nNo\nAnn\nBo\nMore tea\nYes\nNo\nAnn\nBo",
        "See you on 3/2/24 at 10:30\nIt moved to 4/2/24 at 11:30\nOr is it 5/2/24 at 9:30?",
        "I love you <3\n:)\nGood night ;)\nTea (no milk)\nTablet(s)\nSurprise(s)",
        "Yes - please\nNo - thanks\nYes - later\nNo - never",
        "do;t cry",
    ],
)
def test_diaries_and_phrase_lists_keep_every_line(text):
    lines = list(filter(None, text.split("\n")))
    assert parse_user_texts(text) == [entry for entry, _ in documents.parse_entries(text)] == lines
