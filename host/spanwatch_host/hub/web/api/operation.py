"""The HTTP API for signing in, and for watching the hub itself."""

import logging
from dataclasses import dataclass

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from spanwatch_host.hub.domain.roles import Role
from spanwatch_host.hub.services.people.sessions import SESSION_S
from spanwatch_host.hub.services.running_hub import Hub
from spanwatch_host.hub.web.api.access import (
    OWN_PASSWORD,
    Who,
    address_of,
    cookie_of,
    for_administrators,
)
from spanwatch_host.hub.web.api.bodies import JsonRoute
from spanwatch_host.hub.web.api.exchange import as_json
from spanwatch_host.hub.web.api.metrics import metrics

router = APIRouter(tags=["operation"], route_class=JsonRoute)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _SignIn:
    secret: str
    name: str = ""


@dataclass(frozen=True)
class NewPassword:
    old: str
    new: str


@router.get("/healthz", openapi_extra={"security": []})
async def check_health(hub: Hub) -> Response:
    """200 while the hub hears its broker, can store what it hears and knows whom to notify; otherwise 503."""
    problems = hub.problems()
    return as_json({"well": not problems, "problems": problems}, 503 if problems else 200)


@router.get("/metrics")
def show_metrics(hub: Hub) -> Response:
    """For Prometheus."""
    return Response(metrics(hub), media_type=CONTENT_TYPE_LATEST)


@router.post("/api/sign-in-links", dependencies=[Depends(for_administrators)])
async def make_sign_in_link(hub: Hub, who: Who, read_only: bool = False) -> Response:
    """The path of a link that signs one browser in, with no account."""
    if who.account:  # The link's session would outlive the account.
        raise HTTPException(403, "A link takes the site's hub.token. Add an account instead.")
    return as_json({"path": hub.access.new_link(Role.VIEWER if read_only else Role.ADMINISTRATOR)})


@router.post("/session", include_in_schema=False)
def sign_in(request: Request, hub: Hub, asked: _SignIn) -> Response:
    _refuse_other_origins(request)
    _warn_of_unknown_proxy(request)
    caller = hub.access.identify(asked.name, asked.secret, address_of(request))
    if caller is None and asked.name:
        raise HTTPException(401, "The name or the password is wrong, or the account is disabled.")
    if caller is None:
        raise HTTPException(401, "That is not this site's token, or the link is used or old.")
    if hub.access.sessions.caller(earlier := cookie_of(request, hub.access)):
        hub.access.sessions.end(earlier)
    cookie = hub.access.sessions.start(caller)
    answer = as_json({"key": hub.access.sessions.key(cookie)})
    answer.set_cookie(
        hub.access.cookie_name, cookie, SESSION_S, httponly=True, secure=_is_over_https(request)
    )
    return answer


@router.delete("/session", include_in_schema=False)
def sign_out(request: Request, hub: Hub) -> Response:
    _refuse_other_origins(request)
    if hub.access.sessions.caller(cookie := cookie_of(request, hub.access)):
        hub.access.sessions.end(cookie)
    answer = as_json({})
    answer.delete_cookie(hub.access.cookie_name)
    return answer


@router.post(OWN_PASSWORD)
def change_password(request: Request, hub: Hub, who: Who, asked: NewPassword) -> Response:
    """Change one's own password, which signs one's other browsers out."""
    if not (
        who.account and hub.access.identify(who.account, asked.old, address_of(request)) == who
    ):
        raise HTTPException(403, "The present password is wrong.")
    hub.access.accounts.change(who.account, None, None, asked.new)
    hub.access.sessions.end_all_of(who.account, but=cookie_of(request, hub.access))
    return as_json({"message": "Your password is changed, and your other browsers are signed out."})


def _warn_of_unknown_proxy(request: Request) -> None:
    forwarded = ",".join(request.headers.getlist("x-forwarded-for"))
    if forwarded and address_of(request) not in forwarded:
        log.warning(
            "A sign-in came through a proxy at %s, whose users all share one limit on wrong passwords. "
            "If the proxy is yours, name it with --trusted-proxy.",
            address_of(request),
        )


def _is_over_https(request: Request) -> bool:
    """Ask the browser too, which knows even where a proxy does not say, or is not believed."""
    return request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")


def _refuse_other_origins(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "Only the hub's own pages can sign in and out.")
