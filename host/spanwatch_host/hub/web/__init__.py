"""The HTTP API, the pages and the owner's report."""
