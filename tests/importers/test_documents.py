import csv
from email.message import EmailMessage
from io import StringIO

import pytest

from predictor import InputError, Profile
from predictor.importers import documents
from predictor.language.language import load_language
from tests.importers.helpers import parse_messages, parse_user_texts


@pytest.mark.parametrize(
    "timestamp",
    [
        "2/3/24, 9:15\u202fPM - ",
        "03/02/2024, 21:15 - ",
        "03.02.24, 21:15 - ",
        "03/02/2024 à 21:15 - ",
        "3/2/24 9:15 p.\u00a0m. - ",
        "2024-02-03, 21.15 - ",
        "[03/02/2024, 21:15:07] ",
        "\u200e[2/3/24, 9:15:07\u202fPM] ",
        "[21:15, 03/02/2024] ",
        "[03/02, 21:15] ",
        "3/2/24, 9:15 in the evening - ",
        "2024/2/3 下午9:15 - ",
        "03/02/2024, 3:42 après-midi - ",
        "2024-02-03, 21 h 15 - ",
        "03.02.24, 9:15 nachm. - ",
        "3/2/24, 9:15 de la noche - ",
        "[3 Feb 2024, 21:15] ",
        "[Feb 3, 2024 at 9:15:07 PM] ",
        "2024. 2. 3. 오후 9:15 - ",
        "٣/٢/٢٠٢٤، ٩:١٥ م - ",
        "\x1b[32m[03/02/2024, 21:15:07] ",
    ],
)
def test_whatsapp_chat_yields_only_the_selected_speakers_text(timestamp):
    lines = [
        "Messages and calls are end-to-end encrypted.",
        "Family: \u200eMessages and calls are end-to-end encrypted.",
        "Ann Oak: Are you up?",
        "Bo: Yes\nNote: barely",
        "Bo: <Media omitted>",
        "Bo: \u200eimage omitted",
        "Bo: You deleted this message",
        "Bo: IMG-1.jpg (file attached)\nMy cat",
        "Bo: Tea soon <This message was edited>",
        "Bo: Or toast \u200e<attached: 1.jpg>",
    ]
    chat = "".join(f"{timestamp}{line}\r\n" for line in lines)
    assert parse_user_texts(chat, speaker="BO") == ["Yes Note: barely", "My cat", "Tea soon", "Or toast"]
    assert (
        parse_user_texts(chat, speaker="ann") == parse_user_texts(chat, speaker="Ann Oak") == ["Are you up?"]
    )
    for speaker in (None, "Cy"):
        with pytest.raises(InputError, match=r"Bo \(4\), Ann Oak \(1\)$"):
            parse_user_texts(chat, speaker=speaker)


def test_reply_to_a_request_for_a_credential_is_not_learned():
    profile = Profile()
    chat = "Ann: Your wifi password?\nAnn: Quick\nBo: It is Zelvrak\nAnn: Thanks\nBo: No bother"
    profile.import_text(chat, speaker="Bo")
    assert profile.listing()["words"] == {"bother": 1, "no": 1}


def test_transcript_is_distinguished_from_notes_with_colons():
    with pytest.raises(InputError, match="several people speak here"):
        parse_user_texts("Ann: Tea?\nBo: Yes.\nAnn: Milk?")
    assert len(parse_user_texts("Lunch: soup\nDinner: rice\n<3 you")) == 3
    with pytest.raises(InputError, match="no speakers"):
        parse_user_texts("More tea", speaker="Bo")


def build_mail(sender, body, subtype="plain", **options):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = sender, "cy@mail.example", "Excluded"
    message.set_content(body, subtype=subtype, **options)
    message.add_attachment("Excluded", filename="notes.txt")
    return message.as_bytes()


