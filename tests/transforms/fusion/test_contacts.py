import numpy as np
import pytest
from msgspec.structs import replace
from support.evidence import CARD, Thing, Voyage, crossed, lawn, rocks
from swathmap.schemas.maps import Review
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusion.fuse import fuse


def changed(voyage, change):
    evidence = [replace(e, detections=[*map(change, e.detections)]) for e in voyage.evidence()]
    return fuse(evidence, Settings(), CARD)


def review_of(contact, status, **more):
    place = {"latitude": contact.latitude, "longitude": contact.longitude}
    fields = {"contact_id": contact.id, "label": contact.label, **place, **more}
    return Review(status=status, **fields)


def test_what_stays_put_outranks_a_surer_thing_seen_once():
    voyage = Voyage(crossed(), [Thing(0j, 0.7), Thing(3 + 2j, 0.99, passes=(1,))])
    body, fish = voyage.fused().contacts
    assert (body.rank, body.passes_detected, body.passes_looked) == (1, 4, 4)
    assert (fish.passes_detected, fish.passes_looked) == (1, 4)
    assert fish.confidence == pytest.approx(0.99 / 4, abs=1e-3)
    misses = [look for look in fish.looks if not look.detection_id]
    assert [look.side for look in misses] == ["starboard"] * 3
    assert [look.ground_range_m for look in misses] == pytest.approx([8, 3, 9], abs=0.02)
    assert misses[0].time_us - voyage.start_s * 10**6 == pytest.approx(33e6, abs=2e4)


def test_hits_from_two_directions_outrank_two_from_one():
    lines = [(-30 - 7j, 30 - 7j)] * 2 + [(7 - 30j, 7 + 30j)]
    scores = [
        Voyage([lines[0], other], [Thing(0j)]).fused().contacts[0].score for other in lines[1:]
    ]
    assert scores[0] < scores[1]


def test_a_miss_counts_only_where_the_view_was_good():
    def score(east_m):
        lines = [(-30 - 7j, 30 - 7j), (30 + east_m * 1j, -30 + east_m * 1j)]
        return Voyage(lines, [Thing(0j, passes=(0,))]).fused().contacts[0].score

    assert score(8) < score(2) < score(0) == score(30)


def test_a_miss_that_still_saw_something_there_counts_for_less():
    things = [Thing(0j, 0.7, passes=(0,)), Thing(0j, label=None), Thing(3 + 2j, 0.99, passes=(0,))]
    voyage = Voyage(crossed(), things)
    assert [round(voyage.place(c).real) for c in voyage.fused().contacts] == [0, 3]


def test_faint_rocks_seen_twice_do_not_bury_a_clear_detection():
    voyage = Voyage(lawn(2), [Thing(20 + 6j, 0.35), Thing(60 - 8j, 0.9)])
    assert [c.passes_detected for c in voyage.fused().contacts] == [1, 2]


def test_passes_that_disagree_by_metres_give_one_contact_with_an_honest_radius():
    voyage = Voyage(crossed(), [Thing(0j)], [3, 2j, -2 - 2j, 1 - 3j])
    (contact,) = voyage.fused().contacts
    assert contact.passes_detected == 4
    assert abs(voyage.place(contact)) < contact.radius_m < 3.5


@pytest.mark.parametrize("offsets", [None, [0, 3, -2.5, 1 + 2j]])
def test_two_objects_five_metres_apart_stay_two(offsets):
    voyage = Voyage(crossed(), [Thing(-2.5 + 0j), Thing(2.5 + 0j)], offsets)
    a, b = voyage.fused().contacts
    assert a.passes_detected == b.passes_detected == 4
    assert abs(voyage.place(a) - voyage.place(b)) == pytest.approx(5, abs=0.2)


def test_ids_stay_as_passes_arrive():
    rng = np.random.default_rng(1)
    things = rocks(rng, 12, (-25, 25), (-25, 25), (0.5, 0.9))
    evidence = Voyage(crossed(), things, [1, 2j, -2, 1 - 1j], jitter_m=0.2).evidence()
    ids = [{c.id for c in fuse(evidence[:n], Settings(), CARD).contacts} for n in (11, 26, 42, 99)]
    assert ids[0] and ids[0] <= ids[1] <= ids[2] <= ids[3]


