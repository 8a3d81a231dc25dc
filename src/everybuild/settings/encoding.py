"""The text of a file that people edit: the settings, a compile database or a baseline."""

import json
from codecs import BOM_UTF8


def text_of(data: bytes) -> str:
    """UTF-8, or UTF-16 as from PowerShell, with or without a mark. What is neither is taken for Latin-1."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.removeprefix(BOM_UTF8).decode("latin-1")
