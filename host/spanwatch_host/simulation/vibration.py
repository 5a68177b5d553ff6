"""What accelerometers on the beam record as traffic passes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from spanwatch_host.recordings.recording import Recording
from spanwatch_host.simulation import climate
from spanwatch_host.simulation.beam import MODE_COUNT, Beam, BeamModes, find_modes
from spanwatch_shared.arrays import Floats
from spanwatch_shared.blocks import Block
from spanwatch_shared.errors import InputError
from spanwatch_shared.signal.channels import MAX_CHANNELS
from spanwatch_shared.signal.units import GRAVITY

_LATERAL_FACTOR = 1.31
"""The deck's sideways modes have the vertical ones' shapes, at this many times their frequencies."""
_SENSOR_DEPTH_M = 1.5
_CAR_N = 250.0
_BACKGROUND_N = 25.0
_BLOCK_S = 60


@dataclass(frozen=True, kw_only=True)
class Scene:
    beam: Beam = field(default_factory=Beam)
    channel_count: int = 3
    """Channels are the z, y and x axes of one sensor after another along the deck."""
    places_m: tuple[float, ...] = ()
    """Of each sensor along the deck. Without them, the sensors are spread over it."""
    rate_hz: float = 100.0
    damping: float = 0.015
    vehicles_per_minute: float = 6.0
    noise_ug: float = 1.0
    """The sensor's noise density, in µg/√Hz."""
    stretch: float = 1.0
    """A factor on every frequency."""
    weather: bool = False
    """Whether frequencies follow the simulated climate, whose temperature the blocks then carry."""

    @property
    def channels(self) -> tuple[str, ...]:
        numbered = self.channel_count > 3
        return tuple(
            "zyx"[index % 3] + (str(index // 3 + 1) if numbered else "")
            for index in range(self.channel_count)
        )


def simulate(
    scene: Scene, minutes: float, seed: int, *, start: float | None = None, name: str = "simulated"
) -> Recording:
    """A simulated recording. It is made as it is read, and is the same each time."""
    first_hz = find_modes(scene.beam).frequencies_hz[0] * scene.stretch
    count = minutes * 60 * scene.rate_hz
    if not (
        1 <= scene.channel_count <= MAX_CHANNELS
        and count >= 1
        and 0 < first_hz < 0.45 * scene.rate_hz
    ):
        raise InputError(
            f"Simulate 1 to {MAX_CHANNELS} channels, for some minutes, "
            f"at over {first_hz / 0.45:.3g} Hz for this first mode."
        )
    sensors = -(-scene.channel_count // 3)
    length_m = sum(scene.beam.spans_m)
    if scene.places_m and (
        len(scene.places_m) != sensors or not all(0 <= at <= length_m for at in scene.places_m)
    ):
        raise InputError(
            f"Give a `position` from 0 to {length_m:g} m for each three of `channels`: {sensors} in all."
        )
    if scene.weather and start is None:
        raise InputError("Weather needs a date. Give `start`.")
    return Recording(
        name=name,
        rate_hz=scene.rate_hz,
        unit="m/s2",
        channels=scene.channels,
        start=start,
        blocks=lambda: _blocks(scene, round(count), seed, start),
    )


def _blocks(scene: Scene, count: int, seed: int, start: float | None) -> Iterator[Block]:
    rng = np.random.default_rng(seed)
    modes = find_modes(scene.beam)
    natural_hz = (
        np.concatenate([modes.frequencies_hz, modes.frequencies_hz * _LATERAL_FACTOR])
        * scene.stretch
    )
    sensing = _sensing(scene, modes)
    traffic = _Traffic(scene, modes, rng)
    states = np.zeros((len(natural_hz), 2))
    length = round(_BLOCK_S * scene.rate_hz)
    # The deck starts at rest, so the time that its slowest mode takes to get going is left out.
    for first in range(
        -length * int(np.ceil(0.5 / (scene.damping * natural_hz[0] * _BLOCK_S))), count, length
    ):
        time = None if start is None else start + first / scene.rate_hz
        celsius = climate.temperature_c(time) if scene.weather and time is not None else None
        responses = traffic.forces(length)
        for mode, frequency_hz in enumerate(natural_hz):
            if celsius is not None:
                frequency_hz *= climate.frequency_factor(celsius, mode)
            if frequency_hz < 0.49 * scene.rate_hz:
                responses[mode], states[mode] = lfilter(
                    *_resonator(frequency_hz, scene), responses[mode], zi=states[mode]
                )
            else:
                responses[mode] = 0
        samples = responses.T @ sensing
        samples += rng.standard_normal(samples.shape) * (
            scene.noise_ug * 1e-6 * GRAVITY * np.sqrt(scene.rate_hz / 2)
        )
        if first >= 0:
            yield Block(samples[: count - first], scene.rate_hz, time, 0, celsius)


def _resonator(frequency_hz: float, scene: Scene) -> tuple[Floats, Floats]:
    """A mode's acceleration for its force, with its poles exactly where the continuous system has them."""
    angle = 2 * np.pi * frequency_hz / scene.rate_hz
    radius = np.exp(-scene.damping * angle)
    gain = radius * np.sin(angle) * angle / (2 - 2 * np.cos(angle))
    return gain * np.array([1.0, -2.0, 1.0]), np.array([1, -2 * radius * np.cos(angle), radius**2])


def _sensing(scene: Scene, modes: BeamModes) -> Floats:
    """Shape (modes, channels): vertical modes, then sideways ones."""
    sensing = np.zeros((2 * MODE_COUNT, scene.channel_count))
    for channel in range(scene.channel_count):
        sensor, axis = divmod(channel, 3)
        place_m = (
            scene.places_m[sensor]
            if scene.places_m
            else sum(scene.beam.spans_m) * ((0.41 + 0.382 * sensor) % 1)
        )
        shape = modes.shapes(place_m)
        vertical, sideways = [
            (shape, 0.05 * shape),
            (0.1 * shape, shape),
            (modes.shapes(place_m, 1) * _SENSOR_DEPTH_M, 0.03 * shape),
        ][axis]
        sensing[:, channel] = np.concatenate([vertical, 0.3 * sideways])
    return sensing


class _Traffic:
    """Vehicles of very uneven weight cross at their own speeds, each shaking the deck under its wheels."""

    def __init__(self, scene: Scene, modes: BeamModes, rng: np.random.Generator) -> None:
        self._scene = scene
        self._rng = rng
        self._length_m = sum(scene.beam.spans_m)
        self._shapes = np.tile(modes.shapes(np.linspace(0, self._length_m, 512)).T, (2, 1))
        self._spill = np.zeros((2 * MODE_COUNT, round(self._length_m / 10 * scene.rate_hz) + 1))
        self._mood = rng.normal()

    def forces(self, length: int) -> Floats:
        """The next modal forces, shape (modes, length)."""
        scene = self._scene
        rng = self._rng
        density = np.sqrt(scene.rate_hz / 100)
        forces = np.zeros((len(self._spill), length + self._spill.shape[1]))
        forces[:, : self._spill.shape[1]] = self._spill
        forces[:, :length] += rng.standard_normal((len(forces), length)) * (
            _BACKGROUND_N * density * self._shapes.std()
        )
        self._mood = 0.9 * self._mood + 0.44 * rng.normal()
        for _ in range(
            rng.poisson(
                scene.vehicles_per_minute * np.exp(0.6 * self._mood) * length / scene.rate_hz / 60
            )
        ):
            count = round(self._length_m / rng.uniform(10, 30) * scene.rate_hz)
            path = np.linspace(0, 511, count).astype(int)[:: rng.choice([1, -1])]
            wheels = rng.standard_normal((2, count)) * (
                _CAR_N * density * np.exp(min(rng.normal(), 2.5))
            )
            arrival = rng.integers(length)
            forces[:, arrival : arrival + count] += self._shapes[:, path] * np.repeat(
                wheels, MODE_COUNT, axis=0
            )
        self._spill = forces[:, length:].copy()
        return forces[:, :length]
