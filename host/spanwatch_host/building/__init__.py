"""From healthy recordings to a bundle. Start at `pipeline`."""
