"""A structure whose last inspection rated only some of its components."""

import pandas as pd
import pytest

from spanwatch_host.forecast import Inspections, Question, rank
from spanwatch_host.hub.services.forecasts import views
from spanwatch_host.hub.services.forecasts.inventory import Inventory


@pytest.mark.parametrize(("substructure", "poor_year"), [(5, 2024), (3, 2023)])
def test_it_is_poor_from_the_rating_that_found_it_so(model, inventory, substructure, poor_year):
    rows = [
        {"year": 2023, "deck": 5, "superstructure": 8, "substructure": substructure},
        {"year": 2024, "deck": 4},
    ]
    inspections = Inspections.from_table(pd.DataFrame(rows).assign(id="A"), inventory.scale)
    ranked = rank(model, inspections, Question(2034)).iloc[0]
    assert ranked["poor_year"] == poor_year
    assert ranked["years_to_poor"] == 0
    bridge = views.bridge(
        Inventory(inspections, model), "A", None, Question(2034, components=("overall",))
    )
    assert {end["poor_year"] for end in bridge.ends()} == {poor_year}
    assert (
        bridge.last_rating("overall")
        == "The structure's lowest rating in 2024 was 4, for the deck."
    )
    assert bridge.last_rating("superstructure") == "The superstructure was rated 8 in 2023."
