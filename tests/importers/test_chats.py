import json

import pytest

from predictor import InputError
from predictor.importers import documents
from tests.importers.helpers import parse_messages, parse_user_texts

TURNS = [
    ("Ann Oak", "Excluded one?"),
    ("Me", "Tea at four\nor five"),
    ("Dr. Cy de la Elm", "Excluded two\n\nExcluded three"),
    ("Me", "Bring this: a coat"),
    ("+44 161 496 0000", "Excluded four"),
    ("Ann Oak", "Excluded five"),
]
CHAT_TEMPLATES = [
    "Feb 03, 2024  9:1{0}:07 PM (Read by them after 2 minutes, 1 second)\n{1}\n{2}\n\n",
    "Feb 03, 2024 10:1{0}:07 AM\n{1}\n{2}\n\n",
    "{1}, [03.02.2024 21:1{0}]\n{2}\n\n",
    "{1}, [2/3/24 9:1{0}\u202fPM]\n{2}\n\n",
    "{1}, [3 Feb 2024 at 21:1{0}:07]:\n{2}\n\n",
    "{1}, [3 févr. 2024 à 21:1{0}:07]:\n{2}\n\n",
    "[03.02.2024 21:1{0}] {1}: {2}\n",
    "{1}:\n{2}\n\n",
    "> {1}:\n{2}\n\n",
    "[2024-02-03 21:1{0}:07] {1}: {2}  \n",
]


def build_chat(template, turns=TURNS):
    return "".join(template.format(index, *turn) for index, turn in enumerate(turns))


@pytest.mark.parametrize("template", CHAT_TEMPLATES)
def test_group_chat_yields_only_the_selected_speakers_text(template):
    chat = build_chat(template)
    assert parse_user_texts(chat, speaker="me") == ["Tea at four or five", "Bring this: a coat"]
    assert [message.is_from_user for message in parse_messages(chat, "Me")] == [
        name == "Me" for name, _ in TURNS
    ]
    with pytest.raises(InputError, match=r"Ann Oak \(2\), Me \(2\)") as raised:
        parse_messages(chat)
    assert raised.value.code == "speaker_required"
    with pytest.raises(InputError, match="learn it instead"):
        documents.parse_entries(chat)


@pytest.mark.parametrize("template", [CHAT_TEMPLATES[index] for index in (0, 2, 7)])
def test_sole_speaker_is_not_assumed_to_be_the_user(template):
    with pytest.raises(InputError, match="only speaker here is Ann Oak"):
        parse_messages(build_chat(template, [TURNS[0], TURNS[-1]]))


def test_long_label_starts_a_turn_if_most_lines_have_one():
    assert parse_user_texts("Me: Tea\nmy dear old aunt jo: Excluded", speaker="Me") == ["Tea"]


IMESSAGE_EXPORT = """\
Feb 03, 2024  9:10:00 PM
Me
Tea soon?
Sent with Confetti
Tapbacks:
Loved by Ann Oak

    Feb 03, 2024  9:11:00 PM
    Ann Oak
    Excluded
Excluded second line

    Feb 03, 2024  9:12:00 PM
    Me
    At four


Feb 03, 2024  9:11:00 PM
Ann Oak
Excluded
Excluded second line
This message responded to an earlier message.

Feb 03, 2024  9:12:00 PM
Me
At four
This message responded to an earlier message.

Feb 03, 2024  9:13:00 PM Ann Oak renamed the conversation to Excluded

Feb 03, 2024  9:14:00 PM
Me
Feb 03, 2024  9:14:00 PM Bring cak
Edited 5 seconds later: Bring cake

Feb 03, 2024  9:15:00 PM
Me
attachments/3/17.jpeg
My cat

Feb 03, 2024  9:16:00 PM
Me
https://news.example/a
Excluded headline
"""


def test_imessage_replies_count_once_without_reactions_previews_or_old_versions():
    assert parse_user_texts(IMESSAGE_EXPORT, speaker="Me") == ["Tea soon?", "At four", "Bring cake", "My cat"]


