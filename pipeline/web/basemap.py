"""The optional chart under the survey: an MBTiles file, or a tile server that the user names."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ...schemas.errors import UserError

_SERVER = re.compile(r"(https?://)(\{s\})?([A-Za-z0-9.:\[\]-]+)/\S*")
_MEDIA = {"png": "image/png", "jpg": "image/jpeg", "jpeg": "image/jpeg", "webp": "image/webp"}


@dataclass(frozen=True)
class Basemap:
    url: str
    credit: str
    max_zoom: int = 19
    origin: str = ""  # where the page may load images from, besides this server
    file: Path | None = None
    media_type: str = ""

    def tile(self, zoom: int, x: int, y: int) -> bytes | None:
        if self.file is None or zoom > self.max_zoom or max(x, y) >= 1 << zoom:
            return None
        rows = _query(
            self.file,
            "SELECT tile_data FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?",
            (zoom, x, (1 << zoom) - 1 - y),  # MBTiles counts rows from the south
        )
        return rows[0][0] if rows else None


def open_basemap(place: str | None) -> Basemap | None:
    if place is None:
        return None
    if "://" not in place:
        return _open_file(Path(place))
    server = _SERVER.fullmatch(place)
    if not server or not all(f"{{{name}}}" in place for name in "zxy"):
        raise UserError("--basemap: an address must look like https://HOST/{z}/{x}/{y}.png.")
    scheme, subdomains, host = server.groups()
    origin = scheme + ("*" if subdomains else "") + host
    credit = "© OpenStreetMap contributors" if "openstreetmap" in host else host.lstrip(".")
    return Basemap(place, credit, origin=origin)


def _open_file(path: Path) -> Basemap:
    try:
        facts = dict(_query(path, "SELECT name, value FROM metadata"))
        [(max_zoom,)] = _query(path, "SELECT max(zoom_level) FROM tiles")
    except sqlite3.Error as error:
        raise UserError(f"{path}: {error}. Give --basemap an MBTiles file of images.") from error
    media_type = _MEDIA.get(facts.get("format", "png"))
    if media_type is None or max_zoom is None:
        raise UserError(f"{path} holds no image tiles. Give --basemap a raster MBTiles file.")
    credit = re.sub(r"<[^>]*>", "", facts.get("attribution", ""))
    return Basemap("base/{z}/{x}/{y}", credit, max_zoom, file=path, media_type=media_type)


def _query(path: Path, sql: str, values: tuple[int, ...] = ()) -> list[tuple]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql, values).fetchall()
