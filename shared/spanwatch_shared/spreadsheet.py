"""Users' text in a CSV file."""


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
