"""The refusal of a request that is too large."""

from spanwatch_shared.errors import InputError


class TooLargeError(InputError):
    pass


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"The request is too large: the limit is {limit} bytes.")