@pytest.mark.parametrize(
    "body",
    [
        "Café soon?\n\nOn 3 Feb 2024, at 09:15, Ann <ann@mail.example> wrote:\n> Excluded\n",
        "On Sat, 3 Feb 2024 at 09:15, Ann Oak <\nann@mail.example> wrote:\n\n> Excluded\n\nCafé soon?",
        "Café soon?\n-- \nBo Elm, Excluded Ltd",
        "Café soon?\n\nKind regards,\nBo",
        "Café soon?\n\nSent from my iPad",
        "Café soon?\n\n-----Original Message-----\nExcluded",
        "Café soon?\n\nFrom: Ann Oak\nSent: Saturday\n\nExcluded",
        "<style>p {}</style><p>Caf&eacute; <b>soon</b>?</p><blockquote>Excluded</blockquote>",
    ],
)
@pytest.mark.parametrize("options", [{"cte": "base64"}, {"charset": "latin-1", "cte": "8bit"}])
def test_mail_excludes_quotations_signatures_and_attachments(body, options):
    data = build_mail("Bo Elm <bo@mail.example>", body, "html" if body[0] == "<" else "plain", **options)
    assert parse_user_texts(data.decode("latin-1"), data=data) == ["Café soon?"]


@pytest.mark.parametrize("transfer_encoding", ["8bit", "base64", "quoted-printable"])
def test_already_decoded_mail_keeps_its_diacritics(transfer_encoding):
    text = build_mail(
        "Bo Elm <bo@mail.example>", "Café soon?", charset="latin-1", cte=transfer_encoding
    ).decode("latin-1")
    assert parse_user_texts(text) == parse_user_texts(text, data=text.encode("utf-16")) == ["Café soon?"]


@pytest.mark.parametrize("header", ["", "Content-Type: text/plain; charset=unknown-8bit\n"])
def test_mail_with_missing_or_unknown_charset_is_decoded_like_a_file(header):
    assert parse_user_texts(f"From: bo@mail.example\n{header}\nCafé soon?") == ["Café soon?"]


def test_a_mailbox_is_split_by_sender_and_its_lines_are_unwrapped():
    wrapped = "We could go down to the river on Sunday if it is\nwarm.\n>From noon."
    mails = [
        ("Bo Elm <bo@mail.example>", wrapped),
        ("ann@mail.example", "Yes."),
        ("Bo <BO@mail.example>", "Good."),
    ]
    mailbox = "".join(
        f"From - Sat Feb  3 09:15:00 2024\n{build_mail(*fields).decode()}\n" for fields in mails
    )
    _, first, *_, last = parse_messages(mailbox, "bo@mail.example")
    assert parse_user_texts(
        mailbox, speaker="Bo Elm", data=mailbox.replace("\n", "\r").encode()
    ) == parse_user_texts(mailbox, speaker="Bo Elm")
    assert first == ("We could go down to the river on Sunday if it is warm.\nFrom noon.", True)
    assert (last.is_from_user, parse_user_texts(mailbox, speaker="ann@mail.example")) == (True, ["Yes."])
    with pytest.raises(InputError, match=r"Bo Elm <bo@mail\.example> \(1\)"):
        parse_user_texts(mailbox)


@pytest.mark.parametrize(
    "table",
    [
        'When,Said\nMonday,"Tea, please"\nFriday,Toast\n',
        "My log\n\nWhen; SAID ;\nMonday;Tea, please;\n;;\nFriday;Toast;\n",
        "sep=|\nSaid|When\nTea, please|Monday\nToast|Friday",
        'When\tSaid\nMonday\t"Tea,\nplease"\nFriday\tToast',
    ],
)
def test_table_yields_the_selected_column(table):
    assert parse_user_texts(table, column="said") == ["Tea, please", "Toast"]
    with pytest.raises(InputError, match=r"(?i)several columns.*\(Said\)"):
        parse_user_texts(table, suffix=".csv")


def test_table_with_a_speaker_column_requires_a_speaker():
    table = "sender,message\nAnn,Tea?\nBo,Yes"
    assert parse_user_texts(table, column="2", speaker="Bo") == ["Yes"]
    with pytest.raises(InputError, match="several people speak here"):
        parse_user_texts(table, column="message")


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ("Entry,Shortcut\nPen y Fan,pyf\nZelvrak,\n", ".csv"),
        ("My words\n\nshortcut;notes;phrase\npyf;a hill;Pen y Fan\n;;Zelvrak", ".csv"),
        ("Pen y Fan,pyf\nZelvrak", ".csv"),
        ("pyf,Pen y Fan\n,Zelvrak", ".csv"),
        ("Pen y Fan\tpyf\n\n Zelvrak ", ".txt"),
        ("# Gboard Dictionary version:1\npyf\tPen y Fan\ten-GB\n\tZelvrak\t\n", ".txt"),
    ],
)
def test_entries_are_parsed_with_their_shortcuts(text, suffix):
    assert documents.parse_entries(text, suffix) == [("Pen y Fan", "pyf"), ("Zelvrak", "")]


