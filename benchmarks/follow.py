"""`follow` beside `score` on the Z24 bridge, with kills; from a file's last byte to the hub; 100,000 files."""

import argparse
import random
import resource
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks import z24
from spanwatch_host.following.arrivals import Arrivals
from spanwatch_host.following.folders import LocalFolder, Stamp
from spanwatch_host.following.ledger import Ledger, LedgerRow, Outcome
from spanwatch_host.following.notices import Notices
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.detector.reports import State
from spanwatch_shared.protocol.messages import ENDS_ALARM
from tests.commands import spanwatch
from tests.logger import (
    START,
    as_scored,
    dated,
    enrolled,
    on_hub,
    put,
    scored,
    start_following,
    table,
)
from tests.models import signal, small_bundle
from tests.rig import Rig
from tests.services import wait_for

_FILE_S = 600
_KILLS = 20
_MANY = 100_000


def with_kills(rig, data):
    """Each state is an evening of its own. Each life gets a share of the files, shuffled, and dies at work."""
    model = rig.folder / "z24.swm"
    healthy = data / "0[128]/avt/*setup0[235689].mat"
    spanwatch("build", healthy, "--channels", ",".join(z24.CHANNELS), "--out", model)
    signals = z24.load(data)
    files = []
    length = round(_FILE_S * z24.RATE_HZ)
    for state in sorted({state for state, _ in signals}):
        evening = np.concatenate([signals[key] for key in sorted(signals) if key[0] == state])
        for first in range(0, len(evening), length):
            name = dated(START + 86400 * state + first / z24.RATE_HZ)
            files.append((f"{state:02}/{name}", evening[first : first + length]))

    rng = random.Random(0)
    folder = rig.folder / "z24"
    folder.mkdir()
    config = enrolled(rig, "z24")
    counts = []
    for share in np.array_split(np.arange(len(files)), _KILLS):
        for place in rng.sample(list(share), len(share)):
            name, samples = files[place]
            put(folder / name, table(samples, z24.CHANNELS), is_old=True)
        node = start_following(rig, folder, config, "--model", model)
        _kill_at_work(node, cpu_s=rng.uniform(0.1, 1.8))
        counts.append(len(rig.reports("z24")))
    assert start_following(rig, folder, config, "--model", model, "--once").wait() == 0

    expected = scored(load_bundle(model), folder)
    found = on_hub(rig, "z24")
    same = sum(ours == theirs for ours, theirs in zip(found, as_scored(expected), strict=False))
    print(f"Z24, {len(files)} files; reports on the hub at each kill: {counts}")
    print(f"  score: {len(expected)} reports; hub: {len(found)}; the same: {same}")
    onsets = []
    in_alarm = False
    for report in expected:
        if report.state is State.ALARM and not in_alarm:
            onsets.append(report.time)
        in_alarm = report.state is State.ALARM or (in_alarm and report.state not in ENDS_ALARM)
    told = sorted(event["time"] for event in rig.events("z24", "damage"))
    print(
        f"  alarms in score: {len(onsets)}; on the hub: {len(told)}; same times: {told == onsets}"
    )
    print("  the hub's alerts:", [(a["kind"], a["times_raised"]) for a in rig.alerts("z24")])


def _kill_at_work(node, cpu_s):
    """Kill it after so much work, whatever it waits for first, or once it has surely done all."""
    wait_for(lambda: "Connected" in node.log)
    process = psutil.Process(node.child.pid)
    most_s = sum(process.cpu_times()[:2]) + cpu_s
    deadline = time.monotonic() + 9
    wait_for(
        lambda: sum(process.cpu_times()[:2]) > most_s or time.monotonic() > deadline, every_s=0.01
    )
    node.kill()


def many_files(rig):
    """The ledger is written as if the old files, which are empty, had been judged."""
    folder = rig.folder / "many"
    config = enrolled(rig, "many")
    state = config.parent / "state"
    state.mkdir()
    with closing(Ledger(state)) as ledger:
        for number in range(1, _MANY + 1):
            path = put(folder / dated(START - number * _FILE_S), b"")
            stamp = Stamp(0, path.stat().st_mtime)
            ledger.put(LedgerRow(path.name, stamp, Outcome.JUDGED))
        ledger.commit()
        local = LocalFolder(folder, state)
        arrivals = Arrivals(local, ledger, ReadOptions(), Notices(local))
        print(f"{_MANY:,} files in one folder, CPU time:")
        print(f"  looking at every file: {_cpu_ms(arrivals.poll):.0f} ms")
        print(f"  a poll with nothing new: {_cpu_ms(lambda: local.scan(())):.2f} ms")
        new = put(folder / "new.tmp", b"")
        print(f"  a poll with a new file: {_cpu_ms(lambda: local.scan(())):.0f} ms")
        new.unlink()

    bundle = small_bundle()
    model = put(rig.folder / "simulated.swm", bundle.encoded)
    content = table(signal(10), bundle.channels)
    put(folder / dated(START), content)
    for what in ("one new file", "none"):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        started = time.monotonic()
        assert start_following(rig, folder, config, "--model", model, "--once").wait() == 0
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        memory_mb = rig.node("many")["status"]["memory_mb"]
        print(
            f"  --once, {what}: {time.monotonic() - started:.1f} s, CPU {cpu_s:.1f} s, {memory_mb:.0f} MB"
        )

    node = start_following(rig, folder, config, "--model", model)
    wait_for(lambda: "Connected" in node.log)
    time.sleep(3)
    delays_s = []
    for number in (1, 2, 3, 4, 6):  # The last comes after a gap.
        count = len(rig.reports("many"))
        put(folder / dated(START + number * _FILE_S), content)
        started = time.monotonic()
        wait_for(lambda count=count: len(rig.reports("many")) == count + 10, every_s=0.1)
        delays_s.append(time.monotonic() - started)
    print(
        f"  last byte to the hub: median {statistics.median(delays_s[:-1]):.1f} s, "
        f"worst {max(delays_s[:-1]):.1f} s; after a gap {delays_s[-1]:.1f} s"
    )


def _cpu_ms(job):
    started = time.process_time()
    job()
    return 1000 * (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "z24", type=Path, nargs="?", help="without it, the 100,000 files are measured"
    )
    data = parser.parse_args().z24
    with tempfile.TemporaryDirectory() as name, Rig(Path(name)) as rig:
        rig.start_hub(embedded=True)
        if data:
            with_kills(rig, data)
        else:
            many_files(rig)


if __name__ == "__main__":
    main()
