import pytest

from predictor import InputError, Profile
from tests.importers.helpers import parse_messages, parse_user_texts

HEADERS = "From: Bo Elm <bo@mail.example>\nContent-Type: text/{}; charset=utf-8\n\n"
QUOTATION_HEADINGS = [
    '\ufeffOn 03/02/2024 09:15, "Ann Oak" <ann@mail.example> wrote:',
    "On Sat, Feb 3, 2024 at 9:15\u202fAM Ann Oak <ann@mail.example>\nwrote:",
    "Ann Oak wrote on 03/02/2024 09:15:",
    "Ann Oak wrote:",
    "---------- Forwarded message ---------\nFrom: Ann Oak <ann@mail.example>",
    "Begin forwarded message:",
    "*From:* Ann Oak\n*Sent:* Saturday",
    "________________________________\nFrom: Ann Oak\nTo: Bo Elm",
    "Am 03.02.2024 um 09:15 schrieb Ann Oak:",
    "Am Sa., 3. Feb. 2024 um 09:15 Uhr schrieb Ann Oak <\nann@mail.example>:",
    "Ann Oak <ann@mail.example> schrieb am Sa., 3. Feb. 2024,\n09:15:",
    "Von: Ann Oak\nGesendet: Samstag",
    "Anfang der weitergeleiteten Nachricht:",
    "Le sam. 3 févr. 2024 à 09:15, Ann Oak <ann@mail.example> a\nécrit\u00a0:",
    "De\u00a0: Ann Oak\nEnvoyé\u00a0: samedi",
    "Début du message réexpédié :",
    "El sáb, 3 feb 2024 a las 9:15, Ann Oak (<ann@mail.example>)\nescribió:",
    "De: Ann Oak\nEnviado el: sábado",
    "Inicio del mensaje reenviado:",
    "Op za 3 feb 2024 om 09:15 schreef Ann Oak <ann@mail.example>:",
    "Van: Ann Oak <ann@mail.example>\nVerzonden: zaterdag",
    "Van: Ann Oak\nVerzonden: zaterdag 3 februari 2024\nAan: Bo Elm\nOnderwerp: thee",
    "Op 3 feb 2024 om 09:15 schreef Ann Oak:",
    "Il giorno sab 3 feb 2024 Ann <ann@mail.example> ha scritto:",
]


@pytest.mark.parametrize("heading", QUOTATION_HEADINGS)
@pytest.mark.parametrize("prefix", ["", "    ", "> "])
def test_replied_or_forwarded_text_belongs_to_someone_else(heading, prefix):
    body = f"Tea soon?\n\n{heading}\n\n{prefix}Excluded\n{prefix}Excluded\n"
    quotation, reply = parse_messages(HEADERS.format("plain") + body)
    assert "Excluded" in quotation.text and not quotation.is_from_user
    assert reply == ("Tea soon?", True)
    with pytest.raises(InputError):
        parse_messages(body.replace("\ufeff", ""))


@pytest.mark.parametrize(
    "quotation",
    [
        '<hr><div id="divRplyFwdMsg"><b>Da:</b> Ann</div><div>Excluded</div>',
        "<div><p><b>Von:</b> Ann Oak<br><b>Gesendet:</b> Samstag</p></div><p>Excluded</p>",
        '<div class="gmail_quote"><div>Ann</div><blockquote>Excluded</blockquote>Excluded</div>',
        '<div>Begin forwarded message:</div><blockquote type="cite"><p>Excluded</p></blockquote>',
    ],
)
def test_html_quotation_is_excluded(quotation):
    assert parse_user_texts(f"{HEADERS.format('html')}<div>Tea soon?</div>{quotation}") == ["Tea soon?"]


def test_forward_with_no_heading_is_excluded():
    assert parse_user_texts("Subject: Fwd: News\n" + HEADERS.format("plain") + "Excluded") == []


@pytest.mark.parametrize("separator", ["From ", "From - Sat Feb  3 09:15:00 2024"])
def test_thunderbird_mailbox_is_split_and_its_deleted_mail_is_skipped(separator):
    mails = [("0001", "=?utf-8?q?B=C3=B6?=", "Tea"), ("0001", "Ann", "Excluded"), ("0009", "Bö", "Excluded")]
    mailbox = "".join(
        f"{separator}\r\nX-Mozilla-Status: {status}\r\n"
        f"From: {name}\r\n <x@mail.example>\r\n\r\n{body}\r\n\r\n"
        for status, name, body in mails
    )
    assert parse_user_texts(mailbox, speaker="Bö") == ["Tea"]
    assert parse_user_texts(mailbox, speaker="Bö", data=mailbox.encode()) == ["Tea"]


@pytest.mark.parametrize(("subject", "is_learned"), [("Re: your password", False), ("Re: your dog", True)])
def test_a_subject_that_mentions_a_secret_withholds_the_body(tmp_path, subject, is_learned):
    profile = Profile(tmp_path)
    profile.import_text(f"Subject: {subject}\n{HEADERS.format('plain')}It is Vextrolon.\n")
    assert ("Vextrolon" in profile.listing()["words"]) == is_learned
