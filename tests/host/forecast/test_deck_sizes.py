"""The deck area on which a repair's cost rests."""

import pandas as pd
import pytest

from spanwatch_host.forecast import Inspections, read_inspections
from spanwatch_host.forecast.inventory.scale import NBI

SQUARE_FOOT_M2 = 0.09290304


@pytest.mark.parametrize(
    ("area", "length", "unit_m2"),
    [
        ("DeckAreaSqFt", "length", SQUARE_FOOT_M2),
        ("DeckAreaFt2", "length", SQUARE_FOOT_M2),
        ("Deck area (sq. ft.)", "length", SQUARE_FOOT_M2),
        ("Deck area (SF)", "length", SQUARE_FOOT_M2),
        ("Deck area", "length (ft)", SQUARE_FOOT_M2),
        ("DeckAreaSqM", "length (ft)", 1),
        ("Deck area (m²)", "length (ft)", 1),
        ("Deck area", "length", 1),
    ],
)
def test_an_area_is_read_in_the_unit_of_its_heading(tmp_path, area, length, unit_m2):
    path = tmp_path / "bridges.csv"
    path.write_text(f"id,year,deck,{length},{area}\nA,2020,6,50,1000\n", encoding="utf-8")
    read = read_inspections([path], scale=NBI)
    assert read.usual("area") == pytest.approx([1000 * unit_m2])


def test_ratings_alone_take_the_size_before_them_though_it_is_imported_later():
    def one(**row):
        return Inspections.from_table(pd.DataFrame([{"id": "A", "deck": 6, **row}]), NBI)

    old = one(year=2016, built=1960, length_m=20, width_m=8)
    replaced = one(year=2022, built=2021, length_m=30, width_m=12)
    whole = old.joined(one(year=2024), replaced)
    assert whole.table["built"].tolist() == [1960, 2021, 2021]
    assert whole.usual("area").tolist() == [360]
