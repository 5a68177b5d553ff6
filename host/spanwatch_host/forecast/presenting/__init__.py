"""Forecasts and plans as words, plots, reports and files."""
