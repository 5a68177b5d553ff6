import csv

import pytest

from spanwatch_host.forecast import (
    Question,
    Scale,
    fit,
    is_inspection_file,
    predict,
    read_inspections,
)
from spanwatch_shared.errors import InputError

ONTARIO = "ontario/bridge_condition_open_data_2020_en.csv"


@pytest.mark.parametrize(
    ("name", "rows", "structures", "decks", "state"),
    [
        ("maryland/24fluna_992007-20160909121509.txt", 6255, 5119, 3867, "MD"),
        ("maryland/MD17.txt", 5335, 5335, 3971, "MD"),
        ("maryland/MD22.txt", 5456, 5456, 4035, "MD"),
        ("states/DC22.txt", 248, 248, 243, "DC"),
        ("states/DE22.txt", 872, 872, 650, "DE"),
        ("states/RI22.txt", 784, 784, 660, "RI"),
    ],
)
def test_inventory_files_give_every_rating_as_written(
    real_files, name, rows, structures, decks, state
):
    inspections = read_inspections(real_files / name)
    assert (inspections.sources[0].rows, inspections.structures, inspections.scale) == (
        rows,
        structures,
        Scale(0, 9),
    )
    assert set(inspections.table["jurisdiction"]) == {state}
    assert inspections.table["deck"].count() == decks
    with (real_files / name).open(encoding="latin-1") as file:
        records = [
            row
            for row in csv.DictReader(file, quoting=csv.QUOTE_NONE)
            if row["RECORD_TYPE_005A"] == "1"
        ]
    for component, heading in (("deck", "DECK_COND_058"), ("culvert", "CULVERT_COND_062")):
        written = {
            (row["STRUCTURE_NUMBER_008"].strip(), int(row[heading]))
            for row in records
            if row[heading].isdigit()
        }
        assert (
            set(inspections.table[["id", component]].dropna().itertuples(index=False, name=None))
            == written
        )


def test_routes_under_a_structure_are_dropped_and_counted(real_files):
    (source,) = read_inspections(real_files / "maryland/24fluna_992007-20160909121509.txt").sources
    assert source.dropped == {
        "records of a route under the structure": 1106,
        "rows without a rating": 27,
    }


def test_the_two_apostrophe_rows_are_not_shifted(real_files):
    table = (
        read_inspections(real_files / "maryland/MD22.txt")
        .select(["100000030319011", "100000030319012"])
        .table
    )
    assert table[
        ["built", "lanes", "year", "deck", "superstructure", "substructure"]
    ].to_numpy().tolist() == [
        [1985, 4, 2021, 7, 6, 6],
        [1985, 4, 2021, 7, 6, 6],
    ]


def test_years_join_by_state_and_id_in_any_order(real_files):
    files = sorted((real_files / "maryland").iterdir())
    inspections = read_inspections(files)
    bridge = inspections.select(["1MD0135"]).table
    assert bridge["year"].iloc[0] == 2005
    assert len(bridge) == 3
    assert inspections.table.equals(read_inspections(files[::-1]).table)


def test_infobridge_follows_renumbered_bridges_and_converts_feet(real_files):
    inspections = read_inspections(real_files / "states/infobridge_panel.csv")
    assert (inspections.structures, len(inspections)) == (38, 916)
    first = inspections.select(["100000070042010"], "MD").table.iloc[0]
    assert first[["year", "built", "deck", "traffic", "material"]].tolist() == [
        2000,
        1973,
        6,
        6575,
        "steel",
    ]
    assert first["length_m"] == pytest.approx(27.7, abs=0.01)


def test_ontario_gives_each_year_and_takes_zero_for_missing(real_files):
    inspections = read_inspections(real_files / ONTARIO)
    assert (inspections.sources[0].rows, inspections.structures, len(inspections)) == (
        5053,
        5004,
        44085,
    )
    assert inspections.scale == Scale(0, 100)
    assert inspections.table["overall"].min() > 0
    culvert = inspections.select(["01X-0018/C0"]).table
    assert culvert["year"].tolist() == list(range(2002, 2021, 2))
    assert culvert["overall"].tolist() == [
        75,
        74.1,
        73.7,
        70.9,
        70.7,
        68.9,
        68.7,
        68.6,
        68.6,
        68.57,
    ]


def test_ontario_2013_has_titles_cp1252_and_a_rebuilt_bridge(real_files):
    inspections = read_inspections(real_files / "ontario/2536_bridge_conditions.csv")
    assert (inspections.sources[0].rows, inspections.structures, len(inspections)) == (
        2802,
        2794,
        17288,
    )
    bridge = inspections.select(["1 -  85/"]).table
    assert bridge["overall"].tolist() == [71.7, 71.5, 69.9, 58.5, 57.3, 58, 99.1]
    assert bridge["built"].isna().tolist() == [True] * 6 + [False]
    assert inspections.select(["1 -  32/"]).table["span_m"].iloc[0] == 21


def test_every_file_is_recognised_by_its_head(real_files):
    assert all(is_inspection_file(path) for path in real_files.glob("*/*"))
    assert not any(
        is_inspection_file(path) for path in (real_files.parent / "recordings").glob("*/*.*")
    )


def test_two_scales_are_not_mixed(real_files):
    with pytest.raises(InputError, match="scales differ"):
        read_inspections([real_files / ONTARIO, real_files / "states/DC22.txt"])


def test_one_edition_falls_back_on_the_age_based_model(real_files):
    inspections = read_inspections(real_files / "states/DC22.txt")
    forecast = predict(fit(inspections), inspections, Question(2030))
    assert forecast["note"].str.contains("age-based model").all()
    assert (
        forecast.loc[forecast["component"] == "culvert", "note"]
        .str.contains("too few culvert ratings")
        .all()
    )
    assert forecast["id"].nunique() == 248


def test_two_editions_that_spell_their_ids_differently_are_not_counted_twice(real_files):
    with pytest.raises(InputError, match="would count twice"):
        read_inspections(real_files / "ontario")
