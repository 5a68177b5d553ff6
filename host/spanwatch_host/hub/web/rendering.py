"""Fills the dashboard's templates. Everything is escaped unless it is `Markup`."""

import time
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from spanwatch_host.hub.domain.roles import Role
from spanwatch_host.hub.services import report_mail
from spanwatch_host.hub.services.running_hub import Services
from spanwatch_host.hub.store import alerts
from spanwatch_host.reporting import local_time, wording


def _with_code(text: str) -> Markup:
    """What stands between backticks is set as code."""
    parts = enumerate(text.split("`"))
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in parts
    )


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {
    "STATES": wording.STATES,
    "DONE": wording.DONE,
    "HISTORY": wording.HISTORY,
    "ROLES": list(Role),
}
templates.filters |= {
    "ago": wording.ago,
    "duration": wording.duration,
    "signal_length": wording.signal_length,
    "local": local_time.in_local,
    "day": local_time.day_of,
    "as_end": local_time.as_end,
    "plain": wording.states_in_words,
    "signed": wording.signed,
    "kind": wording.kind_in_words,
    "counted": wording.counted,
    "with_code": _with_code,
    "percent": lambda share: f"{share:.0%}",
    "figure": lambda number: "–" if number is None else f"{number:g}",
}


def render(request: Request, template: str, **content: Any) -> Response:
    hub: Services = request.app.state.services
    with hub.database.reading() as connection:
        unhandled = sum(
            count
            for (_, status), count in alerts.tally(connection, time.time()).items()
            if status == "new"
        )
        mail_problems = report_mail.problems(connection)
    return HTMLResponse(
        _fill(request, template, unhandled=unhandled, mail_problems=mail_problems, **content)
    )


def render_error(request: Request, status: int, detail: str) -> Response:
    """Without the store, which may be what has failed."""
    detail = "There is no such page." if detail == "Not Found" else detail
    return HTMLResponse(
        _fill(request, "error.html", detail=detail[:1].upper() + detail[1:]), status
    )


def _fill(request: Request, template: str, **content: Any) -> str:
    hub: Services = request.app.state.services
    return templates.get_template(template).render(
        request=request,
        site_name=hub.site_name,
        who=(who := request.state.caller),
        may_write=who.role.covers(Role.ENGINEER),
        may_administer=who.role.covers(Role.ADMINISTRATOR),
        zone=local_time.zone_name(),
        issuer=lambda: hub.site.settings().issuer,
        hub_problems=hub.ingest.problems(),
        notify_problems=hub.notifier.problems(),
        job_problems=hub.jobs.problems(time.time()),
        now=time.time(),
        **content,
    )
