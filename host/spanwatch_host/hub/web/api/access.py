"""The gate before every route: who may do what.

A browser sends a cookie to every port of a host, and with requests that other sites start. So the cookie only ever
reads. To write, a page also sends its session's key, which it keeps in storage that no other origin can reach.
"""

from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, HTTPException
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spanwatch_host.hub.domain.roles import Caller, Role
from spanwatch_host.hub.services.people.access import Access, is_same
from spanwatch_host.site.client import RESTORE_HEADER
from spanwatch_host.site.proxy import NO_PREFIX

KEY_HEADER = "X-Session-Key"
OWN_PASSWORD = "/api/password"
"""The one thing that a viewer may change."""

_PUBLIC = ("/healthz", "/sign-in", "/session")
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class Gate:
    """Outside the routes, so that none can forget it, and without a token not even their names can be learnt."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = (
                    "no-cache" if scope["path"].startswith("/static/") else "no-store"
                )
            await send(message)

        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_policy)

    def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        access = self._access
        if request.headers.get("x-forwarded-prefix", "").strip("/"):
            return JSONResponse({"detail": NO_PREFIX}, 400)
        if path in _PUBLIC or path.startswith("/static/"):
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        by_token = scheme.lower() == "bearer"
        cookie = cookie_of(request, access)
        caller = access.caller_of_token(token) if by_token else access.caller_of_cookie(cookie)
        if (
            caller is None
            and request.method == "GET"
            and "text/html" in request.headers.get("accept", "")
        ):
            wanted = f"{quote(path)}?{request.url.query}".rstrip("?")
            return RedirectResponse(f"/sign-in?next={quote(wanted, safe='')}", 303)
        if caller is None:
            detail = {
                "detail": "Sign in, or send the site's hub.token as: Authorization: Bearer TOKEN"
            }
            return JSONResponse(detail, 401, {"WWW-Authenticate": "Bearer"})
        request.state.caller = caller
        if request.headers.get(RESTORE_HEADER, access.restore_id) != access.restore_id:
            detail = {
                "detail": "That site is a restored copy, and this is another hub. Start the copy's own hub."
            }
            return JSONResponse(detail, 409)
        if request.method in ("GET", "HEAD"):
            return None
        if caller.role is Role.VIEWER and not caller.account:
            return JSONResponse(
                {"detail": "The read-only token can change nothing. Use the site's hub.token."}, 403
            )
        if caller.role is Role.VIEWER and path != OWN_PASSWORD:
            return JSONResponse(
                {"detail": "A viewer can change nothing. Ask an administrator for another role."},
                403,
            )
        if not by_token and not is_same(
            request.headers.get(KEY_HEADER, ""), access.sessions.key(cookie)
        ):
            return JSONResponse(
                {"detail": "Only the hub's own pages can change things. Sign in again."}, 403
            )
        return None


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Who = Annotated[Caller, Depends(_caller)]


async def for_administrators(who: Who) -> None:
    if who.role is not Role.ADMINISTRATOR:
        raise HTTPException(403, "That is for an administrator.")


def cookie_of(request: Request, access: Access) -> str:
    return request.cookies.get(access.cookie_name, "")


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""
