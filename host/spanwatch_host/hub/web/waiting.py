"""What a hub answers until its store has opened. It knows no account by then, so it tells nobody more than /healthz."""

from collections.abc import Callable

from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

_WAITING = "The hub cannot open its store. It passes alarms on, and its pages will be back when the store is."


def make_waiting_app(problems: Callable[[], list[str]]) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        response: Response = JSONResponse({"detail": _WAITING}, 503)
        if scope["path"] == "/healthz":
            response = JSONResponse({"well": False, "problems": problems()}, 503)
        elif b"text/html" in dict(scope["headers"]).get(b"accept", b""):
            response = PlainTextResponse(_WAITING, 503, {"Refresh": "10"})
        await response(scope, receive, send)

    return answer
