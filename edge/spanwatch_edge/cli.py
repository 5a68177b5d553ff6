"""The `spanwatch-node` command."""

import argparse
import dataclasses
import json
import logging
import os
import sys

from spanwatch_edge import __version__
from spanwatch_edge.config import Config, add_flags, load_config
from spanwatch_shared.errors import InputError, SpanwatchError


def main() -> None:
    # The models are tiny: BLAS threads would cost memory and gain nothing. This must precede importing numpy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = _parser()
    flags = parser.parse_args()
    try:
        sys.exit(flags.job(load_config(flags, whole=flags.job is not _bench), flags))
    except SpanwatchError as error:
        parser.exit(2 if isinstance(error, InputError) else 1, f"Error: {error}\n")
    except OSError as error:
        parser.exit(
            2,
            f"Error: {error.filename}: {error.strerror}\n"
            if error.filename
            else f"Error: {error}\n",
        )
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="spanwatch-node", description="Watches one sensor and reports to the hub."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="score the sensor's signal, and report to the hub")
    add_flags(run)
    run.set_defaults(job=_run)
    check = commands.add_parser("check", help="test the config, sensor, model, broker and clock")
    add_flags(check)
    check.add_argument("--json", action="store_true", help="print the findings as JSON")
    check.set_defaults(job=_check)
    bench = commands.add_parser(
        "bench", help="measure each engine's time, load and memory on this device"
    )
    add_flags(bench, ("model", "state", "engine", "rate"))
    bench.add_argument("--json", action="store_true", help="print the figures as JSON")
    bench.set_defaults(job=_bench)
    return parser


def _run(config: Config, _flags: argparse.Namespace) -> int:
    from spanwatch_edge.daemon import run_node

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    run_node(config)
    return 0


def _check(config: Config, flags: argparse.Namespace) -> int:
    from spanwatch_edge.check import check_node

    logging.disable(logging.WARNING)
    findings = []
    for finding in check_node(config):
        findings.append(finding)
        if not flags.json:
            print(f"{finding.verdict:<5}{finding.part:<13}{finding.message}", flush=True)
    if flags.json:
        print(json.dumps([dataclasses.asdict(finding) for finding in findings], indent=2))
    return int(any(finding.verdict == "FAIL" for finding in findings))


def _bench(config: Config, flags: argparse.Namespace) -> int:
    from spanwatch_edge import bench

    path = flags.model or bench.model_file(config)
    costs = list(bench.bench(path, config.engine, config.rate))
    if flags.json:
        print(
            json.dumps(
                {"device": bench.device_name(), "engines": list(map(dataclasses.asdict, costs))},
                indent=2,
            )
        )
    else:
        print(
            f"{path} on {bench.device_name()}",
            bench.HEADING,
            *map(bench.table_row, costs),
            sep="\n",
        )
    return int(all(cost.problem for cost in costs))
