"""Users' text in a table: a CSV file, a terminal's or the store's."""


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would otherwise run it as a formula."""
    return (
        f"'{cell}"
        if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
        else cell
    )


def printable(text: str) -> str:
    """With a space for each control character, which a terminal would obey and PostgreSQL may refuse."""
    return (
        text
        if text.isprintable()
        else "".join(letter if letter.isprintable() else " " for letter in text)
    )
