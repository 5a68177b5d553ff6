from spanwatch_host.hub.services.ingest.inbox import Inbox


def test_alerts_come_first_and_nodes_take_turns():
    inbox = Inbox()
    for node in ("loud", "loud", "loud", "loud", "quiet"):
        inbox.put(f"spanwatch/default/{node}/reports", b"x" * 100_000, False)
    inbox.put("spanwatch/default/late/alerts", b"x", False)
    assert [message.node for message in inbox.take(0)] == ["late", "loud", "quiet", "loud"]


def test_what_is_over_a_limit_is_counted_and_not_kept():
    inbox = Inbox()
    inbox.revoked = frozenset(["gone"])
    for node, size in [("big", 300_000), ("gone", 1), ("a b", 1), *[("fast", 1)] * 1000]:
        inbox.put(f"spanwatch/default/{node}/reports", b"x" * size, False)
    kept = len(inbox.take(0))
    assert 200 <= kept < 1000
    assert inbox.take_refusals() == {
        ("big", "too_large"): 1,
        ("gone", "revoked"): 1,
        ("", "bad_name"): 1,
        ("fast", "too_fast"): 1000 - kept,
    }
