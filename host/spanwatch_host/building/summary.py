"""A bundle's figures, and the same in words."""

import zlib
from collections.abc import Iterable
from typing import Any

from spanwatch_host.building.detects import statement
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.network import Network, parameter_count

_FROST = (
    "The structure may have been frozen throughout this baseline, so an even drop that a thaw could cause is only "
    "`watch`. If it was not, build again with --frost none."
)
_LITTLE_HEARD = 0.5
_PRUNING_IN_WORDS = {
    "ga": "by the genetic algorithm, in all layers",
    "paper-ga": "by the genetic algorithm, in one layer",
    "greedy": "by greedy elimination, which the genetic algorithm did not beat",
    "denoising": "a linear network that undoes made-up changes replaced the pruned one, which detected them no better",
    "day-components": "principal components of made-up days replaced the pruned network, which detected no better",
    "principal-components": "principal components replaced the genetic algorithm's network, as their loss was lower",
}


def fingerprint(rms: Iterable[float | None], peak: Iterable[float | None]) -> int:
    """Of one minute's levels, as a report rounds them. By these a bundle knows the signal that it was built from."""
    return zlib.crc32(" ".join(f"{level or 0:.4g}" for level in (*rms, *peak)).encode())


def summarise(bundle: Bundle) -> dict[str, Any]:
    spectrum = bundle.spectrum
    baseline = bundle.baseline
    network = bundle.network
    frequencies = baseline.frequencies
    return {
        **{name: value for name, value in bundle.origin.items() if name != "fingerprints"},
        "model_id": bundle.model_id,
        "node": bundle.node,
        "channels": list(bundle.channels),
        "rate_hz": bundle.rate_hz,
        "features": bundle.features.kind,
        "frame_s": round(spectrum.frame_s, 4),
        "band_hz": [spectrum.low_hz, spectrum.high_hz],
        "modes_hz": [mode.frequency_hz for mode in baseline.modes],
        "damping": [mode.damping for mode in baseline.modes],
        "days": round(frequencies.days),
        "temperatures_c": frequencies.range_c,
        "may_be_frozen": frequencies.may_be_frozen,
        "detects": statement.figures(bundle),
        "decision_s": bundle.decision_s,
        "widths": list(network.widths),
        "parameters": network.parameter_count,
        "layers": ["Dense"] if isinstance(network, Network) else list(network.layer_kinds),
        "pruning_method": bundle.origin.get("pruning_method"),
        "base_parameters": bundle.origin.get("base_parameters")
        or parameter_count(bundle.origin.get("base_widths", network.widths)),
        "mebibytes": round(network.mebibytes, 6),
        "tflite_bytes": len(bundle.tflite),
        "onnx_bytes": len(bundle.onnx),
        "threshold": round(bundle.errors.watch_limit, 3),
        "provisional": bundle.provisional,
    }


def in_words(figures: dict[str, Any]) -> list[tuple[str, str]]:
    f = figures
    shape = "-".join(map(str, f["widths"]))
    band = "{:.3g}-{:.3g} Hz".format(*f["band_hz"])
    share = f["parameters"] / f["base_parameters"]
    modes = zip(f["modes_hz"], f["damping"], strict=True)
    heat = f["temperatures_c"] and "compensated, {:.0f} to {:.0f} °C".format(*f["temperatures_c"])
    lines = {
        "Model": f["model_id"] + (f", for node {f['node']}" if f["node"] else ""),
        "Baseline": f"{f['minutes']:,} minutes of {', '.join(f['channels'])} at {f['rate_hz']:g} Hz, "
        f"{f['good_share']:.1%} usable",
        "Modes": ", ".join(
            f"{hertz:#.3g} Hz" + (f" ({zeta:.1%} damping)" if zeta else "") for hertz, zeta in modes
        )
        or "none tracked; build this model again to have them",
        "Higher modes": ", ".join(f"{hertz:#.3g} Hz" for hertz in f.get("higher_modes_hz", ())[:8])
        + (": too faint to follow, or outside `band_hz`" if f.get("higher_modes_hz") else ""),
        "Not modes": ", ".join(
            f"{load['kind']} at {load['frequency_hz']:.3g} Hz" for load in f.get("loads", ())
        ),
        "Signal to noise": _signal_to_noise(f),
        "Features": f"{f['features']}, {band}, frames of {f['frame_s']:.3g} s, windows of {f['decision_s']:g} s",
        "Temperature": heat or "not compensated",
        "Frost": _FROST if f["may_be_frozen"] else "",
        "Network": f"{', '.join(f['layers'])}: {shape}, {f['parameters']:,} parameters ({share:.1%} of the base)",
        "Pruning": _PRUNING_IN_WORDS.get(f["pruning_method"], ""),
        "Held-out loss": f"{f['loss']:.4g} (base {f['base_loss']:.4g})",
        "Files": f"TFLite {f['tflite_bytes'] / 1000:.1f} KB with {f['tflite_weights']} weights, "
        f"ONNX {f['onnx_bytes'] / 1000:.1f} KB",
        **dict(statement.in_words(f["detects"])),
        "Warning": _warning(f),
        "Provisional": "The baseline has under a week of dated signal, so its limits are wide. Extend it."
        * f["provisional"],
        "Unlike the rest": f"{', '.join(f['odd_recordings'])}. Leave out any that may not be healthy."
        * bool(f["odd_recordings"]),
        "Left out": "; ".join(f.get("left_out", ())),
    }
    return [(name, text) for name, text in lines.items() if text]


def _signal_to_noise(f: dict[str, Any]) -> str:
    if "signal_to_noise_db" not in f:
        return ""
    floor = f", over a floor of {f['noise_floor_ug']:.3g} µg/√Hz" if f["noise_floor_ug"] else ""
    return f"{f['signal_to_noise_db']:.0f} dB at the best peak{floor}; {f['audible_share']:.0%} of the band is audible"


def _warning(f: dict[str, Any]) -> str:
    parts = []
    if faint_hz := f.get("faint_modes_hz"):
        faint = ", ".join(f"{hertz:#.3g}" for hertz in faint_hz)
        parts.append(
            f"This sensor hears only some of the modes well: it cannot follow what it hears at {faint} Hz."
        )
    elif f.get("audible_share", 1) < _LITTLE_HEARD:
        parts.append(
            "Over most of the band the sensor hears only its own noise, so it may hear only some of the modes."
        )
    if len(f["modes_hz"]) == 1:
        parts.append(
            "With one mode, slow damage cannot be told from the weather until it is large."
        )
    return " ".join(parts)
