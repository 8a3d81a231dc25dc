"""Decode a file that people edit: the settings, a compile database or a baseline."""

from json import detect_encoding

from bs4.dammit import UnicodeDammit


def text_of(data: bytes) -> str:
    """Reads UTF-8 or UTF-16, with or without a byte-order mark, or else Latin-1. Nothing is guessed by statistics."""
    return str(UnicodeDammit(data, user_encodings=[detect_encoding(data), "latin-1"]).unicode_markup)
