"""What several nodes on one structure say together, as pure functions."""
