"""How a file of delimited text is laid out, judged from its head: what every table reader needs before it parses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spanwatch_shared.errors import InputError

HEAD_BYTES = 1 << 20
HEAD_ROWS = 200
WHITESPACE = " "
"""The separator of a table whose cells are set apart by any run of blanks."""

# A few accents among digits cannot tell one code page from another, so only what spreadsheets write is offered.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_TAIL_LINES = 40
_SEPARATORS = ("\t", ";", "|", ",")
_HINT = re.compile(r'"?sep=(.)"?\s*$', re.IGNORECASE)
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d+)*\.?|[.,]\d+)([eE][-+]?\d+)?")
_PLAIN = {mark: re.compile(rf"[-+]?\d+(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?") for mark in ".,"}
_THREE_DECIMALS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+−]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_THOUSANDS = re.compile(r"(?<=\d)[ \xa0\u202f'\u2019](?=\d{3}(?!\d))")
COMMENT = re.compile(r"#(?!N/A|NV\b|[A-Z/0]+[!?])")
"""How a comment starts. A spreadsheet's `#N/A` is a missing value, and its row must keep its place."""
_WORD = re.compile(r'"([^"]*)"|(\S+(?:\s+[(\[][^)\]]*[)\]])?)')


@dataclass(frozen=True)
class Row:
    line: int
    """The line of the file on which the row starts, from 1."""
    cells: tuple[str, ...]
    """Unquoted and trimmed."""


@dataclass(frozen=True)
class TableLayout:
    encoding: str
    """A Python codec that also drops the byte-order mark."""
    separator: str
    """One character; `WHITESPACE` stands for any run of blanks."""
    decimal: str
    titles: tuple[str, ...]
    """The lines above the table that are not blank: titles, comments, export details."""
    rows: tuple[Row, ...]
    """The table's first rows, its header rows included, without empty rows and comments. Never empty."""


def read_layout(path: Path) -> TableLayout:
    """The layout of a file, from at most its first `HEAD_BYTES` and `HEAD_ROWS`."""
    text, encoding = read_head(path)
    return layout_of(text, path.name, encoding)


def read_head(path: Path) -> tuple[str, str]:
    """The text of a file's first lines, and the codec that gave it."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES and b"\0" not in head:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    return decode(head, path.name)


def decode(content: bytes, name: str) -> tuple[str, str]:
    """The text, and the codec that gave it."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    # Hardly any text is valid UTF-8 by chance, but signs such as − among digits look less tidy than its misreading.
    match = next(
        (each for each in matches if each.encoding == "utf_8" and b"\0" not in content[:1024]),
        matches.best(),
    )
    if match is None or "\0" in str(match)[:1024]:
        raise InputError(f"{name} is not a text table. Save it as CSV, in UTF-8.")
    has_utf_8_mark = match.encoding == "utf_8" and match.bom
    encoding = "utf_8_sig" if has_utf_8_mark else match.encoding
    return str(match).removeprefix("\ufeff"), encoding


def layout_of(text: str, name: str, encoding: str = "utf_8") -> TableLayout:
    lines = io.StringIO(text[:HEAD_BYTES], newline=None).readlines()
    hint = _HINT.match(lines[0]) if lines else None
    body = ["\n", *lines[1:]] if hint else lines
    try:
        separator = hint[1] if hint else _separator(body)
        rows = _head_rows(body, separator)
        if not rows:
            raise InputError(f"{name} holds no rows.")
        rows = rows[_start(rows, separator) :]
        # A sensor that starts with zeros shows its decimal mark only further down.
        decimal = _mark_of(rows, separator) or decimal_mark(
            _head_rows(body[-_TAIL_LINES:], separator), separator
        )
    except csv.Error as error:
        raise InputError(
            f"{name} has a cell of over {csv.field_size_limit():,} characters. Look for a quote that is never closed."
        ) from error
    # A title's leading tabs say over which column it stands.
    indent = " " if separator == "\t" else None
    titles = tuple(
        line.rstrip().lstrip(indent)
        for line in body[: rows[0].line - 1]
        if line.strip(separator + ' \t\n"')
    )
    return TableLayout(encoding, separator, decimal, titles, tuple(rows))


def split_rows(lines: Sequence[str], separator: str, *, keep_empty: bool = False) -> Iterator[Row]:
    """The rows that hold anything or, with `keep_empty`, at least a separator.

    A comment is a line that starts with `#` and lacks the separator.
    """
    if separator == WHITESPACE:
        for number, line in enumerate(lines, 1):
            if line.strip() and not COMMENT.match(line.lstrip()):
                yield Row(number, tuple(quoted or bare for quoted, bare in _WORD.findall(line)))
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    for cells in reader:
        trimmed = tuple(map(str.strip, cells))
        filled = any(trimmed) or (keep_empty and len(trimmed) > 1)
        if filled and not (len(trimmed) == 1 and COMMENT.match(trimmed[0])):
            yield Row(number, trimmed)
        number = reader.line_num + 1


