"""Alembic scripts, applied when the hub starts."""
