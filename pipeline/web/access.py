"""Who may use the map. A search's positions are sensitive, and a review redirects divers."""

import ipaddress
import re
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...schemas.errors import UserError

_TOKEN = re.compile(r"[A-Za-z0-9_.~-]{12,200}")
_COOKIE_LIFE_S = 30 * 24 * 3600
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self' data:"
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def choose_token(host: str, token: str | None) -> str | None:
    """The token that a server on `host` demands. Only loopback may go without one."""
    if not token:
        return None if is_loopback(host) else secrets.token_urlsafe(12)
    if not _TOKEN.fullmatch(token):
        raise UserError("The token must be 12 to 200 letters, digits or - _ . ~ characters.")
    return token


class Guard:
    """Refuses strangers and other sites' pages, and sets the headers that confine our own."""

    def __init__(self, app: ASGIApp, token: str | None, image_source: str = "") -> None:
        self.app, self.token = app, token
        self.headers = {
            "content-security-policy": f"{_POLICY} {image_source}".rstrip(),
            "cross-origin-opener-policy": "same-origin",
            "cross-origin-resource-policy": "same-origin",
            "referrer-policy": "same-origin",
            "x-content-type-options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(self.headers)
                headers.setdefault("cache-control", "no-cache, private")
            await send(message)

        request = Request(scope)
        handler = self._refuse_other_sites(request) or self._demand_token(request) or self.app
        await handler(scope, receive, send_confined)

    def _refuse_other_sites(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # A site that points its own name at this machine arrives with that name. Under a token
        # any name will do, since the browser holds no cookie for that site.
        if self.token is None and not _names_loopback(host):
            return PlainTextResponse("Open this map as 127.0.0.1 or localhost.", 403)
        foreign_origin = origin not in (None, f"http://{host}", f"https://{host}")
        foreign_page = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        follows_link = request.method == "GET" and request.scope["path"] == "/"
        if foreign_origin or (foreign_page and not follows_link):
            return PlainTextResponse("Other sites' pages may not use this map.", 403)
        return None

    def _demand_token(self, request: Request) -> Response | None:
        if self.token is None:
            return None
        # Cookies ignore ports, so two maps on one laptop need two names.
        cookie = f"swathmap-{request.scope['server'][1]}"
        if self._is_token(request.query_params.get("token")):
            response = RedirectResponse("./", 303)  # takes the token out of the address bar
            response.set_cookie(cookie, self.token, _COOKIE_LIFE_S, httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(request.cookies.get(cookie)) or self._is_token(bearer):
            return None
        return PlainTextResponse(
            "This map needs its token. Open the whole address that swathmap printed.",
            401,
            {"www-authenticate": "Bearer"},
        )

    def _is_token(self, offered: str | None) -> bool:
        return secrets.compare_digest((offered or "").encode(), (self.token or "").encode())


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
