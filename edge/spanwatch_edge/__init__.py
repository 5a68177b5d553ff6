"""The daemon that runs on a sensor node."""

__version__ = "0.4.0"