def test_entries_are_not_split_at_commas():
    assert documents.parse_entries("Tea, please\nNo, thanks") == [("Tea, please", ""), ("No, thanks", "")]
    with pytest.raises(InputError, match="several columns"):
        documents.parse_entries("More tea, if you would\nNo, thank you", ".csv")


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ("2\nZelvrak/MS\n# a note\ntrachy\tpo:noun\n*tracky\n", ".dic"),
        ("2\nZelvrak/MS\ntrachy\n", ".txt"),
        ("personal_ws-1.1 en 2\nZelvrak\ntrachy\n", ".pws"),
        ("OOoUserDict1\nlang: <none>\ntype: positive\n---\nZelvrak\ntrachy\n", ".dic"),
    ],
)
def test_spelling_checker_list_yields_only_its_words(text, suffix, tmp_path):
    assert documents.parse_entries(text, suffix) == [("Zelvrak", ""), ("trachy", "")]
    assert parse_user_texts(text, suffix=suffix) == ["Zelvrak", "trachy"]
    (path := tmp_path / f"words{suffix}").write_text(text, encoding="utf-16")
    assert len(load_language().customize(lexicon=path).lexicon) == 2


CHAT_MESSAGES = [
    "Ann Oak: Are you up, sleepy?",
    'Bo: Yes, I am "up"\nat last',
    'Ann Oak: Say "cheese"',
    "Bo: <Media omitted>",
    "Bo: Good night",
]


@pytest.mark.parametrize("timestamp", ["03/02/2024, 21:15 - ", "[2/3/24, 9:15:07 PM] "])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("max_splits", [0, -1])
def test_chat_saved_by_a_spreadsheet_is_detected(timestamp, delimiter, quoting, max_splits):
    rows = [
        line.split(",", max_splits) for message in CHAT_MESSAGES for line in (timestamp + message).split("\n")
    ]
    width = max(map(len, rows))
    csv.writer(output := StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        row + [""] * (width - len(row)) for row in rows
    )
    assert parse_user_texts(output.getvalue(), speaker="Bo") == ['Yes, I am "up" at last', "Good night"]
    with pytest.raises(InputError, match="several people speak here"):
        parse_user_texts(output.getvalue(), suffix=".csv")
    with pytest.raises(InputError, match="learn it instead"):
        documents.parse_entries(output.getvalue())


def test_chat_is_detected_after_a_long_preface():
    chat = "Notes on this chat\n\n" * 9 + "".join(
        f"03/02/2024, 21:15 - {line}\n" for line in CHAT_MESSAGES * 2
    )
    assert parse_user_texts(chat, speaker="Bo") == ['Yes, I am "up" at last', "Good night"] * 2


def test_pasted_messages_are_attributed_to_their_original_speaker():
    chat = "03/02/2024, 21:15 - Bo: Look\n[03/02, 9:15 pm] Ann: Excluded\n03/02/2024, 21:16 - Bo: Odd"
    assert parse_user_texts(chat, speaker="Bo") == ["Look", "Odd"]


@pytest.mark.parametrize(
    "label",
    [
        "Ann\u00a0Oak:\u00a0",
        "\x1b[32mAnn: ",
        "ann oak: ",
        "Ann (nurse): ",
        "Mum ❤️: ",
        "Speaker 2: ",
        "+44 161 496 0000: ",
        "Ann : ",
        "Ann:",
    ],
)
@pytest.mark.parametrize("timestamp", ["", "[21:15] ", "21:15:07 ", "3/2/24, 9:15:07 PM: "])
def test_unusual_speaker_label_starts_a_new_turn(label, timestamp):
    chat = f"{timestamp}Bo: Tea at 4:30?\n{timestamp}{label}Excluded\n{timestamp}Bo: Good"
    assert parse_user_texts(chat, speaker="Bo") == ["Tea at 4:30?", "Good"]
    with pytest.raises(InputError, match="several people speak here"):
        parse_user_texts(chat)


