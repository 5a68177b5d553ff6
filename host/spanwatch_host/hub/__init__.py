"""The hub: takes what nodes send, stores it, and serves it over HTTP."""
