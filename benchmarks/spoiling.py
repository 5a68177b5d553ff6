"""Ways to spoil a good file, as a failing card, an editor or a faulty exporter might."""

import gzip
import io
import re
from random import Random
from zipfile import ZIP_DEFLATED, ZipFile

_NUMBERS = (
    b"0 -1 1 00 0.0 13 61 99 1900 9999 65536 2147483648 2000000000 99999999999999999999 "
    b"1e308 -1e308 1e999 1e-320 1e18 1e-9 nan inf -inf . - 1,5 1.2.3"
).split()
_WORDS = (
    b"time date year month day hour ms x temp channel id rating N #N/A null true [] {} XFD1 A0 "
    b"UTC+99 +99:99 Europe/Nowhere 31.02.2026 0001-01-01 9999-12-31 24:00:00 (g) \xc2\xb2 \xd9\xa3"
).split()
_MARKS = [bytes([mark]) for mark in b"\0\t\n\r \"#'(),-./:;<[\\{|\x1a\x85\xff"]
_TOKENS = [*_NUMBERS, *_WORDS, b"", b"9" * 400, b"9" * 5000]
_TOKEN = re.compile(rb"[A-Za-z_]+|\d+\.\d+|\d+")
_CELL = re.compile(rb"[^,;\t\r\n]+")
_HEAD_BYTES = 600


def spoiled(content: bytes, rng: Random) -> bytes:
    """Make one to three changes. Most go inside a packed file, where no checksum stops them."""
    if content.startswith(b"PK\x03\x04") and rng.random() < 0.8:
        return _spoiled_zip(content, rng)
    if content.startswith(b"\x1f\x8b") and rng.random() < 0.5:
        return gzip.compress(spoiled(gzip.decompress(content), rng), mtime=0)
    for _ in range(rng.choice([1, 1, 2, 3])):
        content = rng.choice(_CHANGES)(content or b"\n", rng)
    return content


def _spoiled_zip(content: bytes, rng: Random) -> bytes:
    packed = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as source, ZipFile(packed, "w", ZIP_DEFLATED) as target:
        names = source.namelist()
        victim = rng.choice(names + 4 * [name for name in names if "worksheets" in name])
        for name in names:
            member = source.read(name)
            target.writestr(name, spoiled(member, rng) if name == victim else member)
    return packed.getvalue()


def _place(content: bytes, rng: Random) -> int:
    """Choose a byte: half the time in the head, where most of a file's structure is."""
    return rng.randrange(min(len(content), rng.choice([_HEAD_BYTES, len(content)])))


def _cut(content: bytes, rng: Random) -> bytes:
    return content[: _place(content, rng)]


def _overwrite(content: bytes, rng: Random) -> bytes:
    place = _place(content, rng)
    new = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff\xff\xff\x7f", bytes(4)])
    return content[:place] + new + content[place + len(new) :]


def _insert_mark(content: bytes, rng: Random) -> bytes:
    place = _place(content, rng)
    return content[:place] + rng.choice(_MARKS) + content[place + rng.randrange(2) :]


def _insert_long_run(content: bytes, rng: Random) -> bytes:
    """Repeat a few bytes many times, which shows up a pattern that backtracks."""
    place = _place(content, rng)
    run = content[place : place + rng.choice([1, 1, 2, 8])] * rng.choice([100, 3000, 40_000])
    return content[:place] + run + content[place:]


def _replace_token(content: bytes, rng: Random) -> bytes:
    found = rng.choice([_TOKEN, _CELL]).search(content, _place(content, rng))
    if not found:
        return content
    new = rng.choice(_TOKENS)
    if rng.random() < 0.2:
        return content.replace(found[0], new[:30])
    if rng.random() < 0.3:
        new = new.rjust(len(found[0]))  # Fields of fixed width stay in place.
    return content[: found.start()] + new + content[found.end() :]


def _change_lines(content: bytes, rng: Random) -> bytes:
    lines = content.splitlines(keepends=True)
    place = min(content.count(b"\n", 0, _place(content, rng)), len(lines) - 1)
    line = lines[place]
    lines[place] = rng.choice([b"", line * 2, rng.choice(lines), rng.choice(lines) + line])
    return b"".join(lines)


def _replace_column(content: bytes, rng: Random) -> bytes:
    """Put one of two values in the same cell of every line, from some line on."""
    place = _place(content, rng)
    values = [rng.choice(_TOKENS)[:30] for _ in range(rng.choice([1, 2]))]
    column = re.compile(rb"(\n(?:[^,;\t\n]*[,;\t]){%d})[^,;\t\r\n]*" % rng.randrange(6))
    return content[:place] + column.sub(lambda cell: cell[1] + rng.choice(values), content[place:])


_CHANGES = [_cut, _overwrite, _insert_mark, _insert_long_run, _change_lines]
_CHANGES += [_replace_column] * 2 + [_replace_token] * 5
