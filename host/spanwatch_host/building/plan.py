"""Every setting of a build."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec

from spanwatch_host.networks.pruning.settings import Pruning
from spanwatch_host.networks.training.fit import Training
from spanwatch_shared.bundle import MAX_DECISION_S, MAX_FRAME_S, Bundle
from spanwatch_shared.bundle.network import parameter_count
from spanwatch_shared.bundle.rule import Frost, Rule
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.features import SpectrumFeatures


@dataclass(frozen=True, kw_only=True)
class FeatureChoice:
    kind: Literal["spectrum", "waveform"] = "spectrum"
    band_hz: tuple[float, float] | None = None
    frame_s: float | None = None
    """This and the band are chosen from the recordings unless given."""
    window: int = 512
    """Samples in a waveform window."""
    joins_channels: bool = False
    """Whether the network is shown all channels at once. The shape of a user's own network sets it."""
    input_scale: tuple[float, ...] | None = None
    """In place of z-scores, waveforms are divided by this: in m/s², one for all channels or one for each."""
    input_offset: tuple[float, ...] | None = None
    """What is first taken from them, likewise. By default it is each window's own mean."""

    def __post_init__(self) -> None:
        if self.kind not in ("spectrum", "waveform"):
            raise InputError(f"`features` is {self.kind!r}; it must be spectrum or waveform.")
        if self.band_hz and not 0 < self.band_hz[0] < self.band_hz[1]:
            raise InputError("`band_hz` is two frequencies above zero, the lower first.")
        if self.frame_s is not None and not 0 < self.frame_s <= MAX_FRAME_S:
            raise InputError(f"`frame_s` must be above 0 and at most {MAX_FRAME_S:g} s.")
        if not 32 <= self.window <= 16384:
            raise InputError("`window` must be from 32 to 16384 samples.")
        if self.input_offset and not self.input_scale:
            raise InputError("`input_offset` needs `input_scale` too.")
        if self.input_scale and self.kind != "waveform":
            raise InputError("`input_scale` is for waveforms. Give `features=waveform` too.")
        if not all(0 < scale < math.inf for scale in self.input_scale or ()):
            raise InputError("`input_scale` must be finite and above zero.")
        if not all(map(math.isfinite, self.input_offset or ())):
            raise InputError("`input_offset` must be finite.")


@dataclass(frozen=True, kw_only=True)
class Plan:
    features: FeatureChoice = field(default_factory=FeatureChoice)
    decision_s: float = 300.0
    training: Training = field(default_factory=Training)
    pruning: Pruning | None = field(default_factory=Pruning)
    """None leaves the network as trained."""
    rule: Rule = field(default_factory=Rule)

    def __post_init__(self) -> None:
        if self.training.network != "dense" and self.features.kind != "waveform":
            raise InputError(
                f"`network` {self.training.network} reads waveforms. Give `features=waveform` too."
            )
        if not 1 <= self.decision_s <= MAX_DECISION_S:
            raise InputError(f"`decision_s` must be from 1 to {MAX_DECISION_S:g} s.")

    def with_frost(self, frost: Frost | None) -> "Plan":
        """Take the user's word, if one is given, on whether the baseline may have been frozen."""
        return self if frost is None else replace(self, rule=self.rule.with_frost(frost))

    @property
    def record(self) -> dict[str, Any]:
        """For a bundle's origin. The bundle holds the rule itself."""
        settings = {name: value for name, value in vars(self).items() if name != "rule"}
        return dict(msgspec.to_builtins(settings, enc_hook=str))


def plan_of(bundle: Bundle) -> Plan:
    """The settings that a model was built with. A bundle of version 1 did not keep them, but shows most."""
    if "plan" in bundle.origin:
        return replace(msgspec.convert(bundle.origin["plan"], Plan), rule=bundle.rule)
    features = bundle.features
    widths = bundle.origin.get("base_widths", bundle.network.widths)
    if isinstance(features, SpectrumFeatures):
        choice = FeatureChoice(band_hz=(features.low_hz, features.high_hz))
    else:
        choice = FeatureChoice(kind="waveform", window=features.window)
    size = bundle.network.parameter_count / parameter_count(widths)
    return Plan(
        features=choice,
        decision_s=bundle.decision_s,
        training=Training(hidden=tuple(widths[1:-1])),
        pruning=Pruning(size=size) if size < 1 else None,
    )
