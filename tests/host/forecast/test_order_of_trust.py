"""An option counts first, then what an inspection file states, then a guess that the values agree with."""

import io

import openpyxl
import pandas as pd
import pytest

import spanwatch as sw
from spanwatch_host.forecast import Scale, load_model, read_inspections, simulate_inspections
from spanwatch_host.hub.services.forecasts.inventory import load_inspections, save_inspections
from spanwatch_shared.errors import InputError
from tests.commands import spanwatch

FEDERAL = "STRUCTURE_NUMBER_008,DATE_OF_INSPECT_090,DECK_COND_058,SUBSTRUCTURE_COND_060"


def read(text, scale=None, **options):
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return read_inspections(table, scale=Scale.parse(scale) if scale else None, **options)


def rated(*ratings, heading="id"):
    rows = (f"B{at},2020,{rating}\n" for at, rating in enumerate(ratings))
    return f"{heading},year,rating\n" + "".join(rows)


@pytest.mark.parametrize("heading", ["STRUCTURE_NUMBER_008", "8 - Structure Number"])
def test_the_heading_of_an_id_says_nothing_of_the_scale(heading):
    assert read(rated(1, 4, heading=heading), "5:1").scale == Scale(5, 1)
    assert read(rated(1, 4, heading=heading), remembered_scale=Scale(5, 1)).scale == Scale(5, 1)
    assert read(rated(55, 90, heading=heading)).scale == Scale(0, 100)
    with pytest.raises(InputError, match="tell neither the scale"):
        read(rated(1, 4, heading=heading))


@pytest.mark.parametrize("heading", ["STRUCTURE_NUMBER_008", "8 - Structure Number"])
def test_the_heading_of_an_id_says_nothing_of_the_other_columns(heading):
    text = f"{heading},year,deck_cond,Maintenance,Material,Deck area\nA,2020,4,yes,3,300\n"
    row = read(text, "4:1").table.iloc[0]
    assert row[["maintained", "material", "area_m2"]].tolist() == [1, "3", 300]
    with pytest.raises(InputError, match="tell neither the scale"):
        read(text)


def test_a_cell_states_its_unit_in_the_inventory_too():
    table = read(f"{FEDERAL},Length\nA,521,5,6,100 FT\n").table
    assert table["length_m"][0] == pytest.approx(30.48)


def test_a_components_column_that_holds_no_ratings_is_passed_over():
    [source] = read("id,year,rating,Deck,Culvert\nA,2020,8,timber,N\n").sources
    assert source.passed_over == ["Deck"]
    assert not source.dropped


def test_a_column_that_marks_the_culverts_rates_none():
    text = "id,year,rating,Culvert\nA,2020,8,1\nB,2020,7,0\n"
    assert read(text).sources[0].passed_over == ["Culvert"]
    assert "culvert" in read(text.replace(",1\n", ",N\n")).components


def test_a_column_that_holds_no_dates_is_asked_about():
    with pytest.raises(InputError, match=r"under 'Inspected'.*year=HEADING"):
        read("id,Inspected,Year,rating\nA,yes,2020,8\n")


@pytest.mark.parametrize(
    "unit, metres",
    [("inches", 2.54), ("Yards", 91.44), ("centimetres", 1), ("in m", 100), ("in feet", 30.48)],
)
def test_a_headings_unit_may_be_spelled_out(unit, metres):
    table = read(f"id,year,rating,Length ({unit})\nA,2020,8,100\n").table
    assert table["length_m"][0] == pytest.approx(metres)


def test_ids_that_run_by_district_are_not_merged():
    rows = "".join(f"{district},{n},2020,8\n" for district in "NS" for n in range(9))
    with pytest.raises(InputError, match=r"in region.*county=HEADING"):
        read(f"District,id,year,rating\n{rows}")


def test_the_users_scale_overrides_a_formats_but_a_models_does_not():
    text = f"{FEDERAL}\nA,521,2,4\n"
    inspections = read(text, "5:1")
    assert inspections.table["overall"].tolist() == [4]
    assert "though the file suggests 0:9" in inspections.sources[0].notes[0]
    with pytest.raises(InputError, match="scales differ"):
        read(text, remembered_scale=Scale(5, 1))


def test_the_users_scale_overrides_a_guess():
    assert read(rated(8, 9), "0:100").scale == Scale(0, 100)


def test_words_do_not_force_the_inventorys_scale():
    inspections = read(rated(1, 4, "Excellent"), "5:1")
    assert inspections.table["overall"].tolist() == [1, 4]
    assert sum(inspections.sources[0].dropped.values()) > 0


def test_the_users_columns_override_the_inventorys():
    text = f"{FEDERAL},Mine,Done,STRUCTURE_KIND_043A,Shape\nA,521,5,6,8,yes,4,skew\n"
    columns = {"overall": "Mine", "maintained": "Done", "form": "Shape"}
    row = read(text, columns=columns).table.iloc[0]
    assert row[["overall", "maintained", "form"]].tolist() == [8, 1, "skew"]


def test_a_named_rating_overrides_columns_of_years():
    text = "id,Date,Mine,2019,2020\nA,2021,80,1200,1300\n"
    inspections = read(text, columns={"overall": "Mine"})
    assert inspections.table[["year", "overall"]].to_numpy().tolist() == [[2021, 80]]
    assert inspections.sources[0].passed_over == ["2019", "2020"]


def test_columns_of_years_are_read_beside_the_inventorys_id():
    assert read("STRUCTURE_NUMBER_008,2019,2021\nA,80,70\n").table["year"].tolist() == [2019, 2021]


