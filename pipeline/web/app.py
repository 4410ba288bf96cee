"""The addresses that the server answers."""

import mimetypes
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from ...schemas.errors import UserError
from . import queries, routes
from .basemap import Basemap
from .state import MapState

STATIC = Path(__file__).with_name("static")

# Windows takes these from its registry, where they are often wrong, and browsers then refuse them.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/css", ".css")


def build_app(state: MapState, basemap: Basemap | None = None) -> Starlette:
    def survey(state: MapState, query: queries.Moment) -> Any:
        shown = basemap and {key: getattr(basemap, key) for key in ("url", "credit", "max_zoom")}
        return routes.survey(state, query) | {"basemap": shown}

    def base(_: MapState, query: queries.Tile) -> Response:
        if basemap and (image := basemap.tile(query.z, query.x, query.y)):
            return Response(image, media_type=basemap.media_type)
        raise HTTPException(404)

    reads: dict[str, Callable[..., Any]] = {
        "/api/survey": survey,
        "/api/status": routes.status,
        "/api/hexes": routes.hexes,
        "/api/contacts": routes.contacts,
        "/api/contact": routes.contact,
        "/api/chip": routes.chip,
        "/api/place": routes.place,
        "/api/tracks": routes.tracks,
        "/api/plan": routes.plan,
        "/api/waterfall": routes.strips,
        "/api/strip": routes.strip,
        "/mosaic/{z}/{x}/{y}": routes.mosaic,
        "/base/{z}/{x}/{y}": base,
        "/export/{file}": routes.download,
    }
    return Starlette(
        routes=[
            Route("/", lambda _: FileResponse(STATIC / "index.html")),
            *(_route(path, answer, state, "GET") for path, answer in reads.items()),
            _route("/api/reviews", routes.review, state, "POST"),
            _route("/api/contacts", routes.add, state, "POST"),
            Mount("/static", StaticFiles(directory=STATIC)),
            Mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR)),
        ]
    )


def _route(path: str, answer: Callable[..., Any], state: MapState, method: str) -> Route:
    """The type of `answer`'s second argument says what the request must hold."""
    query_type = list(get_type_hints(answer).values())[1]

    async def endpoint(request: Request) -> Response:
        try:
            if method == "POST":
                query = msgspec.json.decode(await _body(request), type=query_type)
            else:
                given = {**request.query_params, **request.path_params}
                query = msgspec.convert(given, query_type, strict=False)
        except (ValueError, ClientDisconnect) as error:
            return PlainTextResponse(str(error), 400)
        try:
            result = await run_in_threadpool(answer, state, query)
        except UserError as error:
            return PlainTextResponse(str(error), 409)
        except (sqlite3.OperationalError, OSError) as error:
            return PlainTextResponse(f"The survey folder cannot be used: {error}.", 503)
        if isinstance(result, Response):
            return result
        return Response(msgspec.json.encode(result), media_type="application/json")

    return Route(path, endpoint, methods=[method])


async def _body(request: Request) -> bytes:
    # Another site's form cannot send this type, and its scripts may not without our consent.
    if request.headers.get("content-type", "").partition(";")[0] != "application/json":
        raise HTTPException(415, "Send application/json.")
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > queries.MAX_BODY_BYTES:
            raise HTTPException(413, f"Send at most {queries.MAX_BODY_BYTES:,} bytes.")
    return body
