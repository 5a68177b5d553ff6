import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from spanwatch_host import forecast as api
from spanwatch_host.forecast import (
    Inspections,
    Question,
    Scale,
    fit,
    outlook,
    predict,
    rank,
    what_if,
)
from spanwatch_host.forecast.answers import tables
from spanwatch_shared.errors import InputError

CURVE = ["id", "component", "scenario"]


def one_bridge(**fields):
    row = {
        "id": "X",
        "year": 2024,
        "deck": 7,
        "built": 1990,
        "length_m": 40,
        "width_m": 10,
        "span_m": 20,
        "spans": 2,
        "lanes": 2,
    }
    row |= {"traffic": 3000, "region": "plain", "material": "steel", "design": "slab"}
    return Inspections.from_table(pd.DataFrame([row | fields]), Scale(0, 9))


def assert_sound(forecast, inspections, until):
    scale = inspections.scale
    last = inspections.newest.set_index("id")
    curves = (
        forecast.groupby(CURVE, observed=True)["year"].agg(["min", "max", "count"]).reset_index()
    )
    assert (curves["min"] == last["year"][curves["id"]].to_numpy() + 1).all()
    assert (curves["count"] == until - curves["min"] + 1).all()
    assert ((forecast["low"] <= forecast["mean"]) & (forecast["mean"] <= forecast["high"])).all()
    assert (abs(scale.condition(forecast[["low", "mean", "high"]]) - 0.5) <= 0.5).all()
    assert forecast["chance_poor"].between(0, 1).all()
    condition = forecast.assign(condition=scale.condition(forecast["mean"]))
    wide = condition.pivot(
        index=["id", "component", "year"], columns="scenario", values="condition"
    )
    assert ((wide["do_nothing"] <= wide["as_before"]) & (wide["as_before"] <= wide["repair"])).all()
    idle = forecast[forecast["scenario"] == "do_nothing"]
    start = [
        last.at[name, component]
        for name, component in zip(idle["id"], idle["component"], strict=True)
    ]
    assert (scale.condition(idle["mean"]) <= scale.condition(start) + 1e-9).all()
    steps = (
        idle.groupby(CURVE, observed=True)[["low", "mean", "high", "chance_poor"]].diff().dropna()
    )
    assert (steps[["low", "mean", "high"]] * (scale.best - scale.worst) <= 0).all(axis=None)
    assert (steps["chance_poor"] >= 0).all()


def test_curves_cover_every_year_keep_to_the_scale_and_never_rise_without_upkeep(model, inventory):
    some = inventory.where(inventory.structure < 40)
    assert_sound(predict(model, some, Question(2080)), some, 2080)


@pytest.mark.parametrize(
    ("scale", "years"), [(Scale(0, 100), 4), (Scale(5, 1), 12), (Scale(0, 9), 1)]
)
def test_other_scales_and_short_histories_are_as_sound(scale, years):
    inspections = api.simulate_inspections(60, years=years, last_year=2024, scale=scale)
    model = fit(inspections)
    forecast = predict(model, inspections, Question(2040))
    assert_sound(forecast, inspections, 2040)
    assert all(part.age_based == (years == 1) for part in model.components.values())
    assert forecast["note"].str.contains("age-based").all() == (years == 1)


def test_neglect_wears_a_deck_at_about_the_simulated_pace(model):
    forecast = what_if(model, one_bridge(), "X", Question(2034, ["do_nothing"]))
    assert 0.6 < 7 - forecast["mean"].iloc[-1] < 1.6


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({}, ""),
        ({"material": "glass"}, "unseen material"),
        ({"built": np.nan}, "no age"),
        ({"width_m": np.nan}, "no width_m"),
        ({"built": 1700}, "age outside the training range"),
        ({"length_m": 1e6}, "length_m outside the training range"),
    ],
)
def test_a_bridge_unlike_the_training_rows_gets_a_forecast_that_says_so(model, fields, note):
    forecast = predict(model, one_bridge(**fields), Question(2027))
    assert set(forecast["note"]) == {note}
    assert forecast["mean"].between(0, 9).all()


def test_a_rating_worse_than_any_in_training_says_so(inventory):
    sound = inventory.table.drop(columns=["overall", "superstructure", "substructure"]).query(
        "deck > 4"
    )
    model = fit(Inspections.from_table(sound, inventory.scale))
    notes = predict(model, one_bridge(deck=2), Question(2026))["note"]
    assert notes.str.contains("rating outside the training range").all()


