"""The survey's SQLite store: settings, evidence, reviews and counts.

Other modules keep tables of their own in the same file through `db`, so that one transaction can
cover them all.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from filelock import FileLock, Timeout

from ...schemas.cards import ModelCard, is_upgrade
from ...schemas.errors import UserError
from ...schemas.evidence import Evidence
from ...schemas.inputs import Input
from ...schemas.maps import Review
from ...schemas.settings import Settings
from ...transforms.fusion.labels import Labels

FORMAT_VERSION = 1
STORE_NAME = "survey.db"
_LOCK_NAME = "writer.lock"
_LASTING = ("target", "search_area", "mosaic_pixel_m")  # a later run need not repeat these

_TABLES = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE evidence (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, vessel TEXT NOT NULL, window INTEGER NOT NULL,
    first_us INTEGER NOT NULL, last_us INTEGER NOT NULL, pings INTEGER NOT NULL,
    facts BLOB NOT NULL, images BLOB NOT NULL
);
CREATE INDEX evidence_by_window ON evidence (vessel, window, first_us);
CREATE TABLE reviews (contact_id TEXT PRIMARY KEY, review BLOB NOT NULL);
CREATE TABLE counts (reason TEXT PRIMARY KEY, count INTEGER NOT NULL);
"""

T = TypeVar("T")


@contextmanager
def writing(folder: Path, settings: Settings, card: ModelCard) -> Iterator["Store"]:
    """Makes a survey folder or resumes one, as its only writer."""
    check_writable(folder)
    Labels(settings, card)  # refuses a target that the model lacks, before anything is written
    area = None
    if settings.search_area:
        from ...schemas.areas import read_area

        area = read_area(settings.search_area).wkb
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK_NAME).acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"{folder}: another swathmap is writing this survey. Stop it, or use another --out."
        ) from None
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Use another --out.") from error
    with lock:
        if not (folder / STORE_NAME).exists():
            _create(folder, settings, card)
        with Store(folder) as store:
            store.adopt(settings, card)
            if area:  # kept, so that the survey needs the file no more
                store.put(area_path=settings.search_area, area=area)
            yield store


def check_writable(folder: Path) -> None:
    """Refuses a place that holds anything but a survey."""
    if not folder.exists() or (folder / STORE_NAME).exists():
        return
    ours = (_LOCK_NAME, f"{STORE_NAME}.new")
    if not folder.is_dir() or any(not p.name.startswith(ours) for p in folder.iterdir()):
        raise UserError(f"{folder} exists and is not a survey folder. Use a new or empty --out.")


def _create(folder: Path, settings: Settings, card: ModelCard) -> None:
    """Builds the store under another name, so that a crash never leaves half of one."""
    draft = folder / f"{STORE_NAME}.new"
    draft.unlink(missing_ok=True)
    db = sqlite3.connect(draft)
    db.executescript(f"PRAGMA page_size = 16384; BEGIN; {_TABLES}")
    meta = {"format_version": FORMAT_VERSION, "settings": settings, "card": card}
    db.executemany("INSERT INTO meta VALUES (?, ?)", _encoded(meta))
    db.commit()
    db.execute("PRAGMA journal_mode = WAL")
    db.close()
    draft.replace(folder / STORE_NAME)


def _encoded(values: Mapping[str, Any]) -> list[tuple[str, bytes]]:
    return [(key, msgspec.json.encode(value)) for key, value in values.items()]


