"""Back-tests and comparisons with rival forecasters."""
