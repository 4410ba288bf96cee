"""A named scenario as the command line varies it. None keeps the scenario's own value."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from ...schemas.errors import UserError
from .scenarios import SCENARIOS, reference, repeated
from .scene import Scene
from .survey import EXACT, Survey

T = TypeVar("T")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _changed(record: T, **values: Any) -> T:
    return replace(record, **_given(**values))  # type: ignore[type-var]


def build(
    name: str,
    seed: int,
    duration_s: float | None,
    passes: int | None,
    range_m: float | None,
    speed_mps: float | None,
) -> Survey:
    if passes is not None and name != "repeated":
        raise UserError("--passes goes with --scenario repeated.")
    if name == "reference":  # it lays out as many lines as the boat can run
        duration_s = duration_s or 3600
        survey = reference(seed, duration_s * (speed_mps or 1), **_given(range_m=range_m))
    else:
        survey = repeated(seed, passes) if passes else SCENARIOS[name](seed)
    survey = _changed(survey, duration_s=duration_s, sonar=_changed(survey.sonar, range_m=range_m))

    # Fish keep their appointments with a faster or slower boat.
    slower = survey.boat.speed_mps / (speed_mps or survey.boat.speed_mps)
    things = tuple(
        replace(thing, present_s=(thing.present_s[0] * slower, thing.present_s[1] * slower))
        for thing in survey.scene.things
    )
    boat = _changed(survey.boat, speed_mps=speed_mps)
    return replace(survey, scene=Scene(things, survey.scene.bed), boat=boat)


def with_sonar(
    survey: Survey,
    samples: int | None,
    ping_hz: float | None,
    sixteen_bit: bool,
    log: bool,
    two_frequencies: bool,
) -> Survey:
    sonar = _changed(survey.sonar, samples=samples, ping_hz=ping_hz, log=log)
    highest = sonar.frequencies_khz[0]
    frequencies = (highest, highest / 2) if two_frequencies else (highest,)
    sonar = replace(sonar, bits=16 if sixteen_bit else 8, frequencies_khz=frequencies)
    return replace(survey, sonar=sonar)


def with_boat(
    survey: Survey,
    altitude_m: float | None,
    layback_m: float | None,
    hide_layback: bool,
    gps_error_m: float | None,
) -> Survey:
    boat = _changed(survey.boat, altitude_m=altitude_m, layback_m=layback_m)
    if boat.altitude_m >= survey.sonar.range_m:
        raise UserError(
            f"From {boat.altitude_m:g} m up, a range of {survey.sonar.range_m:g} m does not reach "
            "the bottom. Give a lower --altitude or a longer --range."
        )
    navigation = survey.navigation
    if gps_error_m == 0:
        navigation = EXACT
    elif gps_error_m:  # the squares of the shares sum to one
        navigation = replace(navigation, drift_m=0.6 * gps_error_m, pass_offset_m=0.8 * gps_error_m)
    return replace(survey, boat=boat, navigation=replace(navigation, logs_layback=not hide_layback))


def moved(
    survey: Survey, latitude: float | None, longitude: float | None, start: str | None
) -> Survey:
    try:
        moment = datetime.fromisoformat(start.strip().upper()) if start else survey.start
    except ValueError as error:
        raise UserError(f"--start {start} is not a time such as 2026-06-01T09:00Z.") from error
    if not 1990 <= moment.year < 2038:
        raise UserError("--start must be from 1990 to 2037, which every format can hold.")
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return _changed(survey, latitude=latitude, longitude=longitude, start=moment)