def test_years_beyond_the_history_say_so(model):
    forecast = predict(model, one_bridge(), Question(2060, ["as_before"]))
    assert (
        forecast.loc[forecast["note"].str.contains("further ahead"), "year"].min() == 2024 + 18 + 1
    )


def test_the_ranking_says_so_too(model, inventory):
    for years, said in ((1, False), (60, True)):
        notes = rank(model, inventory, Question(inventory.last_year + years))["note"]
        assert set(notes.str.contains("further ahead")) == {said}


def test_a_repair_acts_from_its_year_on(model):
    forecast = what_if(
        model, one_bridge(deck=6), "X", Question(2034, repair_year=2029, repair_to=9)
    )
    means = forecast.pivot(index="year", columns="scenario", values="mean")
    assert (means["repair"][:4] == means["as_before"][:4]).all()
    assert means["repair"][2029] == 9
    assert means["as_before"][2034] + 0.5 < means["repair"][2034] < 9


def test_years_to_poor_is_when_the_mean_crosses_the_threshold(model):
    forecast = predict(model, one_bridge(), Question(2060, ["do_nothing"], threshold=5))
    crossing = forecast[forecast["mean"] <= 5.5].iloc[0]
    assert crossing["poor_year"] == crossing["year"]
    assert crossing["years_to_poor"] == crossing["year"] - 2024
    assert 0.3 < crossing["chance_poor"] < 0.7


def test_no_component_is_likelier_to_be_poor_than_its_bridge(model, inventory):
    forecast = predict(model, inventory, Question(2040))
    wide = forecast.pivot(
        index=["id", "scenario", "year"], columns="component", values=["chance_poor", "mean", "low"]
    )
    chances = wide["chance_poor"].drop(columns="overall")
    assert (
        wide["chance_poor", "overall"]
        .between(chances.max(axis=1), chances.sum(axis=1) + 0.002)
        .all()
    )
    for name in ("mean", "low"):
        assert (wide[name, "overall"] <= wide[name].drop(columns="overall").min(axis=1)).all()


def test_a_rise_under_upkeep_as_before_says_that_it_assumes_a_repair(model):
    for rating, rises in ((3, True), (8, False)):
        end = predict(model, one_bridge(deck=rating), Question(2030, ["as_before"])).iloc[-1]
        assert (end["mean"] > rating) == ("assumes a repair" in end["note"]) == rises


def test_the_usual_repair_is_next_year_however_old_the_inspections(model):
    year = date.today().year + 1
    forecast = predict(model, one_bridge(year=2019, deck=6), Question(year + 1, repair_to=9))
    assert forecast.loc[forecast["mean"] == 9, ["scenario", "year"]].to_numpy().tolist() == [
        ["repair", year]
    ]


def test_a_repair_to_below_the_forecast_says_that_it_changes_nothing(model):
    forecast = predict(model, one_bridge(deck=8), Question(2030, repair_year=2026, repair_to=5))
    assert (
        forecast["note"].str.contains("changes nothing") == (forecast["scenario"] == "repair")
    ).all()


def test_a_culvert_that_a_bridge_replaced_does_not_rank_it(model):
    parts = dict.fromkeys(("deck", "superstructure", "substructure"), 7)
    bridge = one_bridge(year=2006, deck=np.nan, culvert=2).joined(one_bridge(**parts))
    (row,) = api.records(rank(model, bridge, Question(2030, ["do_nothing"])))
    assert (row["rating"], row["group"]) == (7, "not_poor")
    assert row["chance_poor"] < 0.1


def test_a_bridge_alone_or_in_any_batch_gets_the_same_forecast(model, inventory, monkeypatch):
    whole = predict(model, inventory, Question(2030))
    alone = what_if(model, inventory, "SIM-0007", Question(2030))
    np.testing.assert_allclose(
        alone["mean"], whole.loc[whole["id"] == "SIM-0007", "mean"], atol=0.011
    )
    monkeypatch.setattr(tables, "BATCH", 70)
    batched = predict(model, inventory, Question(2030))
    assert batched["id"].tolist() == whole["id"].tolist()
    np.testing.assert_allclose(batched["mean"], whole["mean"], atol=0.011)


