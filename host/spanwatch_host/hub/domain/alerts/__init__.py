"""What needs a person: conditions, their episodes, the catalogue of kinds, and what is news."""
