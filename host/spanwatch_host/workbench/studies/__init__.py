"""Grids of experiments that a TOML file describes. Start at `running`."""
