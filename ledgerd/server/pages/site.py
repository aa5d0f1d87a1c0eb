"""Lets a browser in on a one-time link, and gives it only what that link was for."""

from aiohttp import web

from ledgerd.errors import BadInput, Unauthenticated
from ledgerd.server.api import as_problem
from ledgerd.server.app import App
from ledgerd.server.pages.dashboard import Dashboard, problem_page
from ledgerd.server.pages.labelling import labelling_response

COOKIE = "ledgerd"
COOKIE_S = 7 * 86_400  # So that it outlasts a restart of the browser. An idle visit ends sooner.
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "frame-ancestors 'none'; base-uri 'none'",
}
READS = ("GET", "HEAD")
ASK_AGAIN = "Get a new link with `trialctl open`, or for labelling `trialctl review open`. Saved labels are kept."


class Site:
    def __init__(self, app: App) -> None:
        self._app, self._dashboard = app, Dashboard(app)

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
            response = await (self._open(request) if "token" in request.match_info else self._page(request))
        except Exception as error:
            problem = as_problem(error)
            response = _refusal(request, problem.http_status, problem.message)
        await self._app.services.ledger.durable()
        response.headers.update(HEADERS)
        return response

    async def _open(self, request: web.Request) -> web.Response:
        redeemed = await self._app.sessions.redeem(request.match_info["token"])
        if redeemed is None:
            raise Unauthenticated(f"This link has been used or has expired. {ASK_AGAIN}")
        path = f"/pages/{redeemed[0]}/"
        response = web.Response(status=303, headers={"Location": path})
        response.set_cookie(
            COOKIE,
            redeemed[1],
            path=path,
            max_age=COOKIE_S,
            httponly=True,
            samesite="Lax",
            secure=request.secure,
        )
        return response

    async def _page(self, request: web.Request) -> web.Response:
        name, page = request.match_info.get("session", ""), request.match_info.get("page", "")
        is_a_check = page == "visit"  # From a hidden tab, which nobody is using.
        session = await self._app.sessions.session(name, request.cookies.get(COOKIE, ""), renew=not is_a_check)
        if session is None:
            raise Unauthenticated(f"This browser is not let in, or its visit has ended. {ASK_AGAIN}")
        if is_a_check:
            return web.Response(text="This visit goes on.")
        self._app.lifetime.note_activity()
        if session.labelling:
            return await labelling_response(self._app, request, session, session.labelling)
        root = f"/pages/{name}/"
        try:
            found = await self._dashboard.response(root, page, request.query) if request.method in READS else None
        except BadInput as problem:
            return _refusal(request, problem.http_status, problem.message, root)
        return _refusal(request, 404, "There is no such page.", root) if found is None else found


def _refusal(request: web.Request, status: int, message: str, root: str | None = None) -> web.Response:
    """A page for a person, and plain text for a script."""
    if "text/html" in request.headers.get("Accept", ""):
        return problem_page(status, message, root)
    return web.Response(status=status, text=message)