def padded(cells: Sequence[str], width: int) -> tuple[str, ...]:
    """Add empty cells to a row that is shorter than `width`."""
    return (*cells, *[""] * (width - len(cells)))


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def reads_two_ways(cell: str) -> bool:
    """Whether its one mark may be the decimal mark or group thousands, as in 1,234."""
    return _THREE_DECIMALS.fullmatch(cell) is not None


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value, or None. The mark that is not `decimal` groups thousands, wherever it can be read so."""
    if _PLAIN[decimal].fullmatch(cell):
        return float(cell.replace(",", "."))
    cell = cell if is_number(cell) else _THOUSANDS.sub("", cell)
    if not is_number(cell):
        return None
    if _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace("," if decimal == "." else ".", "")
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def decimal_mark(rows: Sequence[Row], separator: str) -> str:
    """The mark that most numbers use; a point if they use none."""
    return _mark_of(rows, separator) or "."


def _mark_of(rows: Sequence[Row], separator: str) -> str | None:
    """In 1,234 and 1.234 the mark may group thousands, so those only break a tie."""
    sure: Counter[str] = Counter()
    unsure: Counter[str] = Counter()
    for cell in filter(_NUMBER.fullmatch, (cell for row in rows for cell in row.cells)):
        mark = "," if cell.rfind(",") > cell.rfind(".") else "."
        if cell.count(mark) == 1:
            (unsure if _THREE_DECIMALS.fullmatch(cell) else sure)[mark] += 1
    votes = sure or (Counter() if separator == "," else unsure)
    if not votes:
        return None
    return "," if votes[","] > votes["."] else "."


def _head_rows(lines: Sequence[str], separator: str) -> list[Row]:
    return list(islice(split_rows(lines, separator), HEAD_ROWS))


def _separator(lines: Sequence[str]) -> str:
    words = _head_rows(lines, WHITESPACE)
    body = words[len(words) // 2 :]
    if _is_one_column_of_decimal_commas(words):
        return ";"
    text = "".join(lines)
    agreeing = {
        mark: _rows_that_agree(_head_rows(lines, mark)) if mark in text else 0
        for mark in _SEPARATORS
    }
    best = max(_SEPARATORS, key=agreeing.__getitem__)
    if not agreeing[best]:
        return (
            WHITESPACE
            if _rows_that_agree(words) and any(map(is_number, words[-1].cells[1:]))
            else ","
        )
    only_numbers = all(len(row.cells) > 1 and all(map(is_number, row.cells)) for row in body)
    if only_numbers and best == ",":
        return "\t" if agreeing["\t"] else WHITESPACE
    return best


def _is_one_column_of_decimal_commas(words: Sequence[Row]) -> bool:
    """Lines such as `0,25` are two whole numbers, unless the header or the digits rule that out."""
    lines = [" ".join(row.cells) for row in words]
    body = lines[len(lines) // 2 :]
    if not body or not all(re.fullmatch(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?", line) for line in body):
        return False
    header = [
        line for line in lines if not is_number(line) and not re.fullmatch(r"[-+\d, ]+", line)
    ]
    if header:
        return "," not in header[-1]
    return any(re.search(r"^-0,|,0\d|[eE]", line) for line in body)


def _rows_that_agree(rows: Sequence[Row]) -> int:
    """How many rows have the usual number of cells; none, if the usual row is not split at all."""
    if not rows:
        return 0
    usual = Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0]
    return sum(len(row.cells) == usual for row in rows) if usual > 1 else 0


def _reach(row: Row) -> int:
    return max((place for place, cell in enumerate(row.cells, 1) if cell), default=0)


def _start(rows: Sequence[Row], separator: str) -> int:
    """The place of the first row that is as wide as the table. Spreadsheets pad a title with empty cells."""
    width = Counter(map(_reach, rows[len(rows) // 2 :])).most_common(1)[0][0]
    for place, row in enumerate(rows):
        filled = [cell for cell in row.cells if cell]
        if filled and all(map(is_number, filled)) and len(row.cells) >= width:
            return place
        if separator == WHITESPACE:
            fits = len(row.cells) == width
        else:
            fits = _reach(row) >= width or (
                len(row.cells) >= width and len(filled) > max(2, width // 2)
            )
        if fits:
            return place
    return 0
