"""Limits how deeply a node's JSON is nested.

A parser's own limit depends on the stack beneath it, so text that one thread has read can fail in another.
"""

import re

MOST_LEVELS = 32
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


def is_too_deep(text: bytes) -> bool:
    """Tell whether the JSON `text` has more than `MOST_LEVELS` levels."""
    return text.count(b"[") + text.count(b"{") > MOST_LEVELS and flattened(text) != text


def flattened(text: bytes) -> bytes:
    """Put null in the place of each list or object that lies deeper than `MOST_LEVELS` in the JSON `text`."""
    parts = []
    level = kept_from = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in (b"[", b"{"):
            level += 1
            if level == MOST_LEVELS + 1:
                parts.append(text[kept_from : token.start()] + b"null")
                kept_from = len(text)
        elif token[0] in (b"]", b"}"):
            if level == MOST_LEVELS + 1:
                kept_from = token.end()
            level -= 1
    return b"".join([*parts, text[kept_from:]])
