"""Times commands and calls at three sizes of input, and prints a row for each job."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

SIZES = ("small", "usual", "tenfold")
# A child starts with its parent's peak memory, so a bare interpreter stands between the benchmark and the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True, order=True)
class Cost:
    wall_s: float
    cpu_s: float | None = None
    megabytes: float | None = None

    def __str__(self):
        rest = [] if self.cpu_s is None else [f"CPU {self.cpu_s:.3g} s"]
        rest += [f"{self.megabytes:,.0f} MB"] if self.megabytes else []
        return f"{self.wall_s:.3g} s" + (f" ({', '.join(rest)})" if rest else "")


def of_command(*words, repeats=1, expect=0, **options):
    """The quickest of `repeats` runs."""
    costs = []
    for _ in range(repeats):
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
        done = subprocess.run(launch, capture_output=True, text=True, **options)
        if done.returncode != expect:
            sys.exit(f"{' '.join(map(str, words))} exited {done.returncode}\n{done.stderr}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs)


def of_call(job, *, repeats=1, cpu_clock=time.process_time):
    costs = []
    for _ in range(repeats):
        wall_s, cpu_s = time.perf_counter(), cpu_clock()
        job()
        costs.append(Cost(time.perf_counter() - wall_s, cpu_clock() - cpu_s))
    return min(costs)


def add_choices(parser):
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--only", default="", help="a regular expression for the jobs to time")


def compare_sizes(sizes, costs_at):
    """`costs_at(size)` yields each job's name and cost. Ten times the input should take at most ten times as long."""
    table = {}
    for size in sizes:
        for name, cost in costs_at(size):
            table.setdefault(name, {})[size] = cost
            print(f"{size}: {name}: {cost}", file=sys.stderr, flush=True)
    print(f"| Job | {' | '.join(sizes)} | Growth |\n|{'---|' * (len(sizes) + 2)}")
    for name, row in table.items():
        growth = (
            f"{row['tenfold'].wall_s / row['usual'].wall_s:.1f}"
            if row.keys() >= {"usual", "tenfold"}
            else ""
        )
        print(f"| {name} | {' | '.join(str(row.get(size, '')) for size in sizes)} | {growth} |")
    print(f"Load average {os.getloadavg()[1]:.1f}")
