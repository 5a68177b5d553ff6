"""The errors that reach users as a message and not as a traceback."""


class SpanwatchError(Exception):
    """A job could not be done; the message says why. Commands exit 1."""


class InputError(SpanwatchError):
    """A file, option or message cannot be used; the message gives the way out. Commands exit 2."""
