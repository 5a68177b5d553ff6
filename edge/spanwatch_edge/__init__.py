"""The daemon that runs on a sensor node."""