def test_the_very_heading_is_taken_before_a_like_one_and_before_a_remembered_field():
    text = "id,year,Mark %,Mark\nA,2020,80,8\n"
    table = read(text, columns={"deck": "Mark"}, remembered={"culvert": "Mark"}).table
    assert table["deck"].tolist() == [8]
    assert table["culvert"].isna().all()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("24", "10"), ["MD", "DE"]),
        (("06", "06"), ["CA", "CA"]),
        (("Ohio", "md"), ["OH", "MD"]),
        (("1", "2"), ["", ""]),
        (("24", "95"), ["", ""]),
        (("Good", "OK"), ["", ""]),
    ],
)
def test_state_is_the_jurisdiction_only_if_it_holds_states(cells, expected):
    inspections = read(f"State,id,year,deck\n{cells[0]},A,2020,8\n{cells[1]},B,2020,9\n")
    assert inspections.table.sort_values("id")["jurisdiction"].tolist() == expected
    assert inspections.sources[0].passed_over == ([] if expected[0] else ["State"])


def test_a_state_that_tells_rows_apart_is_asked_about_and_the_answer_is_followed():
    text = "State,id,year,deck\nNSW,A,2020,8\nVIC,A,2020,9\n"
    with pytest.raises(InputError, match="jurisdiction=State"):
        read(text)
    assert read(text, columns={"jurisdiction": "State"}).structures == 2
    assert read(text, columns={"jurisdiction": "-"}).structures == 1


def test_a_column_that_holds_something_else_is_passed_over_or_refused_if_named():
    text = "id,year,deck,Maintenance,Traffic\nA,2020,8,County,two-way\n"
    assert read(text).sources[0].passed_over == ["Maintenance", "Traffic"]
    with pytest.raises(InputError, match="such as 'two-way'"):
        read(text, columns={"traffic": "Traffic"})


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Length (mm)", "30480"), ("Length", "100 ft"), ("Length (ft)", "30.48 m")],
)
def test_a_stated_unit_is_followed(heading, cell):
    table = read(f"id,year,deck,{heading}\nA,2020,8,{cell}\n").table
    assert table["length_m"][0] == pytest.approx(30.48)


def test_other_sheets_and_columns_without_a_heading_are_named(tmp_path):
    book = openpyxl.Workbook()
    for name, rows in {
        "2020": [["id", None, "year", "deck"], ["A", 7, 2020, 8]],
        "2022": [["id", "year", "deck", "Piers"], ["A", 2022, 8, 6]],
        "Notes": [["Note"], ["Flooded"]],
    }.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    passed_over = read_inspections(tmp_path / "book.xlsx").sources[0].passed_over
    assert passed_over == ["column 2 (no heading)", "Piers", "the sheet 'Notes'"]


@pytest.mark.parametrize(
    ("scale", "cells", "expected", "poor"),
    [
        ("D:A", ("A", " b", "D"), [1, 2, 4], "C (3)"),
        ("a:e", ("E", "A"), [1, 5], "C (3)"),
        ("F:D:C:B:A", ("F", "D"), [5, 4], "C (3)"),
        ("poor:fair:good", ("Good", "POOR"), [1, 3], "poor (3)"),
        ("3U:3:2E:2:1", ("2E", "3", "1"), [3, 4, 1], "2E (3)"),
    ],
)
def test_grades_count_from_the_best(scale, cells, expected, poor):
    inspections = read(rated(*cells), scale)
    assert inspections.table["overall"].tolist() == expected
    assert inspections.scale.label(inspections.scale.poor) == poor


@pytest.mark.parametrize(
    "scale", ["A:A", "B:A", "A:Z", "A:1", "a:b:A", "1:2:3", "a::b", "bad:good", "V:I", "P:G"]
)
def test_a_scale_that_orders_no_grades_is_refused(scale):
    with pytest.raises(InputError, match="scale"):
        Scale.parse(scale)


def test_grades_that_the_scale_lacks_are_refused():
    with pytest.raises(InputError, match="such as 'E'"):
        read(rated(*"ABEE"), "D:A")


def test_stored_grades_open_again_and_take_only_their_like(tmp_path):
    save_inspections(read(rated(*"ABD"), "D:A"), tmp_path / "stored.parquet")
    scale = load_inspections(tmp_path / "stored.parquet").scale
    assert read(rated("c"), usual_scale=scale).table["overall"].tolist() == [3]
    with pytest.raises(InputError, match="tell neither the scale"):
        read(rated(1, 2), usual_scale=scale)


def test_letter_grades_are_fitted_and_forecast_by_command_and_from_python(tmp_path):
    table = simulate_inspections(40, years=8, last_year=2024, scale=Scale(4, 1)).table
    grades = table["deck"].round().map(dict(enumerate("ABCD", 1)))
    table = table[["id", "year", "built"]].assign(Condition=grades, Inspector="x")
    file = tmp_path / "grades.csv"
    table.to_csv(file, index=False)
    model = tmp_path / "grades.swf"
    spanwatch("forecast", "fit", file, "--scale", "D:A", "--out", model)
    assert load_model(model).scale.grades == tuple("ABCD")
    spanwatch("forecast", "predict", model, file, "--until", "2030", "--out", tmp_path / "f.csv")
    with pytest.warns(UserWarning, match="passed over Inspector"):
        forecast = sw.forecast(file, until=2030, scale=("D", "A"))
    assert forecast["mean"].between(1, 4).all()
    assert pd.read_csv(tmp_path / "f.csv")["mean"].tolist() == pytest.approx(list(forecast["mean"]))
