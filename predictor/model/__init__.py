"""Locate, download, convert and validate models, and read their weights and tokenizers."""
