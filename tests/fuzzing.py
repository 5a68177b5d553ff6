"""Strategies that spoil a good JSON message."""

import json

from hypothesis import strategies as st

_EDGES = [
    None,
    True,
    -1,
    0,
    2**31,
    2**53 - 1,
    2**63,
    10**400,
    1e-320,
    1e11,
    1e308,
    -1e308,
    float("nan"),
    "",
    "\0",
    "\ud800",
]
_VALUES = (
    st.sampled_from([*_EDGES, [], {}, [[]], [None], {"\0": 2**64}])
    | st.floats()
    | st.integers()
    | st.text()
)


def _places(tree):
    for key in range(len(tree)) if isinstance(tree, list) else tree:
        yield tree, key
        if isinstance(tree[key], list | dict):
            yield from _places(tree[key])


@st.composite
def spoiled(draw, payload):
    """`payload` with one value, at any depth, replaced or removed; or with some of its bytes replaced."""
    way = draw(st.sampled_from(["replace", "replace", "replace", "remove", "bytes"]))
    if way == "bytes":
        at = draw(st.integers(0, len(payload)))
        return payload[:at] + draw(st.binary(max_size=3)) + payload[at + draw(st.integers(0, 3)) :]
    tree = json.loads(payload)
    parent, key = draw(st.sampled_from(list(_places(tree))))
    if way == "remove":
        del parent[key]
    else:
        parent[key] = draw(_VALUES)
    return json.dumps(tree).encode()
