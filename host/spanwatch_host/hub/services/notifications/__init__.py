"""Gets alerts to people."""
