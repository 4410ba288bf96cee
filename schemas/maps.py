"""What fusion derives from evidence: passes, looks, cells and contacts."""

from dataclasses import dataclass
from typing import Literal

import msgspec
import pyarrow as pa

from .evidence import Detection, Track

Status = Literal["unreviewed", "confirmed", "rejected"]

CELL_SCHEMA = pa.schema(
    [
        ("h3", pa.uint64()),
        ("label", pa.string()),  # the label with the highest mean; the target where all are zero
        ("confidence", pa.float32()),
        ("passes_detected", pa.int32()),
        ("passes_looked", pa.int32()),
        ("pod", pa.float32()),  # modelled chance that the target would have been detected
        ("searched", pa.float32()),  # share of the cell; 0 where it only holds a detection
    ]
)


class Pass(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    vessel: str
    start_us: int
    end_us: int
    track: Track  # of the transducer, with layback and offset applied
    layback_m: float = 0.0
    east_m: float = 0.0  # the GPS offset that was applied
    north_m: float = 0.0


class PlacedDetection(msgspec.Struct, frozen=True):
    """One object in one pass, moved to where that pass really was."""

    pass_id: str
    detection: Detection


class ContactLook(msgspec.Struct, frozen=True, kw_only=True):
    """One pass's view of a contact, hit or miss. It says where to cut the chip."""

    pass_id: str
    vessel: str
    time_us: int
    side: Literal["port", "starboard"]
    ground_range_m: float
    heading_deg: float
    confidence: float
    pod: float
    detection_id: str | None = None


class Contact(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    rank: int
    label: str
    latitude: float
    longitude: float
    radius_m: float
    confidence: float  # the mean over the passes that looked
    score: float  # the evidence of all passes, which sets the rank
    passes_detected: int
    passes_looked: int
    best: PlacedDetection | None  # the clearest view; None for an operator's own contact
    looks: list[ContactLook]
    status: Status = "unreviewed"
    remarks: str = ""


class Review(msgspec.Struct, frozen=True, kw_only=True):
    """An operator's word on a place. It finds its contact again by id or else by position."""

    contact_id: str
    label: str
    latitude: float
    longitude: float
    status: Status
    remarks: str = ""
    added: bool = False  # the operator marked it, so it stands without any detection
    time_us: int = 0


class Line(msgspec.Struct, frozen=True, kw_only=True):
    """A straight line for the transducer to follow."""

    start: tuple[float, float]  # longitude, latitude
    end: tuple[float, float]
    heading_deg: float
    length_m: float
    gain_m2: float = 0.0  # the unsearched ground that it would cover
    contact_id: str | None = None  # the contact that it would take a second look at


@dataclass(frozen=True)
class SurveyMap:
    passes: list[Pass]
    detections: list[PlacedDetection]
    cells: pa.Table  # CELL_SCHEMA, sorted by h3
    contacts: list[Contact]  # best first
    notes: list[str]  # sentences for people, such as a layback that was found and applied


@dataclass(frozen=True)
class MapUpdate:
    """What changed: new values, and the keys that went away."""

    cells: pa.Table
    contacts: list[Contact]
    detections: list[PlacedDetection]
    removed_cells: list[int]
    removed_contacts: list[str]
    removed_detections: list[str]
    version: int = 0  # of the stored map, once these changes are in
