"""Forecast models: how a rating changes, wears and scatters."""
