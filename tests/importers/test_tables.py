import pytest

from predictor import InputError
from predictor.importers import documents
from tests.importers.helpers import parse_messages, parse_user_texts


def build_table(header, received_cells, sent_cells):
    """Return a CSV conversation whose last column has two received and two sent messages."""
    rows = [f"{received_cells},Excluded", f"{sent_cells},Tea"] * 2
    return "\n".join([header, *rows] if header else rows)


@pytest.mark.parametrize(
    "table",
    [
        build_table("address,type,body", "+15550100,1", "+15550100,2"),
        build_table("Contact,Direction,Body", "Ann,Incoming", "Ann,Outgoing"),
        build_table("Sender Name,Type,Body", "Ann,Received", ",Sent"),
        build_table("Kontakt,Richtung,Body", "Ann,Empfangen", "Ann,Gesendet"),
        build_table("handle,is_from_me,body", "7,0", "7,1"),
        build_table("Name,Status,Body", "Ann,in", "Ann,out"),
        build_table("", "Ann,received", "Ann,sent"),
    ],
)
@pytest.mark.parametrize("speaker", [None, "Me"])
def test_direction_column_selects_the_sent_messages(table, speaker):
    assert parse_messages(table, speaker, column="3") == [("Excluded", False), ("Tea", True)] * 2
    with pytest.raises(InputError):
        documents.parse_entries(table, ".csv")


def test_unrecognised_direction_values_are_offered_as_speakers():
    table = build_table("Contact,Direction,Body", "Ann,0", "Ann,1")
    with pytest.raises(InputError, match=r"0 \(2\), 1 \(2\)"):
        parse_messages(table, column="Body")
    assert parse_user_texts(table, speaker="1", column="Body") == ["Tea"] * 2


@pytest.mark.parametrize(
    "header",
    [
        "To,From,Text",
        "Recipient,Sent by,Text",
        "Name,sender_name,Text",
        "Empfänger,Absender,Text",
        "To,Xyz,Text",
    ],
)
def test_sender_column_is_used_when_the_recipient_comes_first(header):
    table = build_table(header, "Bo,Ann", "Ann,Bo")
    assert parse_user_texts(table, speaker="Bo", column="Text") == ["Tea"] * 2
    with pytest.raises(InputError):
        parse_messages(table, column="Text")


@pytest.mark.parametrize(
    "table",
    [
        build_table("", "Bo,Ann", "Ann,Bo"),
        build_table("", "Bo,Ann", "Bo,Cy"),
        build_table("Abc,Xyz,Text", "Bo,Ann", "Ann,Bo"),
        build_table("Name,Contact,Text", "Bo,Ann", "Ann,Bo"),
        build_table("Day,To,Text", "1,Bo", "2,Ann"),
    ],
)
@pytest.mark.parametrize("speaker", [None, "Bo"])
def test_ambiguous_sender_column_is_rejected(table, speaker):
    with pytest.raises(InputError, match='heading "sender"'):
        parse_messages(table, speaker, column="3")


@pytest.mark.parametrize("values", [("0", "1"), ("<-", "->"), ("R", "S"), ("ann", "bo")])
def test_unknown_column_that_may_identify_the_sender_requires_a_speaker(values):
    table = build_table("Xyz,Text", *values)
    with pytest.raises(InputError, match="column 1 may say who wrote"):
        parse_messages(table, column="Text")
    assert parse_user_texts(table, speaker=values[1], column="Text") == ["Tea"] * 2


def test_categories_are_not_speakers():
    table = "Category,Phrase\nDrinks,More tea\nDrinks,No milk\nPeople,Call Ann"
    assert parse_user_texts(table, column="Phrase") == ["More tea", "No milk", "Call Ann"]


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize("heading", ["name", "Word", "message"])
@pytest.mark.parametrize("index", range(3))
def test_list_keeps_a_word_that_is_also_a_heading(suffix, heading, index):
    words = ["Zelvrak", "help", "water"]
    words.insert(index, heading)
    assert documents.parse_entries("\n".join(words), suffix) == [(word, "") for word in words]
    assert parse_user_texts("\n".join(words), suffix=suffix) == words


@pytest.mark.parametrize(
    "entries", [[("name", "nm"), ("Zelvrak", "zk")], [("Zelvrak", "zk"), ("name", "code"), ("water", "")]]
)
def test_entry_with_a_shortcut_is_not_a_header(entries):
    assert documents.parse_entries("\n".join(map(",".join, entries)), ".csv") == entries


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ("Zelvrak\nYes, please", "line 2 has several columns"),
        ("Yes,please\nNo,thanks", "several columns"),
        ("entry,shortcut\nYes, please", "line 2 has several columns"),
        ("entry,shortcut\nYes,please,yp", "line 2 has more columns"),
        ('entry,shortcut\n"Yes,yp\nNo,np', "line 2 cannot be read"),
        ("Zelvrak,zk\nentry,shortcut\nwater,wt", "line 2 is a header"),
        ("My words\n\nZelvrak,zk\nwater,wt", "line 1 may be a title"),
        ("More tea\nGood night ;)", "several columns"),
        ("sender,message\nAnn,Tea?", "learn it instead"),
    ],
)
def test_table_that_would_lose_or_split_an_entry_is_rejected(table, expected_message):
    with pytest.raises(InputError, match=expected_message):
        documents.parse_entries(table, ".csv")
