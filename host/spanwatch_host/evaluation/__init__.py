"""Scoring recordings, and judging a model against labelled ones."""
