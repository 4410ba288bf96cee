"""map.png: the ensemble map from blue to red, with tracks, contacts, a scale and a key."""

import io
import math
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
import pyarrow as pa
import shapely
from PIL import Image, ImageDraw, ImageFont

from ...schemas.maps import Contact, SurveyMap
from ...transforms.fusion import earth
from ...transforms.fusion.cells import cell_array, roll_up, searched_m2
from ...transforms.sonar.plane import Plane
from ..exports import wording
from .tables import cell_outlines

# Evenly spaced from confidence 0 to 1. Blue against orange and red holds for colour-blind eyes.
RAMP = ((69, 117, 180), (171, 217, 233), (254, 224, 144), (244, 109, 67), (165, 0, 38))
UNSEARCHED = (232, 230, 225)

_MAP_PX, _PANEL_PX, _EDGE_PX = 1000, 400, 50
_MIN_CELL_PX = 4
_LISTED, _MARKED = 8, 12
_INK, _MUTED, _PAPER = (25, 28, 33), (95, 99, 106), (255, 255, 255)

ToPixels = Callable[[np.ndarray, np.ndarray], np.ndarray]


def ramp(confidence: np.ndarray) -> np.ndarray:
    """RGB for each confidence."""
    stops = np.linspace(0, 1, len(RAMP))
    return np.stack([np.interp(confidence, stops, band) for band in np.transpose(RAMP)], axis=-1)


