"""Builds one model for the hub, in a process of its own."""

from contextlib import closing
from pathlib import Path

import numpy as np

from spanwatch_host.hub.services.commissioning.builds import BuildWork
from spanwatch_host.hub.services.jobs.processes import serve
from spanwatch_host.running.progress import Progress
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.folder import Site


def build(work: BuildWork, progress: Progress) -> None:
    from spanwatch_host.site.baselines import (
        renew_baseline,  # It is slow to load, so it waits for the low priority.
    )

    order = work.order
    with closing(HubClient(Site(Path(work.site)))) as hub:
        renew_baseline(
            hub,
            order.node,
            Path(work.out),
            np.random.default_rng(0),
            person=order.person,
            reason=order.reason,
            replacing_since=order.replacing_since,
            progress=progress,
        )


if __name__ == "__main__":
    serve(BuildWork, build)
