"""Which nodes a search of the fleet finds, and in what order."""

import re
from collections.abc import Callable, Sequence

from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.reporting.wording import STATES

_MOST_WORDS = 12

GROUPS: dict[str, Callable[[Node], bool]] = {
    "open_alarm": lambda node: node.in_alarm,
    "attention": lambda node: node.needs_attention,
    "no_model": lambda node: not (node.model_id or node.score or node.state == "revoked"),
}
"""What `state` can be, beside a state."""


def matching(fleet: Sequence[Node], q: str = "", state: str = "") -> list[Node]:
    """Those with every word. A name that is the search comes first, then names that hold it, then the worst."""
    found = list(filter(GROUPS.get(state) or (lambda node: state in ("", node.state)), fleet))
    if not (words := q.casefold().split()[:_MOST_WORDS]):
        return found
    # A number is not found in the middle of another.
    patterns = [
        re.compile((r"(?<![1-9.])" if word[0].isdigit() else "") + re.escape(word))
        for word in words
    ]
    phrase = " ".join(words)

    def has_words(node: Node) -> bool:
        text = f"{node.structure} {node.id} {node.state} {STATES[node.state].name} {node.why}".casefold()
        return all(pattern.search(text) for pattern in patterns)

    def distance(node: Node) -> tuple[bool, bool]:
        names = (node.structure.casefold(), node.id.casefold())
        return phrase not in names, not any(phrase in name for name in names)

    return sorted(filter(has_words, found), key=distance)
