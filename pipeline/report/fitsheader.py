"""Users' text in FITS headers, which hold printable ASCII only."""


def printable(text: str) -> str:
    """Any other character becomes its Python escape, so that the text can be restored."""
    return text.encode("unicode_escape").decode("ascii")