def draw_map(found: SurveyMap, title: str = "Ensemble map") -> bytes:
    """A PNG, north up."""
    canvas = np.full((_MAP_PX, _MAP_PX + _PANEL_PX, 3), 255, np.uint8)
    ground = np.empty((_MAP_PX, _MAP_PX, 3), np.uint8)
    _hatch(ground)
    frame = _frame(found)
    if frame:
        to_pixels, metres_a_pixel = frame
        _draw_cells(ground, found.cells, to_pixels, metres_a_pixel)
        tracks = [
            to_pixels(np.array(p.track.latitude), np.array(p.track.longitude)) for p in found.passes
        ]
        cv2.polylines(ground, [_fixed(track) for track in tracks], False, _INK, 1, cv2.LINE_AA, 4)
    canvas[:, :_MAP_PX] = ground
    _hatch(canvas[860:882, _MAP_PX + 24 : _MAP_PX + 64])
    canvas[790:812, _MAP_PX + 24 : -24] = ramp(np.linspace(0, 1, _PANEL_PX - 48))
    image = Image.fromarray(canvas)
    pen = ImageDraw.Draw(image)
    if frame:
        for contact in reversed(found.contacts[:_MARKED]):
            _mark(pen, contact, *frame)
        _draw_scale(pen, frame[1])
    _write_panel(pen, found, title)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _frame(found: SurveyMap) -> tuple[ToPixels, float] | None:
    """The way from degrees to pixels that fits everything in, and the metres in a pixel."""
    ids = cell_array(found.cells)["h3"]
    places: list[tuple] = [earth.to_degrees(earth.centres(ids[:: len(ids) // 20_000 + 1]))]
    places += [(p.track.latitude, p.track.longitude) for p in found.passes]
    places += [([c.latitude], [c.longitude]) for c in found.contacts[:_MARKED]]
    latitude, longitude = map(np.concatenate, zip(*places, strict=True))
    if not len(latitude):
        return None
    plane = Plane(float(latitude.mean()), float(longitude[0]))
    points = plane.points(latitude, longitude)
    low, high = (complex(how(points.real), how(points.imag)) for how in (np.min, np.max))
    metres_a_pixel = max((high - low).real, (high - low).imag, 20) / (_MAP_PX - 2 * _EDGE_PX)

    def to_pixels(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        step = (plane.points(latitude, longitude) - (low + high) / 2) / metres_a_pixel
        return np.stack([step.imag, -step.real], axis=-1) + _MAP_PX / 2

    return to_pixels, metres_a_pixel


def _hatch(area: np.ndarray) -> None:
    area[:] = UNSEARCHED
    height, width = area.shape[:2]
    for x in range(-height, width, 12):
        cv2.line(area, (x, height), (x + height, 0), (208, 206, 200))


def _fixed(pixels: np.ndarray) -> np.ndarray:
    """OpenCV draws between pixels from sixteenths."""
    return np.rint(pixels * 16).astype(np.int32)


def _draw_cells(
    ground: np.ndarray, cells: pa.Table, to_pixels: ToPixels, metres_a_pixel: float
) -> None:
    if not len(cells):
        return
    legible = (r for r in range(15, 0, -1) if earth.cell_side_m(r) >= _MIN_CELL_PX * metres_a_pixel)
    rows = cell_array(roll_up(cells, next(legible, 0)))
    rows = rows[np.argsort(rows["confidence"], kind="stable")]
    corners, owner = shapely.get_coordinates(
        shapely.from_wkb(cell_outlines(rows["h3"]).to_pylist()), return_index=True
    )
    outline = _fixed(to_pixels(corners[:, 1], corners[:, 0]))
    # A coarse cell that was only partly searched fades, unless something was found in it.
    strength = np.where(rows["confidence"] > 0, 1, rows["searched"])[:, None]
    colours = strength * ramp(rows["confidence"]) + (1 - strength) * UNSEARCHED
    ends = np.searchsorted(owner, np.arange(len(rows) + 1)).tolist()
    for index, colour in enumerate(colours.tolist()):
        cv2.fillConvexPoly(ground, outline[ends[index] : ends[index + 1]], colour, cv2.LINE_8, 4)


def _mark(
    pen: ImageDraw.ImageDraw, contact: Contact, to_pixels: ToPixels, metres_a_pixel: float
) -> None:
    if contact.status == "rejected":
        return
    x, y = to_pixels(np.array(contact.latitude), np.array(contact.longitude)).tolist()
    radius = max(contact.radius_m / metres_a_pixel, 7)
    pen.circle((x, y), radius, outline=_PAPER, width=2)
    x, y = x + 0.707 * (radius + 12), y - 0.707 * (radius + 12)
    pen.circle((x, y), 13, fill=_PAPER, outline=_INK)
    pen.text((x, y), str(contact.rank), _INK, _font(16), "mm")


def _draw_scale(pen: ImageDraw.ImageDraw, metres_a_pixel: float) -> None:
    most = 220 * metres_a_pixel
    power = 10 ** math.floor(math.log10(most))
    length_m = max(step * power for step in (1, 2, 5) if step * power <= most)
    end, y = 30 + length_m / metres_a_pixel, _MAP_PX - 22
    pen.line([(30, y - 7), (30, y), (end, y), (end, y - 7)], _INK, 3)
    pen.text((end + 10, y), f"{length_m:,g} m", _INK, _font(18), "ls")
    pen.polygon([(30, 14), (22, 40), (38, 40)], _INK)
    pen.text((46, 40), "N", _INK, _font(20), "ls")


def _write_panel(pen: ImageDraw.ImageDraw, found: SurveyMap, title: str) -> None:
    def write(y: int, text: str, size: int = 16, colour: tuple = _INK, x: int = 0) -> None:
        pen.text((_MAP_PX + 24 + x, y), text, colour, _font(size))

    write(22, title, 28)
    area = wording.area("m", searched_m2(found.cells)).replace("m²", "sq m")
    write(62, f"Passes: {len(found.passes):,}     Searched: {area}", colour=_MUTED)
    write(108, f"Contacts: {len(found.contacts):,}", 20)
    for row, contact in enumerate(found.contacts[:_LISTED]):
        y = 144 + 76 * row
        status = "" if contact.status == "unreviewed" else f" ({contact.status})"
        write(y, f"{contact.rank}  {wording.label_title(contact.label)}{status}", 18)
        place = "   ".join(wording.position(contact.latitude, contact.longitude))
        write(y + 23, place, x=20)
        write(y + 43, f"{wording.seen_in(contact)}; mean {contact.confidence:.2f}", 15, _MUTED, 20)
    write(764, "Mean confidence of the passes that looked")
    write(816, "0: nothing seen", 15, _MUTED)
    write(816, "1", 15, _MUTED, _PANEL_PX - 56)
    write(861, "Not searched", x=52)
    pen.line([(_MAP_PX + 24, 905), (_MAP_PX + 64, 905)], _INK)
    write(895, "Track of the sonar", x=52)
    write(940, "Rings show how far off a position may be.", 15, _MUTED)
    write(960, "Sonar shows what things look like, not what they are.", 14, _MUTED)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
