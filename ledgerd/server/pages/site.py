"""Lets a browser in on a one-time link, and gives it only what that link was for."""

from aiohttp import web

from ledgerd.errors import Unauthenticated
from ledgerd.server.api import as_problem
from ledgerd.server.app import App
from ledgerd.server.pages.dashboard import dashboard_page
from ledgerd.server.pages.labelling import labelling_response

COOKIE = "ledgerd"
COOKIE_S = 7 * 86_400  # So that it outlasts a restart of the browser. An idle visit ends sooner.
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "frame-ancestors 'none'; base-uri 'none'",
}
ASK_AGAIN = "Get a new link with `trialctl open`, or for labelling `trialctl review open`. Saved labels are kept."


class Site:
    def __init__(self, app: App) -> None:
        self._app = app

    def add_to(self, application: web.Application) -> web.Application:
        application.router.add_get("/", self._handle)
        application.router.add_get("/open/{token}", self._handle, allow_head=False)
        application.router.add_get("/pages/{session}/{page:.*}", self._handle)
        application.router.add_put("/pages/{session}/{page:draft}", self._handle)
        application.router.add_patch("/pages/{session}/{page:draft}", self._handle)
        return application

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            self._app.authenticator.pace_address(request)
            response = self._open(request) if "token" in request.match_info else await self._page(request)
        except Exception as error:
            problem = as_problem(error)
            response = web.Response(status=problem.http_status, text=problem.message)
        await self._app.services.ledger.durable()
        response.headers.update(HEADERS)
        return response

    def _open(self, request: web.Request) -> web.Response:
        redeemed = self._app.sessions.redeem(request.match_info["token"])
        if redeemed is None:
            raise Unauthenticated(f"This link has been used or has expired. {ASK_AGAIN}")
        path = f"/pages/{redeemed[0]}/"
        response = web.Response(status=303, headers={"Location": path})
        response.set_cookie(
            COOKIE,
            redeemed[1].cookie,
            path=path,
            max_age=COOKIE_S,
            httponly=True,
            samesite="Lax",
            secure=request.secure,
        )
        return response

    async def _page(self, request: web.Request) -> web.Response:
        session = self._app.sessions.session(request.match_info.get("session", ""), request.cookies.get(COOKIE, ""))
        if session is None:
            raise Unauthenticated(f"This browser is not let in, or its visit has ended. {ASK_AGAIN}")
        self._app.lifetime.note_activity()
        if session.labelling:
            return await labelling_response(self._app, request, session, session.labelling)
        root, name = f"/pages/{request.match_info['session']}/", request.match_info["page"]
        page = await dashboard_page(self._app, root, name, request.query) if request.method in ("GET", "HEAD") else None
        if page is None:
            return web.Response(status=404, text="There is no such page.")
        return web.Response(text=page, content_type="text/html")
