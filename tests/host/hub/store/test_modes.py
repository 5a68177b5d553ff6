"""A mode keeps its number across nodes, models and upgrades."""

import csv
import io
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine

from spanwatch_host.hub.domain.mode_numbers import ModelMode, NodeModel, number_modes
from spanwatch_host.hub.store import hours, migrations, modes
from spanwatch_host.hub.store.database import Database
from spanwatch_host.hub.web.api.downloads import reports_csv
from spanwatch_shared.detector.indicators.common_drop import common_drop
from spanwatch_shared.detector.indicators.frequencies import compare
from spanwatch_shared.detector.indicators.pattern import pattern
from tests.host.hub.storing import NOW, pack, store, write
from tests.models import small_bundle
from tests.rig import a_report, a_run, an_entry

DAY = 86400
Z24_HZ = (3.87, 4.82, 9.8, 10.5, 12.4, 13.3)


def a_model(node, day, hertz, shapes=None):
    found = tuple(ModelMode(each, shapes and shapes[at]) for at, each in enumerate(hertz))
    return NodeModel(node, f"{day:x}", day * DAY, day * DAY, found, ("x", "y", "z"))


def numbers(*models):
    found = number_modes(models).numbers
    return [found[model.node, model.model_id] for model in models]


def test_nodes_that_are_installed_together_share_numbers_from_the_lowest_mode():
    heard = [
        a_model("a", 0, [4.83, 9.9, 13.4]),
        a_model("b", 0, [3.87, 4.8, 13.5]),
        a_model("c", 0, [11.0]),
    ]
    assert numbers(*heard) == [(2, 3, 5), (1, 2, 5), (4,)]


def test_a_mode_that_a_later_model_adds_gets_the_next_number_however_low_it_is():
    summer, frost = a_model("a", 0, [4.8, 9.8]), a_model("a", 200, [4.2, 5.25, 10.7])
    assert numbers(summer, frost, a_model("b", 201, [3.85, 4.8])) == [(1, 2), (3, 1, 2), (3, 1)]


def test_two_modes_that_cross_are_told_apart_by_their_shapes():
    vertical, sideways = (0.0, 0.1, 1.0), (0.1, 1.0, 0.0)
    before, after = (
        a_model("a", 0, [4.8, 5.0], [sideways, vertical]),
        a_model("a", 9, [4.6, 4.8], [vertical, sideways]),
    )
    assert numbers(before, after) == [(1, 2), (2, 1)]


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sets(st.sampled_from(Z24_HZ), min_size=1)), max_size=8
    )
)
def test_at_one_temperature_a_number_is_one_mode_and_never_changes(history):
    models = [a_model(node, 2 * day, sorted(hertz)) for day, (node, hertz) in enumerate(history)]
    found = numbers(*models)
    assert numbers(*models[:-1]) == found[:-1]
    assert all(len(set(each)) == len(each) for each in found)


def test_a_new_baseline_continues_each_modes_line_and_column(database):
    old = [
        an_entry(n, a_report(frequencies_hz=[4.8, None if n < 5 else 9.8]), model_id="aa")
        for n in range(30)
    ]
    new = [
        an_entry(n, a_report(frequencies_hz=[3.9, 4.81, 9.82]), model_id="bb")
        for n in range(30, 60)
    ]
    run = a_run()
    for entries, now in ((old, NOW), (new, NOW + 3600)):
        store(
            database,
            run,
            [an_entry(**vars(each) | {"time": NOW + 60 * each.seq}) for each in entries],
            now=now,
        )
    pack(database)
    hours.refresh(database, NOW + DAY)
    for days in (1, 30):
        lines = write(database, hours.read, "pier", NOW - days * DAY, NOW + DAY).lines(10)["lines"]
        ends = {
            name: (np.nanmin(line["low"]), np.nanmax(line["high"])) for name, line in lines.items()
        }
        assert [ends[f"frequency_hz:{number}"] for number in (1, 2, 3)] == [
            (4.8, 4.81),
            (9.8, 9.82),
            (3.9, 3.9),
        ]
    first, *_, last = csv.DictReader(io.StringIO("".join(reports_csv(database, "pier"))))
    columns = ("frequencies_hz", "mode1_hz", "mode2_hz", "mode3_hz")
    assert [first[name] for name in columns] == ["4.8;", "4.8", "", ""]
    assert [last[name] for name in columns] == ["3.9;4.81;9.82", "4.81", "9.82", "3.9"]


def test_history_that_mixed_modes_is_sorted_out_by_the_upgrade(url):
    config = Config()
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    engine = create_engine(url)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "4")
        rows = [
            "nodes (id, structure, revoked, online, status, flash_counter, era, run_number, run, seq) "
            "VALUES ('pier', '', false, false, '{}', 0, 0, 0, 0, 0)",
            "runs (id, node, token, install, era, number, boot) VALUES (1, 'pier', 'a', 'a', 1, 1, 'a')",
            f"""hours VALUES ('pier', {NOW // 3600:.0f}, '["frequency_hz:2"]', 'mixed')""",
        ]
        for seq, (model, hertz) in enumerate([("aa", [3.9, 9.829]), ("bb", [3.9, 4.815, 9.8])]):
            body = json.dumps(
                {
                    "state": "healthy",
                    "score": 0.1,
                    "rms": [],
                    "frequencies_hz": hertz,
                    "stretch": 1.0,
                }
            )
            when = f"{NOW + seq}, 1, 'synced', {NOW + seq}"
            rows.append(
                f"reports VALUES (1, {seq}, 'pier', {when}, '{model}', 'healthy', 0.1, '{body}', '[]')"
            )
        for row in rows:
            connection.exec_driver_sql(f"INSERT INTO {row}")
    engine.dispose()
    with closing(Database(url)) as database:
        hours.refresh(database, NOW + DAY)
        series = write(database, hours.read_hours, "pier", 0, NOW + DAY)
    assert [series.mean(f"frequency_hz:{number}")[0] for number in (1, 2, 3)] == pytest.approx(
        [3.9, 9.8145, 4.815]
    )


def test_the_limits_of_a_flashed_model_are_where_its_detector_scores_1_and_2(database, tmp_path):
    bundle = small_bundle()
    (tmp_path / f"{bundle.model_id}0123.swm").write_bytes(bundle.encoded)
    store(
        database,
        a_run(),
        [an_entry(1, a_report(frequencies_hz=[4.5, None]), model_id=bundle.model_id)],
    )
    modes.read_bundles(database, tmp_path)
    [model] = write(database, modes.of_node, "pier").models.values()
    built_hz = np.array([mode.frequency_hz for mode in bundle.baseline.modes])
    assert [mode.frequency_hz for mode in model.modes] == list(built_hz)

    def score(indicator, hertz):
        ratios = np.log([[1, *hertz / built_hz]])
        compared = compare(
            bundle.baseline.frequencies, ratios, np.array([np.nan]), 1.0, bundle.rule
        )
        return indicator(compared, bundle.rule)[0].score

    first, *others = (mode.limits for mode in model.modes)
    alone = (
        [line[0], *(each.baseline[0] for each in others)] for line in (first.watch, first.alarm)
    )
    assert [score(pattern, hertz) for hertz in alone] == pytest.approx([1, 2], abs=0.01)
    assert score(common_drop, [each.common_alarm[0] for each in (first, *others)]) == pytest.approx(
        2, abs=0.01
    )
