"""All that one window says by itself: the sensor's health, and each indicator that needs no memory."""

from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.detector import sensor_health
from spanwatch_shared.detector.decision import joint_score
from spanwatch_shared.detector.indicators import Reading
from spanwatch_shared.detector.indicators.common_drop import common_drop
from spanwatch_shared.detector.indicators.registry import WINDOW_INDICATORS
from spanwatch_shared.detector.indicators.shape import turns_deg
from spanwatch_shared.detector.indicators.window_facts import WindowFacts
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.detector.residuals import network_inputs, residual


def assess(measurement: Measurement, bundle: Bundle, engine: Engine) -> WindowFacts:
    """Check the sensor, and run the network."""
    baseline = bundle.baseline
    turns = turns_deg(measurement, baseline.shapes, bundle.rule)
    findings = sensor_health.findings(measurement, bundle, turns)
    is_as_mounted = not {"moved", "tilt", "noise_floor"} & set(findings)
    if any(minute.is_shaken for minute in measurement.window.minutes):
        # A shock turns the shapes while it is in the window. If it moved the sensor too, that shows afterwards.
        findings = [finding for finding in findings if finding != "moved"]
    lively = baseline.least_contrast >= baseline.least_contrast.max() / 2
    inputs = network_inputs(measurement, bundle.features, bundle.normaliser)
    return WindowFacts(
        bundle=bundle,
        measurement=measurement,
        findings=findings,
        is_as_mounted=is_as_mounted,
        is_clear=is_as_mounted and not sensor_health.blurred(measurement, bundle)[lively].all(),
        turns_deg=turns,
        residual=residual(measurement, bundle.features, inputs, engine.run(inputs)),
    )


def window_readings(facts: WindowFacts) -> list[Reading]:
    return [reading for indicator in WINDOW_INDICATORS if (reading := indicator.read(facts))]


def window_score(measurement: Measurement, bundle: Bundle, engine: Engine) -> float:
    """Score one window by itself, with nothing of those before it."""
    facts = assess(measurement, bundle, engine)
    of_frequency = [facts.pattern, *common_drop(measurement.comparison, bundle.rule)]
    return joint_score([*filter(None, of_frequency), *window_readings(facts)])
