"""A folder of a logger's files, run as a node."""
