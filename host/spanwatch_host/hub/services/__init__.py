"""What the hub does, on the rules of `domain` and the facts in `store`."""
