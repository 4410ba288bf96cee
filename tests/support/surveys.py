"""Small survey folders whose contacts, cells and pictures are known."""

from contextlib import closing

import cv2
import numpy as np
from msgspec.structs import replace
from swathmap.pipeline.kafka.clients import producer
from swathmap.pipeline.kafka.sinks import send_update
from swathmap.pipeline.kafka.topics import ensure_topics
from swathmap.pipeline.survey import mapstore
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.store import Store, writing
from swathmap.schemas.maps import Review
from swathmap.schemas.settings import Settings
from swathmap.schemas.topics import topics_of

from .evidence import CARD, Thing, Voyage, crossed

BODY = Thing(1 + 1j)
FISH = Thing(-11 + 11j, confidence=0.7, passes=(0, 1))
ROCK = Thing(12 - 12j, confidence=0.6, label="cone")
BED, ECHO, SHADOW = 80, 250, 10
_PIXEL_M = 0.1


def voyage(**changes):
    """Four crossing passes. All of them see the body, and one alone sees the fish."""
    return Voyage(crossed(), [BODY, FISH, ROCK], **changes)


def pictured(trip):
    """A voyage's evidence, with each thing drawn as an echo and a shadow, detected or not."""

    def draw(stretch, swath):
        track = stretch.track
        start, end = (trip.place_at(track.latitude[k], track.longitude[k]) for k in (0, -1))
        ahead, length_m = (end - start) / abs(end - start), abs(end - start)
        along_m = (np.arange(round(length_m / _PIXEL_M))[:, None] + 0.5) * _PIXEL_M
        range_m = (np.arange(round(trip.far_m / _PIXEL_M)) + 0.5) * _PIXEL_M
        outward = ahead * (1j if swath.side == "starboard" else -1j)
        ground = start + ahead * along_m + outward * range_m
        image = np.full(ground.shape, BED, np.uint8)
        for thing in trip.things:
            image[abs(ground - thing.place - outward) < 0.5] = SHADOW
            image[abs(ground - thing.place) < 0.5] = ECHO
        return replace(swath, image=cv2.imencode(".jpg", image)[1].tobytes())

    return [
        replace(
            e, stretches=[replace(s, swaths=[draw(s, w) for w in s.swaths]) for s in e.stretches]
        )
        for e in trip.evidence()
    ]


def make_survey(folder, trip=None, **settings):
    with writing(folder, Settings(**settings), CARD) as store:
        with store.transaction():
            for evidence in pictured(trip) if trip else ():
                store.add_evidence(evidence)
        Fuser(store).settle()
    return folder


def contacts_of(folder):
    with Store(folder) as store:
        return mapstore.read_contacts(store)


def contact_at(folder, thing):
    return min(contacts_of(folder), key=lambda found: abs(voyage().place(found) - thing.place))


def review(folder, thing, status, remarks=""):
    found = contact_at(folder, thing)
    place = {"latitude": found.latitude, "longitude": found.longitude}
    with Store(folder) as store:
        word = Review(
            contact_id=found.id, label=found.label, status=status, remarks=remarks, **place
        )
        Fuser(store).review(word)


def publish(settings, name, folder):
    ensure_topics(settings, name)
    with Store(folder) as store, closing(producer(settings)) as sender:
        send_update(sender, topics_of(name), mapstore.changes_since(store, 0))
