from dataclasses import replace

import pytest

from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import FlashOrder
from spanwatch_shared.protocol.signing import new_key_pair, sign, verify

ORDER = FlashOrder("default", "pier", 7, "a" * 64, 100)


@pytest.mark.parametrize(
    "change",
    [
        {"site": "b"},
        {"node": "b"},
        {"counter": 8},
        {"sha256": ""},
        {"size": 1},
        {"force": True},
        {"signature": "é"},
    ],
)
def test_the_signature_covers_every_field(change):
    private, public = new_key_pair()
    signed = sign(ORDER, private)
    verify(signed, public)
    with pytest.raises(InputError, match="altered"):
        verify(replace(signed, **change), public)


def test_another_sites_key_is_refused():
    with pytest.raises(InputError, match="another site"):
        verify(sign(ORDER, new_key_pair()[0]), new_key_pair()[1])
