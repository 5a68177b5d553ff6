"""What rows of inspections say of one structure, and when they are of several."""

import json

import numpy as np
import pandas as pd
import pytest

from spanwatch_host.forecast import Scale, read_inspections, write_inspections
from spanwatch_host.hub.services.forecasts import preview
from spanwatch_host.hub.services.forecasts.inventory import load_inspections
from spanwatch_shared.errors import InputError

DESCRIBED = "state,id,year,name,county,built,length,width,deck,substructure,overall\n"
DESCRIBED += "MD,007,2020,Mill Rd,001,1970,900,15,6,7,6\nMD,008,2020,Dam Rd,510,1980,10,8,7,7,7\n"


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return saved


@pytest.fixture
def read(saved):
    return lambda *contents, **options: read_inspections(
        list(map(saved, contents)), scale=Scale(0, 9), **options
    )


def submittal(deck=7, later=None, **items):
    inspections = [{"BIE01": "2", "BIE02": "20240301"}]
    if later:
        inspections.append({"BIE01": "5", "BIE02": later})
    return [{"BL01": 24, "BID01": "A", "BC01": deck, "Inspections": inspections} | items]


def by_county(counties=("Ash", "Birch", "Cedar"), year=2022, without=()):
    rows = [
        {"County": county, "id": number, "built": 1900 + 9 * ord(county[0]) % 70 + number}
        for county in counties
        for number in range(1, 9)
    ]
    table = pd.DataFrame(rows).assign(year=year, deck=8)
    return table.drop(columns=list(without)).to_csv(index=False)


@pytest.mark.parametrize("year", [2020, 2024])
def test_a_sheet_of_ratings_alone_keeps_the_description(read, year):
    found = read(DESCRIBED).joined(read(f"state,id,year,deck\nMD,7,{year},3\n"))
    described = found.newest.loc[0, ["id", "name", "county", "built"]].tolist()
    assert described == ["007", "Mill Rd", "Allegany County", 1970]
    assert found.usual("area").tolist() == [13_500, 80]
    assert found.ratings.tolist() == [3, 7]
    assert not found.size_is_guessed.any()


def test_a_replacement_inherits_the_name_but_not_the_size(read):
    found = read(DESCRIBED, "state,id,year,built,deck\nMD,007,2024,2023,9\n")
    assert found.newest.loc[0, "name"] == "Mill Rd"
    assert found.size_is_guessed.tolist() == [True, False]


def test_an_import_stored_by_an_earlier_release_gains_its_description(tmp_path):
    table = pd.DataFrame(
        {"year": [2020, 2024], "county": ["001", None], "length_m": [900, None], "deck": 6.0}
    ).assign(jurisdiction="MD", id="A")
    table.attrs = {"format": 1, "scale": [0, 9], "columns": {}}
    table.to_parquet(tmp_path / "stored.parquet")
    newest = load_inspections(tmp_path / "stored.parquet").newest
    assert newest.loc[0, ["county", "length_m"]].tolist() == ["Allegany County", 900]


def test_a_culvert_under_fill_is_as_wide_as_its_road(read):
    header = "STRUCTURE_NUMBER_008,STRUCTURE_LEN_MT_049,DECK_WIDTH_MT_052,APPR_WIDTH_MT_032,CULVERT_COND_062"
    found = read(f"{header},DATE_OF_INSPECT_090\nA,10,0,7.5,6,521\nB,10,12,7.5,6,521\n")
    assert found.usual("area").tolist() == [75, 120]
    snbi = read(submittal(BG02=100, BG05=0, BG09=20))
    assert snbi.usual("area") == pytest.approx([2000 * 0.3048**2])


def test_an_irregular_deck_has_its_stated_area_until_it_is_measured_anew(read, tmp_path):
    irregular = submittal(BG02=100, BG05=40, BG15=3000)
    found = read(irregular, "state,id,year,deck\nMD,A,2025,6\n")
    assert found.usual("area") == pytest.approx([3000 * 0.3048**2])
    write_inspections(found, tmp_path / "copy.csv")
    assert read((tmp_path / "copy.csv").read_text()).usual("area") == pytest.approx(
        found.usual("area")
    )
    widened = read(irregular, "state,id,year,deck,length,width\nMD,A,2025,6,30,20\n")
    assert widened.usual("area").tolist() == [600]


@pytest.mark.parametrize(
    ("work", "maintained", "repaired"),
    [("RT1", 0, np.nan), ("0", 0, np.nan), ("DK5|JT1", 0, np.nan), ("DK3", 1, np.nan), ("RT1|SP2", 1, 2023)],
)  # fmt: skip
def test_only_work_that_restores_a_component_is_a_repair(read, work, maintained, repaired):
    works = [{"BW02": 2023, "BW03": work}, {"BW02": 2024, "BW03": "RT2"}]
    table = f"BID01,BIE02,BC01,BW02,BW03\nA,20240301,7,2023,{work}\nA,20240301,7,2024,RT2\n"
    for content in (submittal(Works=works), table):
        found = read(content).table.loc[0, ["maintained", "repaired"]].tolist()
        assert found == pytest.approx([maintained, repaired], nan_ok=True)


