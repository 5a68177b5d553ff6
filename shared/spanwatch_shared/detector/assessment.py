"""All that one window says by itself: the sensor's health, and each indicator that needs no memory."""

from dataclasses import dataclass

from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.detector import sensor_health
from spanwatch_shared.detector.indicators import Reading
from spanwatch_shared.detector.indicators.frequencies import common_drop, pattern
from spanwatch_shared.detector.indicators.lost_mode import lost_mode
from spanwatch_shared.detector.indicators.reconstruction import (
    Residual,
    network_inputs,
    reconstruction,
    relative_error,
    residual,
)
from spanwatch_shared.detector.indicators.shape import shape, turns_deg
from spanwatch_shared.detector.measurement import Measurement


@dataclass(frozen=True)
class Assessment:
    findings: list[str]
    """About the sensor."""
    readings: list[Reading]
    residual: Residual


def assess(measurement: Measurement, bundle: Bundle, engine: Engine) -> Assessment:
    rule, compared, baseline = bundle.rule, measurement.comparison, bundle.baseline
    turns = turns_deg(measurement, baseline.shapes, rule)
    findings = sensor_health.findings(measurement, bundle, turns)
    as_mounted = not {"moved", "tilt", "noise_floor"} & set(findings)
    lively = baseline.least_contrast >= baseline.least_contrast.max() / 2
    clear = as_mounted and not sensor_health.blurred(measurement, bundle)[lively].all()

    [common], [relative] = common_drop(compared, rule), pattern(compared, rule)
    turned = shape(turns, relative, rule) if as_mounted else None
    lost = lost_mode(measurement, baseline, rule, is_reliable=clear)
    # Storms and crowds change a spectrum too, but they leave its modes as they were.
    supported = not baseline.modes or bool(relative and relative.score > 1)
    usual_day = compared.expected.in_range[0] and not compared.stiffening[0] > 0
    is_reliable = bool(clear and supported and usual_day and not measurement.tracking.new_peaks_hz)
    inputs = network_inputs(measurement, bundle.features, bundle.normaliser)
    residuals = residual(measurement, bundle.features, inputs, engine.run(inputs))
    error = reconstruction(
        relative_error(residuals, measurement, bundle.errors, rule), bundle.errors, rule, is_reliable=is_reliable
    )
    if error and error.score > 1 and (measurement.window.floor < bundle.sensor.lowest_floor).all():
        error = None  # On a quieter night than the baseline knew, the sensor's own noise reshapes the spectrum.
    return Assessment(findings, [each for each in (relative, common, lost, turned, error) if each], residuals)
