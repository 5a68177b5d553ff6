"""The HTTP API for the hub's background work."""

import time

from fastapi import APIRouter, Response

from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.web.api.exchange import as_json

router = APIRouter(prefix="/api", tags=["operation"])

_SHOWN = ("kind", "subject", "state", "created", "finished", "progress", "error")


@router.get("/jobs")
def list_jobs(hub: Hub) -> Response:
    """The last job of each kind and subject, oldest first, and the recurring tasks that keep failing."""
    jobs = [{name: getattr(job, name) for name in _SHOWN} for job in hub.jobs.all()]
    return as_json({"jobs": jobs, "failing_tasks": hub.jobs.recurring.failing(time.time())})
