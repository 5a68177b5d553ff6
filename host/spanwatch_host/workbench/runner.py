"""Where the workbench's jobs run, under the name that its manual gives."""

from spanwatch_host.running.runner import Workers

__all__ = ["Workers"]
