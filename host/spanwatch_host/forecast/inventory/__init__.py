"""An inventory's inspections: their records and scales, and how they are read, joined and simulated."""
