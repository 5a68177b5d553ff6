"""Users' text in a terminal's table or the store's."""


def printable(text: str) -> str:
    """With a space for each control character, which a terminal would obey and PostgreSQL may refuse."""
    return (
        text
        if text.isprintable()
        else "".join(letter if letter.isprintable() else " " for letter in text)
    )
