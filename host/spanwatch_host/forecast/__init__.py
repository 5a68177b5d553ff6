"""Condition forecasts from inspection records.

inspections = read_inspections(["MD17.txt", "MD22.txt"])
model = fit(inspections)
forecast = predict(model, inspections, Question(until=2035))
"""

from spanwatch_host.forecast.answers.one_step import forecast_condition
from spanwatch_host.forecast.answers.question import SCENARIOS, Question
from spanwatch_host.forecast.answers.tables import outlook, predict, rank, records, what_if
from spanwatch_host.forecast.inventory.fields import COMPONENTS
from spanwatch_host.forecast.inventory.inspections import Inspections
from spanwatch_host.forecast.inventory.reading import (
    describe_inspections,
    is_inspection_file,
    read_inspections,
)
from spanwatch_host.forecast.inventory.scale import Scale
from spanwatch_host.forecast.inventory.simulate import simulate_inspections
from spanwatch_host.forecast.models.model import ForecastModel, fit
from spanwatch_host.forecast.planning.funding import Funding
from spanwatch_host.forecast.planning.repair_plan import RepairPlan, plan_repairs
from spanwatch_host.forecast.presenting.export import write_forecast, write_inspections, write_plan
from spanwatch_host.forecast.storage import load_model, model_from_bytes, model_to_bytes, save_model

__all__ = [
    "COMPONENTS",
    "SCENARIOS",
    "ForecastModel",
    "Funding",
    "Inspections",
    "Question",
    "RepairPlan",
    "Scale",
    "describe_inspections",
    "fit",
    "forecast_condition",
    "is_inspection_file",
    "load_model",
    "model_from_bytes",
    "model_to_bytes",
    "outlook",
    "plan_repairs",
    "predict",
    "rank",
    "read_inspections",
    "records",
    "save_model",
    "simulate_inspections",
    "what_if",
    "write_forecast",
    "write_inspections",
    "write_plan",
]