def test_ranking_and_outlook_follow_from_the_forecast(model, inventory):
    question = Question(2034, ["do_nothing"])
    forecast = predict(model, inventory, question)
    ranked = rank(model, inventory, question)
    end = forecast[(forecast["year"] == 2034) & (forecast["component"] == "overall")]
    poor = inventory.newest["overall"].to_numpy() <= 4
    for group, members in (("not_poor", ~poor), ("poor", poor)):
        listed = ranked[ranked["group"] == group]
        assert set(listed["id"]) == set(end["id"][members]) != set()
        assert listed["chance_poor"].tolist() == sorted(end["chance_poor"][members], reverse=True)
    area = inventory.newest["length_m"] * inventory.newest["width_m"]
    shares = outlook(model, inventory, question)
    assert shares["poor_share"].iloc[-1] == pytest.approx(
        np.average(end["chance_poor"], weights=area), abs=1e-3
    )
    json.dumps([api.records(table) for table in (forecast.head(), ranked, shares)], allow_nan=False)


def test_a_bridge_no_longer_inspected_is_forecast_but_not_ranked(model, inventory):
    joined = inventory.joined(one_bridge(year=2008, deck=3))
    assert "X" not in set(rank(model, joined, Question(2030))["id"])
    assert rank(model, joined, Question(2030), left_out=True).iloc[-1][
        ["id", "group"]
    ].tolist() == ["X", "left_out"]
    assert what_if(model, joined, "X", Question(2030))["year"].min() == 2009


def test_a_component_that_is_no_longer_rated_is_refused(model, inventory):
    rebuilt = one_bridge(year=2018, deck=5, substructure=5).joined(
        one_bridge(year=2022, deck=np.nan, substructure=8, built=2021)
    )
    with pytest.raises(InputError, match="still rated"):
        what_if(model, inventory.joined(rebuilt), "X", Question(2030, components=["deck"]))


def test_an_id_in_two_states_must_be_told_apart(model):
    both = one_bridge(jurisdiction="MD").joined(one_bridge(jurisdiction="DE", deck=5))
    with pytest.raises(InputError, match="DE, MD"):
        what_if(model, both, "X", Question(2025))
    assert what_if(model, both, "X", Question(2025, ["do_nothing"]), "DE")["mean"].item() <= 5


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (Question(2020), "from 2025 to 2124"),
        (Question(9999), "from 2025 to 2124"),
        (Question(2030, ["nothing"]), "no scenario"),
        (Question(2030, components=["culvert"]), "not culvert"),
        (Question(2030, threshold=60), "outside the rating scale"),
        (Question(2030, repair_year=2040), "not in 2040"),
    ],
)
def test_a_question_without_an_answer_is_refused(model, question, message):
    with pytest.raises(InputError, match=message):
        predict(model, one_bridge(), question)


def test_one_call_forecasts_a_table_and_says_which_columns_it_used(inventory):
    table = inventory.newest[["id", "year", "built", "deck"]].assign(inspector="x")
    forecast = api.forecast_condition(table, until=2026, scenarios="do_nothing")
    assert (forecast["year"] == 2026).sum() == 300
    assert "passed over inspector" in forecast.attrs["account"]


def test_too_few_inspections_are_refused():
    with pytest.raises(InputError, match="too few"):
        fit(one_bridge())


def test_a_model_file_is_json_and_forecasts_as_its_model_did(model, inventory, tmp_path):
    api.save_model(model, tmp_path / "m.swf")
    assert json.loads((tmp_path / "m.swf").read_text())["version"] == 3
    again = predict(api.load_model(tmp_path / "m.swf"), inventory, Question(2030))
    pd.testing.assert_frame_equal(again, predict(model, inventory, Question(2030)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:5000], "not a whole forecast model"),
        (lambda content: b"\x80\x04K\x01.", "not a whole forecast model"),
        (lambda content: content.replace(b'"version":3', b'"version":4'), "format version 4"),
        (lambda content: content.replace(b'"values":[', b'"values":[1,', 1), "damaged"),
        (lambda content: content.replace(b'"stride"', b'"step"'), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, damage, message):
    with pytest.raises(InputError, match=message):
        api.model_from_bytes(damage(api.model_to_bytes(model)))


def test_an_id_stays_text_in_the_file(model, tmp_path):
    api.write_forecast(model, one_bridge(id='=1+"2",3'), Question(2025), tmp_path / "f.csv")
    assert set(pd.read_csv(tmp_path / "f.csv")["id"]) == {'\'=1+"2",3'}
