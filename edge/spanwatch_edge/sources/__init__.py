"""Where a node's signal comes from."""
