"""Forecasts served by the hub. `inventory`, `views` and `worker` bring pandas, so they are imported late."""
