"""How the names of files, cases and classes are compared."""

import unicodedata


def name_key(name: str) -> str:
    """The form in which names are compared: letter case, padding and how accents are encoded don't count."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold()).strip()
