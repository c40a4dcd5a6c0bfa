from predictor.importers import documents


def parse_messages(text, speaker=None, **options):
    return documents.select_messages([documents.parse_document(text, speaker, **options)], speaker)[0]


def parse_user_texts(text, **options):
    """Return the user's non-blank messages in the document `text`, with whitespace collapsed."""
    messages = parse_messages(text, **options)
    return [
        " ".join(message.text.split())
        for message in messages
        if message.is_from_user and message.text.strip()
    ]
