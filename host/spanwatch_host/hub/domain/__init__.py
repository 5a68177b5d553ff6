"""Typed records, the catalogue of alerts, and the rules. No SQL and no HTTP."""
