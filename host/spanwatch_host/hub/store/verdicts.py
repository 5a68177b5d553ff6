"""Each node's newest verdict, and the alarm that it is in."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Boolean, Connection, Double, Text, bindparam, case, func, tuple_, update

from spanwatch_host.hub.domain.nodes import NodeVerdict
from spanwatch_host.hub.store.database import execute_many, storable
from spanwatch_host.hub.store.runs import KnownRun
from spanwatch_host.hub.store.schema import nodes
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import ENDS_ALARM

_PLACE = ("era", "run_number", "run", "seq")
_DECISIVE = {State.ALARM, *ENDS_ALARM}
_WARMING = bindparam("warming", type_=Double)
_ADVANCE = (
    update(nodes)
    .where(nodes.c.id == bindparam("node"))
    .where(
        tuple_(*nodes.c[_PLACE])
        < tuple_(*(bindparam(f"at_{name}", type_=nodes.c[name].type) for name in _PLACE))
    )
    .values(
        {
            name: bindparam(f"at_{name}")
            for name in (*_PLACE, "state", "score", "reason", "verdict_time", "verdict_received")
        }
    )
    .values(
        alarm=case(
            (bindparam("is_decisive", type_=Boolean), bindparam("at_alarm", type_=Text)),
            else_=nodes.c.alarm,
        ),
        warming_since=case(
            (
                bindparam("still_warming", type_=Boolean),
                func.coalesce(nodes.c.warming_since, _WARMING),
            ),
            else_=_WARMING,
        ),
    )
)


def newest_of(
    node: str, run: KnownRun, verdicts: Mapping[int, NodeVerdict], now: float
) -> dict[str, Any]:
    """What `advance` takes, from the verdicts of one batch by their `seq`."""
    order = sorted(verdicts, reverse=True)
    newest = verdicts[order[0]]
    decisive = next((verdicts[seq] for seq in order if verdicts[seq].state in _DECISIVE), None)
    return {
        "node": node,
        "at_era": run.era,
        "at_run_number": run.number,
        "at_run": run.id,
        "at_seq": order[0],
        "at_state": newest.state.value,
        "at_score": newest.score,
        "at_reason": newest.reason and storable(newest.reason),
        "at_verdict_time": newest.time,
        "at_verdict_received": now,
        "is_decisive": decisive is not None,
        "at_alarm": msgspec.json.encode(decisive).decode()
        if decisive and decisive.state is State.ALARM
        else None,
        "warming": newest.time if newest.state is State.WARMING_UP and newest.has_model else None,
        "still_warming": newest.has_model
        and all(each.state is State.WARMING_UP for each in verdicts.values()),
    }


def advance(connection: Connection, newest: Sequence[dict[str, Any]]) -> None:
    """A verdict that is older than the node's last, in the node's own order, changes nothing."""
    if newest:
        execute_many(connection, _ADVANCE, newest)
