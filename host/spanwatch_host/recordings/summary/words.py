"""An examination as figures, and the same in words."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import numpy as np

from spanwatch_host.recordings.summary.measuring import Examination
from spanwatch_host.reporting.wording import percent, signal_length
from spanwatch_shared.arrays import Floats
from spanwatch_shared.signal.quality import Fault
from spanwatch_shared.signal.units import GRAVITY

_PEAKS = 5
_PEAK_DB = 6.0
_SKETCH_WIDTH = 64
_BARS = "▁▂▃▄▅▆▇█"


def figures(found: Examination) -> dict[str, Any]:
    """Ready for JSON. Accelerations are in m/s² if the recording is `calibrated`, and else in its own unit."""
    recording = found.recording
    return {
        "file": recording.name,
        "rate_hz": recording.rate_hz,
        "unit": recording.unit,
        "calibrated": recording.calibrated,
        "start": None
        if recording.start is None
        else datetime.fromtimestamp(recording.start, UTC).isoformat(),
        "samples": found.samples,
        "duration_s": round(found.duration_s, 6),
        "gap_count": found.gap_count,
        "lost_s": round(found.lost / recording.rate_hz, 6),
        "gaps": [
            {"at_s": round(at_s, 6), "lost_s": round(lost_s, 6)} for at_s, lost_s in found.gaps
        ],
        "temperatures_c": found.temperatures_c
        and [round(celsius, 2) for celsius in found.temperatures_c],
        "other_columns": dict(recording.other_columns),
        "frame_s": round(found.frame_samples / recording.rate_hz, 4),
        "channels": [_channel(found, place) for place in range(len(recording.channels))],
    }


def _channel(found: Examination, place: int) -> dict[str, Any]:
    counts = found.faults[place]
    density = found.density[place]
    shares = counts / max(1, counts.sum())
    usable = bool(counts[Fault.NONE])
    # Anti-alias filters cut the top fifth of the spectrum below the sensor's noise.
    floor_ug = float(np.quantile(density[: len(density) * 4 // 5], 0.1) / GRAVITY * 1e6)
    return {
        "name": found.recording.channels[place],
        "good_share": round(float(shares[Fault.NONE]), 4),
        "faults": {
            fault.name.lower(): round(float(shares[fault]), 4)
            for fault in Fault
            if fault and counts[fault]
        },
        "mean": float(found.means[place]) if usable else None,
        "rms": float(found.rms[place]) if usable else None,
        "floor_ug": floor_ug if usable and found.recording.calibrated else None,
        "peaks_hz": _peaks_hz(found, density, int(counts[Fault.NONE])) if usable else [],
    }


def _peaks_hz(found: Examination, density: Floats, frames: int) -> list[float]:
    from scipy.signal import find_peaks

    level_db = 20 * np.log10(np.maximum(density, 1e-6 * density.max()))
    # The mean of few frames is ragged: noise alone scatters by 4.3 dB over the root of their number.
    places, _ = find_peaks(level_db, prominence=max(_PEAK_DB, 40 / np.sqrt(frames)))
    strongest = np.sort(places[np.argsort(-level_db[places])[:_PEAKS]])
    return [float(f"{hertz:.3g}") for hertz in found.frequencies_hz[strongest]]


def facts(figures: dict[str, Any]) -> list[tuple[str, str]]:
    f = figures
    gaps = "none"
    if f["gap_count"]:
        first = signal_length(f["gaps"][0]["at_s"])
        gaps = (
            f"{f['gap_count']:,}, of {signal_length(f['lost_s'])} in all; the first after {first}"
        )
    lines = [
        ("Recording", f["file"]),
        (
            "Signal",
            f"{signal_length(f['duration_s'])} at {f['rate_hz']:.6g} Hz, in {f['unit']}; {f['samples']:,} samples",
        ),
        ("Start", f["start"] or "not dated"),
        ("Gaps", gaps),
        (
            "Temperature",
            "{:.1f} to {:.1f} °C".format(*f["temperatures_c"]) if f["temperatures_c"] else "none",
        ),
    ]
    if f["other_columns"]:
        lines.append(
            (
                "Other columns",
                ", ".join(f"{name} ({use})" for name, use in f["other_columns"].items()),
            )
        )
    return lines


def channel_table(figures: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    unit = "m/s²" if figures["calibrated"] else figures["unit"]
    header = [
        "Channel",
        "Usable",
        "Faults",
        f"Mean ({unit})",
        f"RMS ({unit})",
        "Floor (µg/√Hz)",
        "Strongest peaks (Hz)",
    ]
    return header, [
        [
            each["name"],
            percent(each["good_share"], 1),
            ", ".join(f"{percent(share, 1)} {fault}" for fault, share in each["faults"].items())
            or "none",
            *(
                "–" if each[key] is None else f"{each[key]:.3g}"
                for key in ("mean", "rms", "floor_ug")
            ),
            ", ".join(f"{hertz:g}" for hertz in each["peaks_hz"]) or "–",
        ]
        for each in figures["channels"]
    ]


def overview(
    listed: list[dict[str, Any]],
) -> tuple[list[tuple[str, str]], list[str], list[list[str]]]:
    """What several recordings come to, and a table with a row for each."""
    starts = sorted(each["start"] for each in listed if each["start"])
    layouts = Counter(
        f"{', '.join(channel['name'] for channel in each['channels'])} at {each['rate_hz']:.4g} Hz in {each['unit']}"
        for each in listed
    )
    dates = f"{starts[0]} to {starts[-1]}" if starts else "not dated"
    if 0 < len(starts) < len(listed):
        dates += f"; {len(listed) - len(starts):,} not dated"
    lines = [
        (
            "Recordings",
            f"{len(listed):,}, of {signal_length(sum(each['duration_s'] for each in listed))} in all",
        ),
        ("Starts", dates),
        *(("Channels", f"{layout}: {count:,} of them") for layout, count in layouts.most_common()),
    ]
    rows = [
        [
            each["file"],
            (each["start"] or "–")[:19],
            signal_length(each["duration_s"]),
            f"{each['gap_count']:,}",
            "{good_share:.1%} ({name})".format(
                **min(each["channels"], key=lambda channel: channel["good_share"])
            ),
        ]
        for each in listed
    ]
    return lines, ["Recording", "Start (UTC)", "Length", "Gaps", "Least usable"], rows


def sketches(found: Examination) -> list[tuple[str, str]]:
    """Each channel's signal and spectrum as a line of bars, for a terminal."""
    names = found.recording.channels
    top_hz = found.recording.rate_hz / 2
    swings = found.trace[:, 1 + len(names) :] - found.trace[:, 1 : 1 + len(names)]
    if found.trace_step_s * found.recording.rate_hz < 4:
        swings = np.abs(found.trace[:, 1 : 1 + len(names)] - found.means)
    levels = np.log(np.maximum(found.density, 1e-4 * found.density.max(axis=1, keepdims=True)))
    lines = [("Signal", "0" + signal_length(found.duration_s).rjust(_SKETCH_WIDTH - 1))]
    for name, swing in zip(names, swings.T, strict=True):
        lines.append((f"  {name}", _bars(found.trace[:, 0] / found.duration_s, swing, 0.0)))
    lines.append(("Spectrum", "0" + f"{top_hz:.4g} Hz".rjust(_SKETCH_WIDTH - 1)))
    for name, level in zip(names, levels, strict=True):
        lines.append((f"  {name}", _bars(found.frequencies_hz / top_hz, level, level.min())))
    return lines


def _bars(places: Floats, values: Floats, bottom: float) -> str:
    """`places` run from 0 to 1. A blank stands where there is no value."""
    heights = np.full(_SKETCH_WIDTH, np.nan)
    np.fmax.at(
        heights, np.minimum(places * _SKETCH_WIDTH, _SKETCH_WIDTH - 1).astype(int), values - bottom
    )
    heights *= (len(_BARS) - 1) / (np.fmax.reduce(heights, initial=0) or 1)
    return "".join(" " if np.isnan(height) else _BARS[round(height)] for height in heights)
