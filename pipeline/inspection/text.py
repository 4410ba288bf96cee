"""A report as people read it."""

from collections.abc import Iterator

from .report import HITS, Channel, Navigation, Report, Span

_MOVING_MPS = 0.25
_BODY_WIDTH_M = 0.5
_LEAST_ALTITUDE, _MOST_ALTITUDE = 0.05, 0.4  # of the range; surveyors aim for 10 to 20%


def describe(report: Report) -> str:
    rows = [("Format", f"{report.format} ({report.device})"), ("Time", _time(report))]
    rows.append(("Pings", f"{report.pings:,}"))
    rows += [("Channel", _channel(channel)) for channel in report.channels]
    rows += _navigation(report.navigation)
    if report.smallest_object_m:
        spacing = f"pings {report.along_track_m:.2f} m apart, samples {report.across_track_m:.3f} m"
        rows.append(("Shows", f"objects from {report.smallest_object_m:.2f} m at best ({spacing})"))
    rows += [("Skipped", f"{count:,} {reason}") for reason, count in report.skipped.items()]
    rows += [("Note", note) for note in report.notes]
    rows += [("Warning", warning) for warning in _warnings(report)]
    if report.problem:
        rows.append(("Problem", report.problem))
    return "\n".join([report.path, *(f"  {title:<9} {text}" for title, text in rows)])


def _time(report: Report) -> str:
    minutes, seconds = divmod(round(report.duration_s), 60)
    length = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return f"{report.start[:19].replace('T', ' ')} UTC, lasting {length}"


def _span(span: Span, spec: str) -> str:
    return " to ".join(dict.fromkeys(format(end, spec) for end in (span.min, span.max)))


def _channel(channel: Channel) -> str:
    name = f"{channel.side} {channel.frequency_khz:g} kHz".removesuffix(" 0 kHz")
    rate = f" at {channel.ping_hz:g} a second" if channel.ping_hz else ""
    kind = "ground range" if channel.ground_range else "range"
    return (
        f"{name}: {channel.pings:,} pings{rate}, {kind} {_span(channel.range_m, '.1f')} m, "
        f"{_span(channel.samples, ',')} samples of {channel.bits} bits"
    )


def _navigation(navigation: Navigation) -> Iterator[tuple[str, str]]:
    if navigation.first is None:
        yield "Position", "none"
    else:
        facts = [f"on {_percent(navigation.position_share)} of pings"]
        if navigation.fix_interval_s:
            facts.append(f"new every {navigation.fix_interval_s:g} s")
        if navigation.scatter_m is not None:
            facts.append(f"scatter {navigation.scatter_m:.2f} m, {navigation.jumps} jumps")
        yield "Position", ", ".join(facts)
        speed = "" if navigation.speed_mps is None else f" at {navigation.speed_mps:.2f} m/s"
        yield (
            "Track",
            "{:,.0f} m{}, from {:.5f}, {:.5f}".format(navigation.track_m, speed, *navigation.first),
        )
    logged = f"on {_percent(navigation.heading_share)} of pings"
    yield "Heading", logged if navigation.heading_share else "none; the course will be used"
    if navigation.altitude_m:
        share = _percent(navigation.altitude_share)
        yield "Altitude", f"{_span(navigation.altitude_m, '.1f')} m, on {share} of pings"
    else:
        yield "Altitude", "none; the bottom will be found in the echoes"
    if navigation.layback_m:
        yield "Layback", f"{_span(navigation.layback_m, '.1f')} m"


def _percent(share: float) -> str:
    return f"{share * 1000 // 1 / 10:g}%"


def _warnings(report: Report) -> Iterator[str]:
    navigation = report.navigation
    if navigation.first is not None and (navigation.speed_mps or 0) < _MOVING_MPS:
        yield "The boat hardly moved, so little or no ground was searched."
    if (report.smallest_object_m or 0) > _BODY_WIDTH_M:
        yield (
            f"Fewer than {HITS} pings or samples fall across something as narrow as a body. "
            "Go slower or choose a shorter range."
        )
    if navigation.altitude_m and report.range_m:
        share = navigation.altitude_m.median / max(c.range_m.median for c in report.channels)
        if share >= 1:
            yield "The range is shorter than the depth, so the echoes do not reach the bed."
        elif not _LEAST_ALTITUDE <= share <= _MOST_ALTITUDE:
            yield f"The altitude is {share:.0%} of the range; 10 to 20% gives the best shadows."