class Store:
    """A connection to an existing survey. Any number may be open, one for each thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / STORE_NAME).is_file():
            raise UserError(
                f"{folder} is not a survey folder: it has no {STORE_NAME}. "
                "Give the --out folder of `swathmap process` or `swathmap stream`. "
                "For a run on a cluster, use `swathmap gather` first."
            )
        try:
            self.db = sqlite3.connect(
                folder / STORE_NAME, timeout=120, isolation_level=None, check_same_thread=False
            )
            self.db.execute("PRAGMA synchronous = NORMAL")
            version = self.get("format_version", int, 0)
        except sqlite3.DatabaseError as error:
            raise UserError(f"{folder / STORE_NAME} cannot be opened: {error}.") from error
        if version != FORMAT_VERSION:
            raise UserError(
                f"{folder} is a survey of format {version}, and this swathmap reads format "
                f"{FORMAT_VERSION}. Upgrade swathmap."
            )
        self.settings = self.get("settings", Settings, Settings())
        self.card = self.get("card", ModelCard, ModelCard("", "", (), 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner transaction is part of the outer one."""
        if self.db.in_transaction:
            yield
            return
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def get(self, key: str, kind: type[T], default: T) -> T:
        row = self.db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(row[0], type=kind) if row else default

    def put(self, **values: Any) -> None:
        self.db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", _encoded(values))

    def adopt(self, settings: Settings, card: ModelCard) -> None:
        """Takes on a new run's settings, unless its evidence could not be mixed with the old."""
        other_model = card.sha256 != self.card.sha256
        upgraded = settings.model == self.settings.model and is_upgrade(
            settings.model, card, self.card
        )
        changed = [
            name
            for name in Settings.EVIDENCE_FIELDS
            if getattr(settings, name) != getattr(self.settings, name)
        ] + ["model"] * (other_model and not upgraded)
        begun = self.db.execute("SELECT 1 FROM evidence").fetchone()
        if changed and begun:
            raise UserError(
                f"{self.folder} was made with another {' and '.join(changed)}, and is left as it "
                "is. Use the settings in its summary.json, or a new --out."
            )
        if other_model and begun:
            self.add_earlier_models([self.card.sha256])
        kept = {n: getattr(self.settings, n) for n in _LASTING if getattr(settings, n) is None}
        settings = msgspec.structs.replace(settings, **kept)
        self.put(settings=settings, card=card)
        self.settings, self.card = settings, card

    def earlier_models(self) -> list[str]:
        """The hashes of other releases of the bundled model that have scored this survey."""
        return self.get("earlier_models", list[str], [])

    def add_earlier_models(self, hashes: Iterable[str]) -> None:
        self.put(earlier_models=sorted({*self.earlier_models(), *hashes}))

    def add_evidence(self, evidence: Evidence) -> bool:
        """Stores a window in place of its earlier versions, unless they held more pings."""
        where = "WHERE vessel = ? AND window = ? AND first_us <= ? AND last_us >= ?"
        key = (evidence.vessel, evidence.window, evidence.last_us, evidence.first_us)
        facts, images = evidence.split_images()
        with self.transaction():
            (held,) = self.db.execute(f"SELECT total(pings) FROM evidence {where}", key).fetchone()
            if held > evidence.pings:
                return False
            self.db.execute(f"DELETE FROM evidence {where}", key)
            self.db.execute(
                "INSERT INTO evidence (vessel, window, last_us, first_us, pings, facts, images) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*key, evidence.pings, *map(msgspec.msgpack.encode, (facts, images))),
            )
        return True

    def evidence(
        self, vessel: str | None = None, windows: range | None = None, *, images: bool = False
    ) -> Iterator[Evidence]:
        """Evidence by vessel and time. Without `images`, each swath's image is empty."""
        tests, values = ["1"], list[Any]()
        if vessel is not None:
            tests.append("vessel = ?")
            values.append(vessel)
        if windows is not None:
            tests.append("window >= ? AND window < ?")
            values += [windows.start, windows.stop]
        rows = self.db.execute(
            f"SELECT facts, {'images' if images else 'NULL'} FROM evidence "
            f"WHERE {' AND '.join(tests)} ORDER BY vessel, window, first_us",
            values,
        )
        return (_decode(*row) for row in rows)

    def evidence_since(self, seq: int, *, images: bool = False) -> Iterator[tuple[int, Evidence]]:
        """Evidence in the order of storing, with the numbers by which a reader keeps its place."""
        rows = self.db.execute(
            f"SELECT seq, facts, {'images' if images else 'NULL'} FROM evidence "
            "WHERE seq > ? ORDER BY seq",
            (seq,),
        )
        return ((number, _decode(*blobs)) for number, *blobs in rows)

    def last_seq(self) -> int:
        return self.db.execute("SELECT coalesce(max(seq), 0) FROM evidence").fetchone()[0]

    def pings_since(self, seq: int) -> int:
        query = "SELECT total(pings) FROM evidence WHERE seq > ?"
        return int(self.db.execute(query, (seq,)).fetchone()[0])

    def inputs(self) -> list[Input]:
        """The files whose evidence is all stored."""
        return self.get("inputs", list[Input], [])

    def add_inputs(self, inputs: list[Input]) -> None:
        by_content = {found.sha256: found for found in self.inputs() + inputs}
        self.put(inputs=sorted(by_content.values(), key=lambda found: found.first_us))

    def add_review(self, review: Review) -> None:
        self.db.execute(
            "INSERT OR REPLACE INTO reviews VALUES (?, ?)",
            (review.contact_id, msgspec.json.encode(review)),
        )

    def reviews(self) -> list[Review]:
        rows = self.db.execute("SELECT review FROM reviews ORDER BY contact_id")
        return [msgspec.json.decode(blob, type=Review) for (blob,) in rows]

    def count(self, reasons: Mapping[str, int]) -> None:
        """Adds to the tally of what never reached a window, such as undecodable messages."""
        self.db.executemany(
            "INSERT INTO counts VALUES (?, ?) "
            "ON CONFLICT (reason) DO UPDATE SET count = count + excluded.count",
            [(reason, count) for reason, count in reasons.items() if count],
        )

    def counts(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT reason, count FROM counts ORDER BY reason"))


def _decode(facts: bytes, images: bytes | None) -> Evidence:
    evidence = msgspec.msgpack.decode(facts, type=Evidence)
    return evidence.with_images(msgspec.msgpack.decode(images)) if images else evidence