@pytest.mark.parametrize(
    "body",
    [
        "[In reply to Ann Oak]\nTea soon",
        "[ Photo ]\nTea soon",
        "[ 😀 Sticker ]\nTea soon",
        "> Excluded\nTea soon",
        "Tea soon\n[Forwarded from Ann Oak]\nExcluded",
        "Tea soon\n[Weitergeleitet von Ann Oak]\nExcluded",
        "Tea soon\n2024-02-03T21:15 Ann Oak\nExcluded",
    ],
)
def test_telegram_message_excludes_markers_and_forwarded_text(body):
    chat = f"Bo, [03.02.2024 21:15]\n{body}\n\nBo, [03.02.2024 21:16]\n[Forwarded from Ann Oak]\nExcluded\n"
    assert parse_user_texts(chat, speaker="Bo") == ["Tea soon"]


@pytest.mark.parametrize(
    "body",
    [
        "\n\n> Excluded\n> Excluded\n\nTea soon",
        "\n\n> Excluded\nExcluded\n\nTea soon",
        "\n>\n> Excluded\n\nExcluded\n>\nTea soon",
        "Tea soon\n(- Ann Oak: 👍, Cy: ❤️ -)",
        "Tea soon![cat (1).jpg](./media/cat%20(1).jpg)",
    ],
)
def test_signal_message_excludes_quotations_reactions_and_attachments(body):
    chat = f"[2024-02-03 21:15:07] Ann Oak: Excluded  \n[2024-02-03 21:16:07] Me: {body}  \n"
    assert parse_user_texts(chat, speaker="Me") == ["Tea soon"]


def test_quotation_precedes_the_reply_because_it_may_ask_for_a_secret():
    chat = "[2024-02-03 21:16:07] Me: \n\n> Your password?\n\nZelvrak\n"
    assert parse_messages(chat, "Me") == [("> Your password?", False), ("Zelvrak", True)]


def build_telegram_message(sender, sender_id, text, **fields):
    return {"type": "message", "from": sender, "from_id": sender_id, "text": text, **fields}


def test_telegram_json_yields_only_the_senders_own_entities():
    entities = [{"type": "blockquote", "text": "Excluded"}, "Tea ", {"type": "bold", "text": "soon"}]
    chat = {
        "messages": [
            {"type": "service", "actor": "Bo", "text": ""},
            build_telegram_message("Ann", "user1", "Excluded"),
            build_telegram_message(None, "user3", "Excluded"),
            build_telegram_message("Bo", "user2", entities),
            build_telegram_message("Bo", "user2", "Excluded", forwarded_from=None),
        ]
    }
    for export in (chat, {"chats": {"list": [chat]}}):
        assert parse_user_texts(json.dumps(export), speaker="Bo", suffix=".json") == ["Tea soon"]


def test_telegram_users_with_the_same_name_are_distinguished():
    export = json.dumps({"messages": [build_telegram_message("Bo", f"user{n}", f"Text {n}") for n in (1, 2)]})
    with pytest.raises(InputError, match="several people"):
        parse_messages(export, "Bo")
    assert parse_user_texts(export, speaker="Bo (user2)") == ["Text 2"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("my private note\tmore\n", {}),
        ("name\tPrivate note\tmore\nx\ty\tz\n", {}),
        ("Private note,More\nx,y\n", {"suffix": ".csv", "column": "body"}),
        ("my private note: one\nmore notes: two\nmy private note: three", {}),
        ("MY PRIVATE NOTE: ONE\nTWO", {"speaker": "Bo"}),
        ("Ann: Tea?\nA private note: one\nBo: Yes\nAnn: Milk?", {}),
        ('3/2/24, 21:15 - Ann named the group "Private: x"\n3/2/24, 21:16 - Bo: Tea', {}),
        ("sender,message\nAnn,Tea\nand then a private note to Bo\nBo,Yes", {"column": "message"}),
        ("Private,Tea\nPrivate,Toast\nNo,Jam", {"suffix": ".csv", "column": "2"}),
        ('{"private": note}', {}),
    ],
)
def test_errors_do_not_quote_message_text(text, options):
    with pytest.raises(InputError) as raised:
        parse_messages(text, **options)
    assert "private" not in str(raised.value).lower()


def test_sole_speaker_of_a_whatsapp_chat_must_be_named():
    chat = "01/02/2024, 10:00 - Ann: Tea soon?\n01/02/2024, 10:05 - Ann: Are you there?\n"
    with pytest.raises(InputError, match="only speaker here is Ann"):
        parse_messages(chat)
    assert parse_messages(chat, "Ann") == [("Tea soon?", True), ("Are you there?", True)]
