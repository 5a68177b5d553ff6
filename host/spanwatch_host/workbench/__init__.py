"""Experiments on models, and models for whole fleets, all through the code that `build` runs."""
