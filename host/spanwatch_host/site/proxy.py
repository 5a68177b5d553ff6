"""Checks the settings of a hub that stands behind a reverse proxy."""

import re
from ipaddress import ip_network

from spanwatch_shared.errors import InputError

NO_PREFIX = "The hub cannot be served under a path. Give it a host name or a port of its own."


def read_proxies(text: str) -> list[str]:
    """Read addresses and networks that are separated by commas. Empty text names none."""
    return [_network(each) for each in text.replace(",", " ").split()]


def check_public_url(url: str) -> None:
    """Refuse a URL that is not the root of a host, since pages link to one another from there."""
    match = re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url)
    if match is None:
        raise InputError(f"`public_url` is {url!r}. Write it as https://HOST[:PORT].")
    if (match[1] or "").strip("/"):
        raise InputError(f"`public_url` has the path {match[1]}. {NO_PREFIX}")


def _network(text: str) -> str:
    try:
        network = ip_network(text)
    except ValueError as error:
        raise InputError(
            f"`trusted_proxy` has {text!r}. Give the address that the proxy connects from, such as 127.0.0.1, "
            "or its network, such as 10.0.0.0/24."
        ) from error
    if network.prefixlen == 0:
        raise InputError(
            f"`trusted_proxy` has {text}, which lets anybody claim any address. Name the proxy alone."
        )
    return str(network)
