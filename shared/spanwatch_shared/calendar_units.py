"""The lengths of a day and of a year."""

DAY_S = 86400
YEAR_DAYS = 365.2425
