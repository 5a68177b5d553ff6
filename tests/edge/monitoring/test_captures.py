"""Events, raw signal and advisories, through the node's main loop."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import welch

from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.advisories import DAY, Advisor
from spanwatch_edge.monitoring.memory import MonitorMemory
from spanwatch_edge.monitoring.monitor import Monitor
from spanwatch_edge.sources.base import Layout
from spanwatch_edge.uplink.outbox import Outbox
from spanwatch_edge.uplink.sender import NodeFacts
from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_shared.blocks import Block
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.captures import Cause, Piece, RecordOrder, quantise
from spanwatch_shared.protocol.messages import encode, to_json
from spanwatch_shared.protocol.topics import Kind
from spanwatch_shared.signal.units import GRAVITY
from tests.models import signal, small_bundle
from tests.rig import a_report

MINUTE = 6000


def run(samples, *, block=1000, order=None, crowded=False, bundle=None, **config):
    heard = SimpleNamespace(alerts=[], captures={}, fed=0, stopped=0)

    def read():
        part = samples[heard.fed : heard.fed + block]
        heard.fed += len(part)
        return Block(part, 100.0) if len(part) else None

    def post(kind, body, subject=""):
        if kind is Kind.CAPTURES:
            heard.captures.setdefault((body.cause, body.capture), []).append(body)

    uplink = SimpleNamespace(
        facts=NodeFacts(),
        handlers={},
        doubtful_minutes=0,
        swamped=False,
        crowded=crowded,
        post=post,
    )
    uplink.say = lambda alert: (
        alert.kind == "state" or heard.alerts.append((alert.kind, heard.fed, alert.message))
    )
    uplink.keep_memory = lambda _: None
    uplink.note_stopped_recording = lambda: setattr(heard, "stopped", heard.stopped + 1)
    bundle = bundle or small_bundle()
    model = SimpleNamespace(bundle=bundle, engine=open_engine(bundle, "numpy"), columns=[0, 1, 2])
    source = SimpleNamespace(layout=Layout("it", None, 3, 100.0), live=False, fault="", read=read)
    monitor = Monitor(Config(**config), source, model, uplink)
    if order:
        uplink.handlers[Kind.ORDER](encode(order))
    monitor.run(lambda: False)
    heard.signals = [
        (cause, np.concatenate([piece.samples() for piece in pieces]))
        for (cause, _), pieces in heard.captures.items()
    ]
    heard.kinds = [kind for kind, *_ in heard.alerts]
    return heard


def struck(samples, *at, size=4.0):
    samples, seconds = samples.copy(), np.arange(500) / 100
    for start in at:
        samples[start : start + 500, 1] += size * np.exp(-seconds) * np.cos(2 * np.pi * 6 * seconds)
    return samples


@pytest.mark.parametrize("block", [20, 777, 2 * MINUTE])
def test_an_impact_alerts_at_once_and_sends_its_waveform_with_the_pre_trigger(block):
    samples = struck(turned(signal(4), 0), 13_000)
    heard = run(samples, block=block)
    [(kind, fed, message)], [(cause, waveform)] = heard.alerts, heard.signals
    assert (
        (kind, cause) == ("event", "event")
        and " on channel y." in message
        and fed <= 13_000 + block
    )
    np.testing.assert_allclose(waveform, samples[12_000:15_000], atol=1e-4)


@pytest.mark.parametrize("block", [20, 777, 2 * MINUTE])
def test_a_shock_that_builds_up_is_told_with_its_true_peak(block):
    samples, seconds = signal(4).copy(), np.arange(800) / 100
    samples[13_000:13_800, 1] += 4 * np.hanning(800) * np.cos(2 * np.pi * 6 * seconds)
    heard = run(samples, block=block)
    told = float(heard.alerts[-1][2].split()[3])
    assert told == pytest.approx(np.abs(samples[:, 1] - np.median(samples[:, 1])).max(), rel=0.02)
    assert len(heard.alerts) <= 2 and len(heard.signals) == 1


def test_a_sample_rounded_to_its_noise_keeps_its_spectrum():
    exact = signal(20)
    parts = [exact[at : at + 1365] for at in range(0, len(exact), 1365)]
    pieces = [
        Piece(Cause.SAMPLE, 1, 0, 0.0, 100.0, *quantise(part, to_noise=True)) for part in parts
    ]
    rounded = np.concatenate([piece.samples() for piece in pieces])
    np.testing.assert_allclose(
        *(welch(each, nperseg=512, axis=0)[1] for each in (rounded, exact)), rtol=0.1
    )
    assert np.median([piece.steps for piece in pieces]) > 10 * np.median(
        [quantise(part)[1] for part in parts]
    )


def test_hours_of_ordinary_traffic_trigger_and_advise_nothing():
    assert run(signal(240, seed=7), block=MINUTE).alerts == []


def test_between_the_gate_and_the_limit_only_a_sudden_shock_triggers():
    size = 4.5 * small_bundle().sensor.loudest[1]
    swell = signal(6).copy()
    swell[:, 1] += np.linspace(0, size, len(swell)) * np.sin(np.arange(len(swell)) * 0.37)
    assert "event" not in run(swell).kinds
    assert run(struck(signal(4), 13_000, size=size)).kinds == ["event"]
    assert "event" in run(swell, peak_limit=size / 2).kinds


def test_a_storm_of_events_is_bounded_and_still_told():
    heard = run(struck(signal(30), *range(4000, 170_000, 4000)))
    assert sum(cause == "event" for cause, _ in heard.signals) == 6
    assert 6 < heard.kinds.count("event") <= 12


def test_a_far_stronger_shock_is_told_in_the_midst_of_a_storm():
    heard = run(struck(struck(signal(10), *range(4000, 44_000, 4000)), 46_000, size=20.0))
    assert heard.alerts[-1][1] == 47_000 and "5 went without" in heard.alerts[-1][2]


@pytest.mark.parametrize("block", [777, 2 * MINUTE])
def test_an_alarm_brings_twenty_minutes_that_show_the_change(block):
    samples = np.concatenate([signal(30), signal(20, seed=2, damage=0.3)])
    heard = run(samples, block=block)
    [(kind, alarmed_at, _)], [(cause, waveform)] = heard.alerts, heard.signals
    assert (kind, cause, len(waveform) // MINUTE) == ("damage", "alarm", 20)
    [pieces] = heard.captures.values()
    first = (alarmed_at - 15 * MINUTE) // 1365 * 1365
    assert first < 25 * MINUTE and [piece.position for piece in pieces] == list(
        range(0, len(waveform), 1365)
    )
    error = waveform - samples[first : first + len(waveform)]
    assert np.all(error.std(axis=0) < 0.25 * samples.std(axis=0))
    spectra = [welch(each, nperseg=512, axis=0)[1] for each in (waveform, waveform - error)]
    np.testing.assert_allclose(*spectra, rtol=0.1)


def test_an_alarm_just_before_the_node_stops_sends_what_there_is():
    [(cause, waveform)] = run(signal(10, damage=0.3)).signals
    assert (cause, len(waveform)) == ("alarm", 10 * MINUTE)


def test_a_recording_comes_in_one_stretch_or_some_minutes_of_each_hour():
    samples = signal(240, seed=7)
    [(_, stretch)] = run(samples[: 20 * MINUTE], order=RecordOrder(1, 12)).signals
    np.testing.assert_allclose(stretch, samples[: 12 * MINUTE + 100], atol=1e-5)
    hourly = run(samples, block=MINUTE, order=RecordOrder(1, 15, 6)).signals
    assert [(cause, round(len(part) / MINUTE)) for cause, part in hourly] == [
        ("record", 6),
        ("record", 6),
        ("record", 3),
    ]


def test_the_sparse_sample_keeps_within_its_budget():
    heard = run(signal(240, seed=7), block=MINUTE, sample_mb_per_day=6.0)
    sent = sum(len(to_json(piece)) for pieces in heard.captures.values() for piece in pieces)
    assert {(cause, len(part) // MINUTE) for cause, part in heard.signals} == {("sample", 6)}
    assert 0.7e6 < sent <= 6.0e6 * 240 / DAY
    assert not run(signal(240, seed=7), block=MINUTE, sample_mb_per_day=0).captures


def test_a_filling_outbox_stops_recording_then_drops_captures_before_any_report(tmp_path):
    heard = run(struck(signal(4), 13_000), order=RecordOrder(1, 3), crowded=True)
    assert ([cause for cause, _ in heard.signals], heard.stopped) == (["event"], 1)

    outbox = Outbox(tmp_path, 1_000_000, lambda alert: None)
    outbox.add([OutboxEntry("captures", "event", b"r", 0, bytes(10_000))])
    for seq in range(1, 300, 2):
        outbox.add(
            [
                OutboxEntry("captures", "sample", b"r", seq, bytes(10_000)),
                OutboxEntry("reports", "", b"r", seq + 1, bytes(300)),
            ]
        )
    assert outbox.crowded and list(outbox.dropped) == ["dropped_captures"]
    assert next(iter(outbox.oldest(Kind.CAPTURES, 1).entries.values())).subject == "event"


@given(
    arrays(float, (7, 2), elements=st.floats(-200, 200) | st.sampled_from([np.nan, np.inf, 1e30]))
)
def test_a_piece_keeps_its_samples_to_a_step_and_its_gaps(samples):
    restored = Piece(Cause.RECORD, 1, 0, 0.0, 100.0, *quantise(samples)).samples()
    np.testing.assert_allclose(
        restored, np.where(np.abs(samples) <= 200, samples, np.nan), atol=400 / 130_000
    )


def turned(samples, degrees):
    angle = np.radians(degrees)
    return samples + GRAVITY * np.array([np.cos(angle), np.sin(angle), 0])


@pytest.mark.parametrize(
    "make, kind",
    [
        (lambda: turned(signal(40), 0.2), None),
        (lambda: turned(signal(40), 2), "tilt"),
        (lambda: turned(signal(40), 0) * 1.3, "gain"),
        (lambda: turned(signal(40, noise_ug=100.0), 0), "noise_floor"),
        (lambda: turned(signal(40, stretch=1.04), 0), "stiffening"),
    ],
)
def test_what_the_score_ignores_raises_its_own_alert(make, kind):
    upright = replace(
        small_bundle(), sensor=replace(small_bundle().sensor, offset=np.array([GRAVITY, 0, 0]))
    )
    assert run(make(), bundle=upright).kinds == ([kind] if kind else [])


def advice(reports, has_model=True, doubtful_minutes=0):
    advisor = Advisor(100.0, doubtful_minutes)
    return [
        (minute, alert.kind)
        for minute, report in enumerate(reports, 1)
        for alert in advisor.review(report, has_model)[1]
    ]


def test_a_clock_that_is_merely_off_is_measured_and_one_that_drifts_is_told():
    assert advice([a_report(rate_hz=101.5)] * 100) == []
    assert advice([a_report(rate_hz=101.5)] * 50 + [a_report(rate_hz=100.5)] * 50) == [
        (60, "sample_clock")
    ]


@pytest.mark.parametrize("state", [State.WATCH, State.OUT_OF_RANGE, State.TOO_QUIET])
def test_a_day_without_a_clean_verdict_is_told_daily_even_across_a_restart(state):
    doubt, kind = a_report(state=state), f"long_{state}"
    assert advice([doubt] * (2 * DAY + 5)) == [(DAY, kind), (2 * DAY, kind)]
    assert advice([doubt] * 50, doubtful_minutes=DAY - 40) == [(40, kind)]
    assert Counter(kind for _, kind in advice(([doubt] * 59 + [a_report()]) * 30)) == {kind: 1}
    assert advice(([doubt] * 300 + [a_report()] * 300) * 10) == []


def test_a_day_without_a_model_is_told():
    assert advice([a_report(state=State.WARMING_UP)] * DAY, has_model=False) == [
        (DAY, "long_no_model")
    ]


@pytest.mark.parametrize("state", [State.WATCH, State.OUT_OF_RANGE])
@pytest.mark.parametrize(("kind", "minutes"), [("drop_or_thaw", 20), ("slow_change", 60)])
def test_a_lasting_watch_that_may_be_damage_is_told_within_the_hour_with_its_reason(
    state, kind, minutes
):
    doubt = a_report(
        state=state, over_limit=["common_drop", kind], reason="All frequencies are 6.0% low."
    )
    assert advice([doubt] * 100) == [(minutes, kind)]
    [alert] = Advisor(100.0, kept=MonitorMemory(lasted_minutes={kind: minutes})).review(
        doubt, True
    )[1]
    assert alert.message.startswith("All frequencies are 6.0% low. Inspect the structure")
    assert not Advisor(
        100.0, kept=MonitorMemory(lasted_minutes={kind: 99}, untold_minutes={kind: 5})
    ).review(doubt, True)[1]
