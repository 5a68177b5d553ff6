"""The hub's database: SQLite or PostgreSQL, through the same code."""
