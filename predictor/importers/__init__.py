"""Parsers for the documents that users import: chats, mail, tables, boards and word lists."""