def test_crab_widens_the_radius():
    voyage = Voyage(lawn(1), [Thing(50 + 28j)], far_m=30)
    askew = changed(voyage, lambda d: replace(d, crab_deg=18.0)).contacts[0]
    assert voyage.fused().contacts[0].radius_m < 6 < 28 * np.sin(np.radians(18)) < askew.radius_m


def test_a_weak_box_supports_a_detection_but_makes_no_contact_alone():
    alone = Voyage(lawn(1), [Thing(50 + 8j, 0.45)], frequencies=(450, 990)).fused()
    assert not alone.contacts and not alone.detections
    things = [Thing(0j, 0.8, passes=(0,)), Thing(0.1j, 0.4, passes=(1,))]
    (contact,) = Voyage(crossed()[:2], things).fused().contacts
    assert contact.confidence == pytest.approx(0.6)


def test_an_object_on_a_seam_is_reported_once():
    things = [Thing(29.95 + 8j, 0.7), Thing(30.1 + 8.1j, 0.9), Thing(30.1 - 8j), Thing(33 + 8j)]
    survey = Voyage(lawn(1), things, frequencies=(450, 990)).fused()
    assert [p.detection.confidence for p in survey.detections] == [0.9] * 3
    assert [c.passes_looked for c in survey.contacts] == [1] * 3


def test_a_wreck_in_pieces_comes_out_once_and_whole():
    pieces = [Thing(north + 20j, 0.8, "wreck", (24, 8)) for north in range(62, 99, 6)]
    voyage = Voyage(lawn(2, 160, 40), pieces, far_m=40)
    survey = changed(voyage, lambda d: replace(d, cut=True))
    (wreck,) = survey.contacts
    assert len(survey.detections) == wreck.passes_detected == 2
    assert abs(voyage.place(wreck) - (80 + 20j)) < 0.1
    assert wreck.best.detection.along_m == pytest.approx(60, abs=0.1)
    assert wreck.best.detection.length_m == pytest.approx(60, rel=0.1)


def test_debris_on_a_wreck_does_not_flood_the_list():
    debris = [Thing(north + east * 1j, 0.7) for north in range(40, 62, 4) for east in (18, 22)]
    things = [Thing(50 + 20j, 0.9, "wreck", (26, 8)), Thing(80 + 10j, 0.7), *debris]
    voyage = Voyage(lawn(1), things, far_m=40)
    contacts = voyage.fused().contacts
    assert len(contacts) == 4
    assert {round(voyage.place(c).real) for c in contacts[:2]} == {50, 80}


def test_a_wreck_never_hides_a_target_that_two_passes_saw():
    bodies = [Thing(north + 20j, 0.7) for north in range(40, 62, 5)]
    voyage = Voyage(lawn(2, 100, 40), [Thing(50 + 20j, 0.9, "wreck", (26, 8)), *bodies], far_m=40)
    assert len(voyage.fused().contacts) == 6


def test_one_object_under_two_labels_is_one_contact():
    things = [Thing(0j, 0.7, passes=(0, 1)), Thing(0.1j, 0.8, "cone")]
    (contact,) = Voyage(crossed(), things).fused().contacts
    assert (contact.label, contact.passes_detected) == ("body", 4)


def test_reviews_reorder_and_find_their_contacts_again():
    voyage = Voyage(lawn(1), [Thing(20 + 8j, 0.9), Thing(50 + 8j, 0.8), Thing(80 + 8j, 0.7)])
    best, middle, worst = voyage.fused().contacts
    reviews = [
        review_of(best, "rejected", remarks="a log"),
        review_of(worst, "confirmed", contact_id="FROM-ANOTHER-MODEL"),
    ]
    contacts = voyage.fused(reviews).contacts
    assert [(c.id, c.status, c.rank) for c in contacts] == [
        (worst.id, "confirmed", 1),
        (middle.id, "unreviewed", 2),
        (best.id, "rejected", 3),
    ]
    assert contacts[2].remarks == "a log"


def test_a_rejection_does_not_pass_to_a_neighbour_and_a_confirmation_is_never_lost():
    rock, lost = Voyage(lawn(1), [Thing(20 + 8j, 0.9), Thing(60 + 8j, 0.8)]).fused().contacts
    reviews = [review_of(rock, "rejected", contact_id="A"), review_of(lost, "confirmed")]
    kept, beside = Voyage(lawn(1), [Thing(24 + 8j)]).fused(reviews).contacts
    assert (kept.id, kept.best, kept.passes_looked) == (lost.id, None, 1)
    assert beside.status == "unreviewed"
