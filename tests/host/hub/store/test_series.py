import json
import math
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine

from spanwatch_host.hub.domain.series import Measured, Series, of_reports
from spanwatch_host.hub.services import timeline
from spanwatch_host.hub.store import hours, migrations, retention
from spanwatch_host.hub.store.database import Database
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import ClockQuality
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import ALARM, NOW, pack, store, write
from tests.rig import a_report, a_run, an_entry, seasonal_reports

DAY = 86400
BODY = json.dumps({"state": "watch", "score": 2, "rms": []})


def summarise(database):
    pack(database, NOW + 9 * DAY)
    while hours.refresh(database, NOW + DAY):
        pass


def hourly(database, start=0):
    return write(database, hours.read_hours, "pier", start, NOW + DAY)


@given(
    st.lists(
        st.tuples(st.sampled_from([60, 60, 60, 61, 600, DAY]), st.none() | st.floats(0, 50)),
        min_size=1,
    ),
    st.integers(10, 50),
)
def test_thinning_keeps_every_peak_and_trough_near_its_time(steps, points):
    times, scores = np.cumsum([step for step, _ in steps]).tolist(), [score for _, score in steps]
    bodies = [Measured("healthy", (), score=score) for score in scores]
    found = [
        SimpleNamespace(time=t, model_id="", channels=(), body=b)
        for t, b in zip(times, bodies, strict=True)
    ]
    thin = Series.joined(of_reports(found)).lines(points)
    assert len(thin["time"]) <= 10 * points
    for time, score in zip(times, scores, strict=True):
        if score is not None:
            near = np.abs(np.array(thin["time"]) - time) <= (times[-1] - times[0]) / points + 0.01
            low, high = (np.array(thin["lines"]["score"][end])[near] for end in ("low", "high"))
            assert np.nanmin(low) <= score <= np.nanmax(high)


def test_a_gap_is_a_gap_and_a_peak_a_peak_by_the_minute_and_by_the_hour(database):
    run, entries = (
        a_run(),
        [e for e in seasonal_reports(480, NOW, peaks={400: 9.0}) if not 100 < e.seq < 300],
    )
    store(database, run, entries)
    store(
        database, run, [an_entry(1000 + seq, ALARM, time=NOW - 60) for seq in range(3)], Kind.ALERTS
    )
    for days in (1, 30):
        plot = write(database, timeline.plotted, "pier", NOW - days * DAY, NOW + 1, 100)
        highs = plot["lines"]["score"]["high"]
        assert sum(map(math.isnan, highs)) == 1
        assert np.nanmax(highs) == 9.0
        assert [mark["label"] for mark in plot["marks"]] == ["damage ×3"]
        assert {"frequency_hz:2", "temperature_c", "rms:z"} < set(plot["lines"])


def test_summaries_follow_late_and_repeated_reports(database):
    run, entries = a_run(), list(seasonal_reports(300, NOW, peaks={11: 4.0}))
    store(database, run, entries[1::2])
    summarise(database)
    store(database, run, entries)
    unsummarised = hourly(database)
    summarise(database)
    for series in (unsummarised, hourly(database)):
        assert series.count("state:healthy").sum() == 300
        assert np.nanmax(series.lines(10)["lines"]["score"]["high"]) == 4.0
        total = (series.mean("score") * series.count("score")).sum()
        assert math.isclose(total, sum(entry.body.score for entry in entries))


def test_summaries_move_with_reports_that_are_retimed(database):
    run = a_run()
    store(database, run, [an_entry(1, a_report(), time=60, clock=ClockQuality.UNSYNCED)])
    summarise(database)
    store(database, run, [an_entry(200, a_report(), time=NOW)])
    summarise(database)
    assert hourly(database).first.tolist() == [NOW - 199 * 60, NOW]


def test_retention_spares_what_is_new_or_only_looks_old(database):
    store(
        database, a_run(), [an_entry(seq, a_report(), time=NOW + seq * DAY / 4) for seq in range(4)]
    )
    store(database, a_run(2), [an_entry(1, a_report(), time=60)], now=NOW + DAY)
    summarise(database)
    assert write(database, retention.delete_some, "pier", NOW + DAY / 3) == 2
    assert hourly(database).first.tolist() == [60, NOW + DAY / 2, NOW + 3 * DAY / 4]


def test_reports_from_before_there_were_summaries_are_plotted(url):
    config = Config()
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    engine = create_engine(url)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "2")
        for row in (
            "nodes VALUES ('pier', '', false, false, 0, '{}', 0, NULL, NULL, 0, 0, 0, 0)",
            "runs (id, node, token, install, era, number, boot) VALUES (1, 'pier', 'a', 'a', 1, 1, 'a')",
            f"reports VALUES (1, 1, 'pier', {NOW - 1}, 1, 'synced', 0, '', 'watch', 2, '{BODY}', '[]')",
        ):
            connection.exec_driver_sql(f"INSERT INTO {row}")
    engine.dispose()
    with closing(Database(url)) as database:
        summarise(database)
        assert hourly(database).mean("score").tolist() == [2]


def test_the_last_report_over_its_limit_is_found_whatever_the_digits_of_its_time(database):
    run = a_run()
    for seq in range(1, 9):
        moment = NOW - 600 + 60.1234567 * seq
        store(
            database,
            run,
            [an_entry(seq, a_report(state=State.WATCH, score=1 + seq / 10), time=moment)],
        )
        with database.reading() as connection:
            assert timeline.last_over_threshold(connection, "pier")[1].score == 1 + seq / 10
