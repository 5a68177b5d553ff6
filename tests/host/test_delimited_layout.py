import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.reading.delimited_layout import HEAD_BYTES, WHITESPACE, layout_of, read_layout
from spanwatch_shared.errors import InputError


def saved(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    return read_layout(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_give_the_same_cells(tmp_path, encoding, line_end):
    text = line_end.join(["t;a [m/s²];°C", "0,1;2;3", "0,2;4;5"])
    layout = saved(tmp_path, text.encode(encoding))
    assert [row.cells for row in layout.rows] == [
        ("t", "a [m/s²]", "°C"),
        ("0,1", "2", "3"),
        ("0,2", "4", "5"),
    ]
    assert (layout.separator, layout.decimal) == (";", ",")
    assert text.encode(encoding).decode(layout.encoding) == text


@pytest.mark.parametrize(
    ("text", "separator", "decimal", "first"),
    [
        ("0.1,0.2\n0.3,0.4\n", ",", ".", ("0.1", "0.2")),
        ("0.1, 0.2\n0.3, 0.4\n", ",", ".", ("0.1", "0.2")),
        ("  0.1   -2e-3\n 10.3    4e-3\n", WHITESPACE, ".", ("0.1", "-2e-3")),
        ("0,1 0,2\n0,3 0,4\n", WHITESPACE, ",", ("0,1", "0,2")),
        ("0,1\t0,2\n0,3\t0,4\n", "\t", ",", ("0,1", "0,2")),
        ("0,1;0,2\n0,3;0,4\n", ";", ",", ("0,1", "0,2")),
        (
            "Pier 2\ntime (s) acc (g) n\n0.1 0.2 1\n0.3 0.4 2\n",
            WHITESPACE,
            ".",
            ("time (s)", "acc (g)", "n"),
        ),
        ("acc z\n0.1\n0.2\n0.3\n", ",", ".", ("acc z",)),
        ("acc\n0,15\n1,25\n0,35\n", ";", ",", ("acc",)),
        ("0,15\n-0,25\n0,035\n", ";", ",", ("0,15",)),
        ("x,y\n12,15\n13,25\n", ",", ".", ("x", "y")),
        ("id,spans\na,1;2\nb,3;4\n", ",", ".", ("id", "spans")),
        ('id,adt\na,"1,234"\nb,"2,345"\n', ",", ".", ("id", "adt")),
        ("sep=|\na|b\n1|2\n", "|", ".", ("a", "b")),
        (",x\n0,0.5\n1,0.25\n", ",", ".", ("", "x")),
        ("t,x\n2022-11-04 08:36:24,0.5\n2022-11-04 08:36:25,0.6\n", ",", ".", ("t", "x")),
    ],
)
def test_separator_and_decimal_mark_are_found(text, separator, decimal, first):
    layout = layout_of(text, "table.csv")
    assert (layout.separator, layout.decimal, layout.rows[0].cells) == (separator, decimal, first)


def test_titles_are_set_aside_and_rows_keep_their_line_numbers():
    layout = layout_of(
        'Report,,\n,,\n# rate: 100 Hz\nt,"two\nlines",y\n\n0,1,2\n1,2,3\n,,\n2,3,4\n', "table.csv"
    )
    assert layout.titles == ("Report,,", "# rate: 100 Hz")
    assert layout.rows[0].line == 4
    assert layout.rows[0].cells == ("t", "two\nlines", "y")
    assert [row.line for row in layout.rows] == [4, 7, 8, 10]


def test_a_head_that_ends_inside_a_character_is_still_utf_8(tmp_path):
    content = b"ab,c\n" + "ééé,1\n".encode() * (HEAD_BYTES // 8)
    assert {saved(tmp_path, b" " * shift + content).encoding for shift in range(2)} == {"utf_8"}


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "no rows"), (b"\x89PNG\0\0\0\rIHDR\0\0", "not a text table")]
)
def test_what_is_no_table_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        saved(tmp_path, content)


@given(st.text(alphabet='a1.,;"\t \n#-'))
def test_any_text_gives_a_layout_or_a_message(text):
    try:
        layout = layout_of(text, "table.csv")
    except InputError as error:
        assert "table.csv" in str(error)
    else:
        assert layout.rows[0].line >= 1


def test_import_loads_no_heavy_library():
    check = "import sys, spanwatch_host.reading.delimited_layout; assert not {'pandas', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
