import numpy as np
import pytest
import shapely
from support.evidence import Thing, Voyage, lawn
from swathmap.transforms.fusion.cells import cell_array
from swathmap.transforms.fusion.planning import Reach, plan_search, second_look, second_looks


def area_of(voyage, corners):
    latitude, longitude = voyage.degrees(corners)
    return shapely.MultiPolygon(
        [shapely.Polygon(np.c_[np.unwrap(longitude, period=360), latitude])]
    )


def planned(voyage, area):
    survey = voyage.fused()
    return plan_search(area, cell_array(survey.cells), survey.passes, Reach(1, 15))


def ends(voyage, line):
    return tuple(voyage.place_at(*end[::-1]) for end in (line.start, line.end))


@pytest.mark.parametrize("origin", [(51.4, -2.6), (-16.8, 179.9997), (78.2, 15.6)])
def test_running_the_suggested_lines_fills_the_gaps(origin):
    voyage = Voyage(lawn(2, 80, 24), origin=origin)
    area = area_of(voyage, [-10j, 80 - 10j, 80 + 90j, 90j])
    plan = planned(voyage, area)
    assert plan.area_m2 == pytest.approx(8000, rel=0.001)
    assert plan.searched_m2 == pytest.approx(78 * 40, rel=0.06)
    assert plan.gaps.area / area.area == pytest.approx(1 - plan.searched_m2 / 8000, abs=0.04)
    for place, missed in ((40 + 0j, True), (40 + 7j, False), (40 + 70j, True)):
        latitude, longitude = voyage.degrees(place)
        assert (
            plan.gaps.contains(
                shapely.Point(longitude % 360 if origin[1] > 0 else longitude, latitude)
            )
            == missed
        )
    voyage.lines += [ends(voyage, line) for line in plan.lines]
    after = planned(voyage, area)
    assert len(plan.lines) <= 10 and min(line.length_m for line in plan.lines) >= 20
    assert after.searched_m2 > 0.95 * after.area_m2 and after.mean_pod > plan.mean_pod


def test_without_an_area_the_gaps_are_those_among_the_passes():
    plan = planned(Voyage(lawn(2, 100, 50)), None)
    assert not plan.given
    assert plan.area_m2 - plan.searched_m2 == pytest.approx(96 * 30, rel=0.2)
    assert {round(line.heading_deg) % 180 for line in plan.lines} == {0}


def test_an_area_with_no_pass_yet_is_planned_along_its_length():
    voyage = Voyage([])
    area = area_of(voyage, [0j, 40 + 0j, 40 + 300j, 300j])
    plan = plan_search(area, cell_array(Voyage(lawn(1, 10)).fused().cells)[:0], [], Reach())
    assert plan.searched_m2 == 0
    assert {round(line.heading_deg) % 180 for line in plan.lines} == {90}


def test_a_second_look_sees_the_contact_from_a_new_direction():
    voyage = Voyage(lawn(1), [Thing(50 + 8j)])
    contacts = voyage.fused().contacts
    (line,) = second_looks(contacts)
    assert line == second_look(contacts[0]) and line.contact_id == contacts[0].id
    voyage.lines.append(ends(voyage, line))
    (contact,) = voyage.fused().contacts
    turn = contact.looks[1].heading_deg - contact.looks[0].heading_deg
    assert contact.passes_detected == 2 and abs(np.sin(np.radians(turn))) > 0.9
    assert not second_looks([contact])
