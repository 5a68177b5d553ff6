import contextlib
import io
import json
from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch_host.forecast import (
    Scale,
    describe_inspections,
    is_inspection_file,
    read_inspections,
    write_inspections,
)
from spanwatch_host.forecast.inventory.reading import sheets
from spanwatch_shared.errors import InputError

CLEAN = """id,date,built,length (m),traffic,rating
Brücke 1,2019-03-25,1970,12.5,1200,81.5
Brücke 1,2021-04-02,1970,12.5,1300,79.25
007,2020-11-13,1995,1040.5,15000,92
"""
NBI = """STATE_CODE_001,STRUCTURE_NUMBER_008,RECORD_TYPE_005A,FACILITY_CARRIED_007,LOCATION_009,YEAR_BUILT_027,\
MAINTENANCE_021,STRUCTURE_KIND_043A,DECK_COND_058,CULVERT_COND_062,DATE_OF_INSPECT_090
24,   A1,1,'RAMP '','48" PIPE',1985,01,4,7,N,521
24,   A2,1,'ST MARY'S RD, NORTH','X',1990,01,1,N,6,1299
24,   A2,2,'UNDER','X',1990,01,1,N,N,1299
10,   A1,1,'Y','X',2001,01,3,5,N,1020
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_inspections(path, **options)

    return read


def test_a_clean_table_gives_its_values(read):
    table = read(CLEAN).table
    assert table[["id", "year", "built", "length_m", "traffic", "overall"]].to_numpy().tolist() == [
        ["007", 2020, 1995, 1040.5, 15000, 92],
        ["Brücke 1", 2019, 1970, 12.5, 1200, 81.5],
        ["Brücke 1", 2021, 1970, 12.5, 1300, 79.25],
    ]


def german(text):
    return (
        text.replace(",", ";").replace(".", ",").replace("1040", "1.040").replace("15000", "15.000")
    )


@pytest.mark.parametrize(
    "save",
    [
        german,
        lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ", ").replace("15000", '"15,000"'),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: (
            "County bridges,,,,,\n,,,,,\n# exported today\n" + text + ",,,,,\n\nTotal,,,,,252\n"
        ),
        lambda text: text.replace("rating\n", "rating\n,,,m,-,-\n\n"),
        lambda text: text.replace("id,date,built", "Bridge ID ,INSPECTION DATE,Year built"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("1970", '"1,970"').replace("e 1", "e\xa01", 1),
        lambda text: text.replace("12.5", "12.5 m").replace("1970", "1970.0"),
        lambda text: text.replace("2019-03-25", "25.03.19").replace("2021-04-02", "2 Apr 2021"),
        lambda text: text.replace("2019-03-25", "43549").replace("2021-04-02", "20210402"),
        lambda text: text.replace("2019-03-25", "3/25/2019 10:00").replace(
            "2021-04-02", "2021-04-02T08:00+02:00"
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_tables_as_people_save_them_give_the_clean_result(read, save, encoding):
    pd.testing.assert_frame_equal(read(save(CLEAN), encoding).table, read(CLEAN).table)


def test_a_workbook_with_notes_and_a_sheet_per_year_gives_the_clean_result(read, tmp_path):
    rows = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, parse_dates=["date"])
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["Exported"]}).to_excel(book, sheet_name="Notes", index=False)
        rows[:1].to_excel(book, sheet_name="2019", index=False, startrow=2, startcol=1)
        rows.iloc[1:, ::-1].to_excel(book, sheet_name="Later", index=False)
    pd.testing.assert_frame_equal(read_inspections(tmp_path / "book.xlsx").table, read(CLEAN).table)


def test_a_workbooks_error_cell_is_a_dropped_rating(tmp_path):
    rows = pd.DataFrame({"id": ["a", "b"], "year": 2020, "rating": [80, "#DIV/0!"]})
    rows.to_excel(tmp_path / "book.xlsx", index=False)
    assert read_inspections(tmp_path / "book.xlsx").sources[0].dropped["rows without a rating"] == 1


def test_inventory_codes_saved_as_decimals_are_the_same_codes(read):
    assert read(NBI.replace("\n24,", "\n24.0,").replace(",01,4,", ",01,4.0,")).table.equals(
        read(NBI).table
    )


def test_inventory_quotes_dates_and_states_are_understood(read):
    table = read(NBI).table
    assert table[
        ["jurisdiction", "id", "year", "built", "overall", "material", "form"]
    ].to_numpy().tolist() == [
        ["DE", "A1", 2020, 2001, 5, "steel", "simple"],
        ["MD", "A1", 2021, 1985, 7, "steel", "continuous"],
        ["MD", "A2", 1999, 1990, 6, "concrete", "simple"],
    ]
    assert not table["maintained"].any()


def test_a_mapping_names_unknown_columns(read):
    text = CLEAN.replace("id,", "Nr,").replace("rating", "Note")
    with pytest.raises(InputError, match="`columns` id=HEADING `columns` overall=HEADING"):
        read(text)
    assert read(text, columns={"id": "nr", "overall": "Note"}).table.equals(read(CLEAN).table)
    with pytest.raises(InputError, match="Did you mean overall"):
        read(text, columns={"overal": "Note"})
    with pytest.raises(InputError, match="no column 'Gebaut'"):
        read(CLEAN, columns={"built": "Gebaut"})


def test_rows_by_component_and_columns_by_year_are_read(read):
    table = read("id,year,component,rating\na,2020,Deck,8\na,2020,substructure,6\n").table
    assert table[["deck", "substructure"]].to_numpy().tolist() == [[8, 6]]
    assert read("id,2018,2020\na,80,\nb,70,65\n").table["overall"].tolist() == [80, 70, 65]


def test_what_is_dropped_is_counted_with_its_reason(read):
    inspections = read(
        CLEAN + ",2020,1,1,1,50\nx,soon,1970,1,1,50\ny,2020,1970,1,1,good\nz,2020,1970,1,1,999\n"
    )
    assert len(inspections) == 3
    assert inspections.sources[0].dropped == {
        "ratings under 'rating' such as 'good'": 1,
        "rows without an id": 1,
        "ratings outside the scale 0:100": 1,
        "rows without a rating": 2,
        "rows without a readable date": 1,
    }


def test_the_later_of_a_years_two_inspections_counts(read):
    inspections = read("id,date,rating\na,01/09/2020,90\na,25/02/2020,40\n")
    assert (inspections.table["overall"].tolist(), inspections.merged) == ([90], 1)


def test_a_short_scale_is_not_guessed(read):
    text = "id,year,rating\na,2020,1\nb,2020,4\n"
    with pytest.raises(InputError, match="`scale` WORST:BEST"):
        read(text)
    assert read(text, scale=Scale(4, 1)).scale == Scale(4, 1)
    with pytest.raises(InputError, match="the scale is 0:9"):
        read(CLEAN, scale=Scale(0, 9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("81.5", "81,5"), "has 7 cells"),
        (CLEAN.splitlines()[0], "no inspections"),
        (CLEAN.replace("007", '"007'), "quote"),
        (CLEAN.replace("81.5", '"81.5'), "quote"),
        (CLEAN.replace("2021-04-02", "21-04-02"), "could be in 2021 or 2002"),
        (CLEAN.replace("traffic", "Rating"), "two columns"),
    ],
)
def test_an_ambiguous_table_gets_a_message_that_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_date_that_has_not_come_yet_is_no_inspection(read):
    assert read(CLEAN + f"007,{date.today() + timedelta(5)},1995,1,1,50\n").last_year == 2021


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="the limit is"):
        read(CLEAN)


def test_written_inspections_read_back_and_are_described(inventory, tmp_path):
    write_inspections(inventory, tmp_path / "all.csv")
    pd.testing.assert_frame_equal(read_inspections(tmp_path).table, inventory.table)
    figures, lines = describe_inspections(tmp_path / "all.csv")
    assert (figures["structures"], figures["years"]) == (300, [2005, 2024])
    assert "deck ← deck" in lines[1]


@given(st.integers(0, len(CLEAN)), st.text(alphabet='a19.,;"\n\r -e\0', max_size=6))
def test_a_damaged_table_gives_inspections_or_a_message(tmp_path_factory, place, junk):
    path = tmp_path_factory.mktemp("damaged") / "table.csv"
    path.write_text(CLEAN[:place] + junk + CLEAN[place + 2 :], encoding="utf-8")
    with contextlib.suppress(InputError):
        assert read_inspections(path).table["overall"].between(0, 100).all()


@pytest.mark.parametrize(
    "text",
    [
        "id,year,deck\n" + "".join(f"B{number},2020,8\n" for number in range(200)),
        "id,2018,2020,2022\n" + "".join(f"B{number},8,8,7\n" for number in range(40)),
    ],
)
def test_more_inspections_than_the_limit_are_refused(tmp_path, monkeypatch, text):
    monkeypatch.setattr("spanwatch_host.forecast.inventory.reading.sheets.MAX_INSPECTIONS", 100)
    (tmp_path / "many.csv").write_text(text)
    with pytest.raises(InputError, match="over 100 inspections"):
        read_inspections(tmp_path / "many.csv")


def test_ids_left_blank_by_merged_cells_are_refused(tmp_path):
    rows = "".join(f"B{number},2018,8\n,2020,8\n,2022,7\n" for number in range(10))
    (tmp_path / "merged.csv").write_text(f"id,year,deck\n{rows}")
    with pytest.raises(InputError, match=r"20 ratings without an id.*merged"):
        read_inspections(tmp_path / "merged.csv")


@pytest.mark.parametrize("others, best", [(3000, 9), (30, 10)])
def test_one_slip_in_thousands_sets_no_scale(tmp_path, others, best):
    rows = "".join(f"B{number},2020,{4 + number % 6}\n" for number in range(others))
    (tmp_path / "slip.csv").write_text(f"id,year,deck\n{rows}X,2020,10\n")
    assert read_inspections(tmp_path / "slip.csv").scale.best == best


def test_dropped_rows_are_named_as_a_spreadsheet_numbers_them(read):
    lines = [
        "County bridges",
        "",
        'id,year,"deck\nrating",owner',
        "a,2020,8,x",
        "",
        "b,soon,8",
        "c,2020,?,x",
        "d,3000,9,x",
    ]
    inspections = read("\n".join(lines))
    (account,) = inspections.sources
    assert account.dropped_rows["rows without a readable date"] == [6, 8]
    assert account.dropped_rows["rows without a rating"] == [7]
    assert "  passed over owner" in inspections.account()


def test_ratings_in_the_inventorys_words_are_its_numbers(read):
    words = ["Excellent", "very good", "Good Condition", "SATISFACTORY", "Fair", "Not applicable"]
    inspections = read(
        "id,year,deck\n" + "".join(f"B{at},2019,{word}\n" for at, word in enumerate(words))
    )
    assert (inspections.table["deck"].tolist(), inspections.scale) == ([9, 8, 7, 6, 5], Scale(0, 9))
    with pytest.raises(InputError, match="poor:fair:good"):
        read("id,year,deck\na,2019,Good\nb,2019,Fair\nc,2019,Poor\n")


def test_two_digit_years_and_the_inventorys_month_and_year(read):
    table = read("id,year,built,deck\na,19,65,8\nb,5,00,8\nc,98,25,8\nd,21,0,8\n").table
    assert table["year"].tolist() == [2019, 2005, 1998, 2021]
    assert table["built"].fillna(0).tolist() == [1965, 2000, 1925, 0]
    subset = read("STRUCTURE_NUMBER_008,DECK_COND_058,DATE_OF_INSPECT_090\nN0,6,121\nN1,5,1222\n")
    assert (subset.table["year"].tolist(), subset.scale) == ([2021, 2022], Scale(0, 9))


def test_a_date_formatted_as_a_quantity_is_read_and_an_unreadable_place_is_named(read):
    found = read('id,date,deck,longitude\nA,"20,240,513",8,(76.5)\nB,20 231 120,7,-76.1\n')
    assert found.table["year"].tolist() == [2024, 2023]
    assert found.sources[0].dropped_rows == {"longitudes that are no number": [2]}


def test_a_year_that_may_be_the_year_built_is_asked_about(read):
    text = "Structure_id,Year,Deck_rating,Superstr_rating,Substr_rating\n"
    text += "".join(f"T{at},{2015 - 2 * at},9,8,7\n" for at in range(30))
    with pytest.raises(InputError, match="may be the year built"):
        read(text)
    built = read(text, columns={"built": "Year", "year": "2019"})
    assert (set(built.table["year"]), built.table["built"].min(), len(built.components)) == (
        {2019},
        1957,
        3,
    )
    assert built.mapping == {"built": "Year"}
    assert read(text, columns={"year": "Year"}).table["year"].min() == 1957


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("BIN,County,Built,Date.Inspected,Condition\n70,Alder,2010,01/13/2015,7\n", "id"),
        (
            "1 - State Code,8 - Structure Number,16 - Latitude (decimal),58 - Deck Condition Rating\n10,X,39,7\n",
            "year",
        ),
    ],
)
def test_a_table_of_ratings_that_lacks_one_field_is_told_which(read, tmp_path, text, missing):
    with pytest.raises(InputError, match=f"no column known as {missing};"):
        read(text)
    assert is_inspection_file(tmp_path / "table.csv")


def test_a_short_scale_does_not_join_a_usual_one_unasked(read):
    sheet = "id,year,rating\na,2020,1\nb,2020,4\n"
    with pytest.raises(InputError, match="Only ratings on 0:9 can join"):
        read(sheet, usual_scale=Scale(0, 9))
    assert read(sheet, usual_scale=Scale(5, 1)).scale == Scale(5, 1)
    assert read(sheet.replace(",4", ",7"), usual_scale=Scale(0, 9)).scale == Scale(0, 9)


def test_a_pandas_table_reads_as_its_file(read):
    table = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str}, parse_dates=["date"]).set_index("id")
    pd.testing.assert_frame_equal(read_inspections(table).table, read(CLEAN).table)


def test_the_same_structures_under_other_ids_are_not_counted_twice(read):
    text = "id,year,deck,lat,lon\n" + "".join(f"A{at},2020,8,43.{at}1,-80.2\n" for at in range(6))
    with pytest.raises(InputError, match=r"6 structures that are already there.*'B0' for 'A0'"):
        read(text).joined(read(text.replace("A", "B")))
    assert read(text).joined(read(text.replace("A", "B").replace("43.", "44."))).structures == 12


OLD_LAYOUT = """STATE_CODE_001,STRUCTURE_NUMBER_008,COUNTY_CODE_003,FEATURES_DESC_006A,LOCATION_009,LAT_016,LONG_017,\
STRUCTURE_KIND_043A,STRUCTURE_LEN_MT_049,DECK_COND_058,DATE_OF_INSPECT_090
24,000A1,33,'MILL RUN','2 MI S OF ELY',39301800,076450000,4,30.5,7,521
24,OLD2,33,'X','Y',00000038,-00000007,1,10,8,621
"""
SUBMITTAL = [
    {
        "BL01": 24, "BID01": "A1", "BID03": "0", "BL02": 33, "BL05": 39.505, "BL06": -76.75, "BL11": "2 MI S OF ELY",
        "BG02": 100.0, "BG05": 40.0, "BW01": 1985, "BC01": "6", "BC02": "5", "BC03": "7", "BC04": "N", "BC09": "3",
        "Features": [
            {"BF01": "H02", "BF02": "B", "BF03": "MILL RUN", "BH09": 90000},
            {"BF01": "H01", "BF02": "C", "BF03": "MD 7", "BH08": 2, "BH09": 5400},
        ],
        "SpanSets": [{"BSP01": "A01", "BSP04": "C01"}, {"BSP01": "M01", "BSP02": 3, "BSP04": "S01", "BSP05": "2"}],
        "Inspections": [{"BIE01": "6", "BIE02": "20260105"}, {"BIE01": "2", "BIE02": "20250514"}],
        "Works": [{"BW02": 2024, "BW03": "DK1"}],
    },
    {"BL01": 24, "BID01": "NEW2", "BID03": "OLD2", "BC01": "7", "Inspections": [{"BIE01": "2", "BIE02": "20240301"}]},
]  # fmt: skip


def test_an_snbi_submittal_joins_the_years_of_the_older_layout(tmp_path):
    (tmp_path / "MD21.txt").write_text(OLD_LAYOUT)
    (tmp_path / "MD26.json").write_text(json.dumps(SUBMITTAL, indent=1), encoding="utf-8-sig")
    inspections = read_inspections(tmp_path)
    table = inspections.table
    assert table[["id", "year", "overall"]].to_numpy().tolist() == [
        ["000A1", 2021, 7], ["000A1", 2025, 5], ["NEW2", 2021, 8], ["NEW2", 2024, 7],
    ]  # fmt: skip
    same = [
        "jurisdiction",
        "county",
        "crosses",
        "place",
        "latitude",
        "longitude",
        "material",
        "form",
    ]
    wanted = [
        "MD",
        "Prince George's County",
        "MILL RUN",
        "2 MI S OF ELY",
        39.505,
        -76.75,
        "steel",
        "continuous",
    ]
    assert table[same][:2].to_numpy().tolist() == [wanted] * 2
    assert table.loc[1, ["name", "traffic", "spans", "maintained"]].tolist() == ["MD 7", 5400, 3, 1]
    assert table.loc[1, ["length_m", "width_m"]].tolist() == pytest.approx([30.48, 12.192])
    assert table["latitude"].isna()[2]
    assert "BC09" in inspections.sources[1].passed_over
    assert is_inspection_file(tmp_path / "MD26.json")


@pytest.mark.parametrize(
    "spell", ["B{}{}", "B.{}.{}", "B.{}.{} - Item name", "Item name (B.{}.{})", "b_{}_{}"]
)
def test_a_table_under_snbi_item_codes_is_in_feet(read, spell):
    header = ",".join(
        spell.format(*item.split()) for item in ("ID 01", "IE 01", "IE 02", "G 02", "C 01", "C 04")
    )
    table = read(f"{header}\nA1,2,20250514,100,6,N\nA1,6,20230101,100,6,N\n").table
    assert table[["year", "length_m", "deck", "overall"]].to_numpy().tolist() == [
        [2025, pytest.approx(30.48), 6, 6]
    ]


@pytest.mark.parametrize(
    "text", ['[{"BID01": "A", "BC01"', '{"a": 1}', '[{"BID01": "A", "Features": [3]}]']
)
def test_json_that_is_no_submittal_is_refused(read, text):
    with pytest.raises(InputError, match="not an SNBI submittal"):
        read(text)


@pytest.mark.parametrize(
    "header",
    [
        "Bridge No.,Insp Date,Deck,Super,Sub",
        "STR_NUM,INSP_DT,DK_RTG,SUP_RTG,SUB_RTG",
        "Bridge #,InspYr,Deck Cond.,Superstr. Cond. (59),Substr. Cond. (60)",
        "brgno,inspdate,dkrating,suprating,subrating",
        "id,year,deck,superstrcond,subcond",
    ],
)
def test_abbreviated_headings_lose_no_component(read, header):
    table = read(f"{header}\nA,2020,8,6,3\n").table
    assert table[["id", "year", "deck", "superstructure", "substructure"]].to_numpy().tolist() == [
        ["A", 2020, 8, 6, 3]
    ]


def test_sub_alone_is_not_taken_for_a_rating(read):
    assert read("id,year,District,Sub,rating\nA,2020,4,2,8\n").sources[0].passed_over == ["Sub"]


def test_a_size_of_all_nines_is_unknown(read):
    found = read("id,year,rating,length,width\nA,2020,8,99999,10\nB,2020,8,99,999.9\n")
    assert found.usual("area").tolist() == [990, 990]
    assert "dropped 1 sizes of all nines in length_m, taken as unknown: row 2" in "".join(
        found.account()
    )