@pytest.mark.parametrize(
    ("damage", "history"),
    [
        (submittal(3, "20250601"), [[2024, 7], [2025, 3]]),
        (submittal(7, "20250601"), [[2024, 7]]),
        (submittal(3, "20240901"), [[2024, 7]]),
        ("BL01,BID01,BIE01,BIE02,BC01\n24,A,5 - Damage,20240901,3\n", [[2024, 7]]),
        (submittal(6), [[2024, 6]]),
    ],
)
def test_a_damage_inspection_leaves_the_routine_rating(read, damage, history):
    for found in (read(submittal(), damage), read(submittal()).joined(read(damage))):
        assert found.table[["year", "deck"]].to_numpy().tolist() == history


@pytest.mark.parametrize("without", [(), ("built",)])
def test_ids_that_run_by_county_are_told_apart(read, without):
    found = read(by_county(without=without))
    assert (found.structures, found.merged) == (24, 0)
    later = found.joined(read(by_county(["BIRCH county"], 2024, ["built"])))
    assert later.structures == 24
    assert later.select(["3 [Birch]"]).table["year"].tolist() == [2022, 2024]
    one_by_one = read(by_county(["Ash"], without=without), by_county(["Birch"], 2023, without))
    assert one_by_one.structures == 16


def test_the_hub_refuses_a_sheet_that_lacks_the_county_of_such_ids(read):
    with pytest.raises(InputError, match="8 of these 8 ids are each used in several counties"):
        preview.check_counties(read(by_county(["Ash"], 2024, ["County"])), read(by_county()))


def test_the_preview_names_the_ratings_that_change_and_what_would_count_twice(read):
    def named(known, newer):
        found = preview.effects(newer, known, known.joined(newer))
        return [effect.names for effect in found]

    correction = read("state,id,year,deck\nMD,7,2020,3\nMD,8,2020,7\n")
    assert named(read(DESCRIBED), correction) == [["MD 007 in 2020"], ["MD 008 in 2020"]]
    assert named(read("id,year,deck\n7,2019,8\n"), read(DESCRIBED)) == [["7"]]


def test_a_corrected_county_splits_no_structure(read):
    corrected = "state,id,year,name,county,built,deck\nMD,007,2022,Mill Rd,003,1907,6\n"
    assert read(DESCRIBED, corrected).structures == 2


def test_ids_that_nothing_tells_apart_are_refused_with_the_way_out(read):
    by_depot = by_county().replace("County", "Depot")
    with pytest.raises(InputError, match=r"'1' in rows 2, 10, 18.*county=HEADING"):
        read(by_depot)
    assert read(by_depot, columns={"county": "Depot"}).structures == 24


def test_the_account_names_every_row_that_is_dropped_merged_or_doubted(read):
    rows = "A,2020,1970,8\nA,2020,1970,8\nB,2020,1970,8\nB,2020,1999,5\n" + "C,2020,1970,\n" * 1500
    account = "\n".join(read(f"id,year,built,deck\n{rows}").account(every_row=True))
    assert "dropped 1,500 rows without a rating: row 6–1505" in account
    assert "merged 2 rows that repeat a structure and year: row 2, 3" in account
    assert "differently in one year: row 4, 5" in account
    assert "differ in year built, or in name and length: row 4, 5" in account


def test_a_sheet_without_a_state_joins_the_files_that_it_is_read_with(read):
    sheet = "id,year,deck\n7,2024,4\n8,2024,8\n99,2024,8\n"
    known = read(DESCRIBED)
    for found in (read(DESCRIBED, sheet), known.joined(read(sheet).matched_to(known))):
        assert found.structures == 3
        assert found.select(["007"]).table["deck"].tolist() == [6, 4]


@pytest.mark.parametrize(
    ("state", "new", "named"),
    [
        ("MD", "c-6", ["MD c-6 (like MD C-6)"]),
        ("MD", "C 06", ["MD C 06 (like MD C-6)"]),
        ("MD", "1203", ["MD 1203 (like MD 12-03)"]),
        ("MD", "12.3", ["MD 12.3 (like MD 12-03)"]),
        ("", "c6", ["c6 (like MD C-6)"]),
        ("MD", "C-60", []),
        ("MD", "C-6", []),
        ("VA", "c-6", []),
    ],
)
def test_the_preview_names_a_new_id_that_resembles_a_known_one(read, state, new, named):
    known = read("state,id,year,deck\nMD,C-6,2020,7\nMD,12-03,2020,7\n")
    newer = read(f"state,id,year,deck\n{state},{new},2024,4\n")
    found = preview.effects(newer, known, known.joined(newer))
    assert [name for effect in found for name in effect.names if "like" in name] == named


def test_one_structure_is_counted_in_the_singular(read):
    assert read("id,year,deck\nA,2020,7\n").account()[-1].startswith("1 structure, 1 inspection,")
