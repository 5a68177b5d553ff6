"""Forecasts served by the hub. `ids`, `inventory`, `views` and `worker` bring large libraries, so they are imported
late."""