def test_table_is_detected_without_a_file_extension():
    for table in ("entry,shortcut\nPen y Fan,pyf\nZelvrak,zk", "Pen y Fan;pyf\nZelvrak;zk"):
        assert documents.parse_entries(table) == [("Pen y Fan", "pyf"), ("Zelvrak", "zk")]
    with pytest.raises(InputError, match="several columns"):
        parse_user_texts(
            'When,Sender,Message\n03/02/2024 21:15,Ann,Tea - or not\n03/02/2024 21:16,Bo,"Yes, do"'
        )
    for prose in ("Yes,please\nNo,thanks", "Tea; then toast\nBed; then sleep", "Who, me?\nFrom Ann, a text"):
        assert parse_user_texts(prose) == prose.split("\n")


@pytest.mark.parametrize("leading_cell", ["", " sleepy?,"])
def test_chat_with_truncated_dates_requires_a_speaker(leading_cell):
    chat = f" 9:10 PM] Bo: Yes\nat last\n{leading_cell} 9:11 PM] Ann: Excluded\nExcluded\n 9:12 PM] Bo: Good"
    assert parse_user_texts(chat, speaker="Bo") == ["Yes at last", "Good"]
    with pytest.raises(InputError, match="several people speak here"):
        parse_user_texts(chat)


def test_diary_is_not_detected_as_a_chat():
    lines = ["3/2/24 at 10.30 - saw the nurse", "Felt better"]
    assert parse_user_texts("\n".join(lines)) == lines


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_gboard_dictionary_saved_by_a_spreadsheet_is_parsed_unless_reordered(quoting):
    def write_tsv(rows):
        csv.writer(text := StringIO(), csv.excel_tab, quoting=quoting).writerows(rows)
        return "# Gboard Dictionary version:2\n" + text.getvalue()

    rows = [
        ["# Gboard Dictionary format:shortcut", "word", "language_tag"],
        ["hi", 'Say "hello"', "en-GB"],
        ["", "Zelvrak", "en-GB"],
    ]
    assert documents.parse_entries(write_tsv(rows)) == [('Say "hello"', "hi"), ("Zelvrak", "")]
    for reordered_rows in (rows, rows[1:]):
        with pytest.raises(InputError, match="columns"):
            documents.parse_entries(write_tsv(row[::-1] for row in reordered_rows))


def test_a_gboard_entry_keeps_its_own_quotation_marks():
    text = '# Gboard Dictionary version:1\n\t"Hi" he said\t\nq\t"Well\t\n'
    assert documents.parse_entries(text) == [('"Hi" he said', ""), ('"Well', "q")]


@pytest.mark.parametrize("heading", ["Name", "User", "Contact", "Nombre"])
def test_speaker_column_is_detected_by_its_heading(heading):
    text = f"{heading},Message\nAnn,Is it raining?\nBo,Only a little.\n"
    with pytest.raises(InputError, match="several people"):
        parse_user_texts(text, column="Message")
    assert parse_user_texts(text, speaker="Bo", column="Message") == ["Only a little."]


@pytest.mark.parametrize(
    ("text", "options", "message", "code"),
    [
        ("Ann: Tea?\nBo: Yes.\nAnn: Milk?", {}, r"set speaker to one of: Ann \(2\), Bo", "speaker_required"),
        ("Ann: Tea?\nBo: Yes.", {"speaker": "Cy"}, "does not speak here", "speaker_required"),
        ("Ann\tTea?\nBo\tYes.", {"speaker": "Cy", "column": "2"}, "no column", "speaker_required"),
        ("sender,message\nAnn,Tea?", {}, r"set column to .*: 1 \(sender\), 2", "column_required"),
        ("sender,message\nAnn,Tea?", {"column": "body"}, "no such column", "column_required"),
        ("More tea", {"speaker": "Bo"}, "no speakers", "invalid_input"),
    ],
)
def test_error_code_identifies_the_parameter_to_set(text, options, message, code):
    with pytest.raises(InputError, match=message) as raised:
        parse_messages(text, **options)
    assert raised.value.code == code


def test_table_with_two_possible_entry_columns_is_rejected():
    with pytest.raises(InputError, match="several columns"):
        documents.parse_entries("Name,Text\nHome,The flat over the shop\n", ".csv")
