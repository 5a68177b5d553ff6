import json

import pytest

from spanwatch_edge.uplink import delivery
from spanwatch_edge.uplink.outbox import Outbox
from spanwatch_edge.uplink.spool import OutboxEntry
from spanwatch_shared.protocol.messages import Ack


@pytest.fixture
def post(tmp_path, monkeypatch):
    """An outbox, its delivery, what that has sent, and the monotonic time."""
    outbox, sent, now = Outbox(tmp_path, 10**8, pytest.fail), [], [100.0]
    monkeypatch.setattr(delivery.time, "monotonic", lambda: now[0])
    outbox.add(
        [OutboxEntry("reports", "", b'{"id":"a"}', seq, b"%d" % seq) for seq in range(1, 1001)]
    )
    return (
        outbox,
        delivery.Delivery(
            outbox, lambda kind, data: sent.append((kind, json.loads(data)["entries"]))
        ),
        sent,
        now,
    )


def test_only_exact_answers_are_forgotten_and_the_rest_is_sent_again(post):
    outbox, sender, sent, now = post
    sender.send()
    sender.acknowledge(Ack("another run", 0, stored=list(range(1, 9))))
    sender.acknowledge(Ack("a", 0, stored=[1, 3, 500], rejected=[4], later=[2]))
    sender.send()
    assert len(sent) == 1
    now[0] += delivery.FIRST_RETRY_S
    sender.send()
    assert sent[1] == ("reports", [2, 5, 6, 7, 8, 9, 10, 11])
    assert len(outbox) == 997 and outbox.dropped == {"rejected": 1}


def test_an_alert_overtakes_a_backlog(post):
    outbox, sender, sent, _ = post
    sender.send()
    outbox.add([OutboxEntry("alerts", "", b'{"id":"a"}', 1001, b"1001")])
    sender.send()
    assert sent[-1] == ("alerts", [1001])


def test_batches_grow_on_a_quick_link_and_shrink_on_a_slow_one(post):
    _, sender, sent, now = post
    for round_trip_s in (0.1, 0.1, 0.1, 1, 1, 1):
        sender.send()
        now[0] += round_trip_s
        sender.acknowledge(Ack("a", 0, stored=sent[-1][1]))
    assert [len(entries) for _, entries in sent] == [8, 16, 32, 64, 32, 16]
