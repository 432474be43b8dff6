"""The dashboard over HTTP."""

import asyncio
import secrets
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from coordinator.core import Coordinator
from coordinator.dashboard.events import changes
from coordinator.dashboard.page_parts import PageParts
from coordinator.reporting.render import DASHBOARD_POLICY, render
from fedcore.errors import NotFound
from fedcore.settings.network import LOOPBACK

HEADERS = {
    "Content-Security-Policy": DASHBOARD_POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def serve(
    coordinator: Coordinator, token: str, listener: socket.socket, stopped: socket.socket
) -> None:
    """Until `stopped` can be read."""
    config = uvicorn.Config(
        _application(coordinator, token),
        headers=list(HEADERS.items()),
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # every path holds the token
    )
    server = uvicorn.Server(config)

    async def until_stopped() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        stopped.setblocking(False)
        await asyncio.get_running_loop().sock_recv(stopped, 1)
        server.should_exit = True
        for connection in list(server.server_state.connections):  # a stream never ends by itself
            connection.transport.close()
        await serving

    asyncio.run(until_stopped())


def _application(coordinator: Coordinator, token: str) -> Starlette:
    pages = PageParts(coordinator)

    def page(request: Request) -> Response:
        parts = pages.parts(request.query_params)
        return HTMLResponse(render("dashboard", title=coordinator.folder.root.name, parts=parts))

    def events(request: Request) -> Response:
        pages.parts(request.query_params)  # an unknown site is refused before the stream begins
        stream = changes(coordinator.status_feed, lambda: pages.parts(request.query_params))
        return StreamingResponse(stream, media_type="text/event-stream")

    return Starlette(
        routes=[Route("/{token}/", page), Route("/{token}/events", events)],
        middleware=[
            # A web page could otherwise point its own host name at loopback, and read the answers.
            Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
            Middleware(_behind_token, token),
        ],
        exception_handlers={NotFound: lambda _, error: PlainTextResponse(str(error), 404)},
    )


def _behind_token(inner: ASGIApp, token: str) -> ASGIApp:
    refusal = PlainTextResponse("Open the whole link that fedmerit printed.", 403)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = scope["path"][1:].partition("/")[0]
        is_right = secrets.compare_digest(given.encode(), token.encode())
        await (inner if is_right else refusal)(scope, receive, send)

    return guarded
