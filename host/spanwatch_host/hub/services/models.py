"""What the hub knows of a node's model, from the bundles that it has flashed."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from spanwatch_host.building.summary import summarise
from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.site.folder import Site
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.errors import InputError

Figures = dict[str, Any]
"""As `spanwatch inspect --json` gives them."""


def running_on(site: Site, node: Node) -> Figures | None:
    """None if it has no model, or one that came from its own config."""
    model_id = node.model_id
    is_hash = len(model_id) == 12 and model_id.isalnum() and model_id.isascii()
    path = next(site.bundles.glob(f"{model_id}*.swm"), None) if is_hash else None
    return figures_of(path) if path else None


def figures_of(path: Path) -> Figures | None:
    try:
        return _figures(path, path.stat().st_mtime_ns)
    except (InputError, OSError):
        return None


@lru_cache(maxsize=1024)
def _figures(path: Path, _changed: int) -> Figures:
    return summarise(load_bundle(path))
