"""Timers and state, under a watermark that the test moves."""

import json

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from apache_beam.transforms.window import TimestampedValue
from swathmap.pipeline.cluster.coders import PingsCoder, WindowCoder
from swathmap.pipeline.cluster.incremental import Changes, RunOnChange
from swathmap.pipeline.cluster.stages import Item, Stage
from swathmap.pipeline.cluster.windowing import OUTAGE_S, CutWindows
from swathmap.schemas.pings import ping_batch
from swathmap.transforms.sonar.windows import cut_windows

START_S = 1_700_000_010  # where a group of windows begins
LATENESS_S = 300


def pings(first_s, stop_s):
    time_us = np.arange((START_S + first_s) * 10**6, (START_S + stop_s) * 10**6, 250_000)
    samples = np.ones((len(time_us), 64), np.uint8)
    return ping_batch(time_us=time_us, number=time_us // 250_000, port=samples)


@pytest.fixture
def play(tmp_path):
    """Runs a step on (arrival time, element) pairs. Returns (time, output) pairs in order."""
    path = tmp_path / "outputs.jsonl"
    path.touch()

    def record(value, now=beam.DoFn.TimestampParam):
        with path.open("a") as file:
            print(json.dumps([float(now), value]), file=file)

    def run(arrivals, coder, step):
        stream = test_stream.TestStream(coder=coder)
        for time_s, element in arrivals:
            # The watermark creeps, as a real one does, so that timers can set timers.
            stream.advance_watermark_to(time_s).add_elements([TimestampedValue(element, time_s)])
            for later_s in range(1, 5):
                stream.advance_watermark_to(time_s + later_s)
        options = PipelineOptions([], streaming=True)
        with beam.Pipeline("BundleBasedDirectRunner", options) as pipeline:
            for number, output in enumerate(
                step(pipeline | stream.advance_watermark_to_infinity())
            ):
                _ = output | f"Record{number}" >> beam.Map(record)
        return sorted(map(json.loads, path.read_text().splitlines()), key=lambda pair: pair[0])

    return run


def described(window):
    return [window.index, sum(map(len, window.blocks))]


def windows_of(batches):
    whole, late = batches | CutWindows("topic", LATENESS_S)
    return whole | beam.Map(described), late | beam.Map(lambda rejection: rejection.reason)


def in_batch(*batches):
    return dict(map(described, cut_windows("boat", batches)))


def test_a_silent_boats_last_window_closes_by_itself(play):
    found = play([(100, pings(0, 20))], PingsCoder(), windows_of)

    assert dict(window for _, window in found) == in_batch(pings(0, 20))
    assert [time_s for time_s, _ in found] == [101, 101, 101, 102]


def test_a_backlog_hours_late_completes_the_windows_around_it(play):
    arrivals = [(100, pings(50, 70)), (110, pings(0, 20)), (5 * 3600, pings(20, 50))]

    found = play(arrivals, PingsCoder(), windows_of)

    assert dict(window for _, window in found) == in_batch(pings(0, 70))


def test_pings_leave_state_and_a_late_repeat_is_reported(play):
    repeat = pings(31, 32)
    arrivals = [(100, pings(0, 90)), (100 + 2 * LATENESS_S, repeat), (3 * OUTAGE_S, repeat)]

    found = play(arrivals, PingsCoder(), windows_of)

    assert [value for time_s, value in found if 200 < time_s < OUTAGE_S] == ["late"]
    # By now even the seal has gone, so the repeat stands alone.
    assert dict(value for time_s, value in found if time_s > OUTAGE_S) == in_batch(repeat)


def summed(memory_s):
    stage = Stage(
        "Sum", int, lambda key, values: [Item("Next", key, "sum", sum(values))], ("Next",)
    )

    def values(pair):
        return [value and value[0] for value in pair[1].values.values()]

    def step(changes):
        typed = changes | beam.Map(lambda pair: pair).with_output_types(tuple[str, Changes])
        return [(typed | RunOnChange(stage, 0, memory_s))["Next"] | beam.Map(values)]

    return step


def change(version_s, **values):
    """Msgpack gives a small number as its own byte."""
    encoded = {name: value and bytes([value]) for name, value in values.items()}
    return "key", Changes("source", version_s, encoded)


CHANGES = beam.coders.registry.get_coder(beam.typehints.KV[str, Changes])


def test_only_real_changes_go_on_and_a_stale_one_is_ignored(play):
    arrivals = [
        (10, change(10, a=1, b=2)),
        (20, change(20, b=None)),
        (30, change(15, b=7)),
        (40, change(40, a=1)),
        (50, change(50, a=None)),
    ]

    assert play(arrivals, CHANGES, summed(None)) == [[11, [3]], [21, [1]], [51, [None]]]


def test_a_key_that_hears_nothing_withdraws_its_results_and_forgets(play):
    arrivals = [(10, change(10, a=1)), (60, change(60, b=2)), (1000, change(1000, c=4))]

    found = play(arrivals, CHANGES, summed(100))

    assert found[:4] == [[11, [1]], [61, [3]], [161, [None]], [1001, [4]]]


def test_a_slice_of_pings_is_sent_without_its_parent():
    whole = pings(0, 600)
    window = next(cut_windows("boat", [whole]))

    assert len(PingsCoder().encode(whole.slice(8, 4))) < whole.nbytes / 50
    again = WindowCoder().decode(WindowCoder().encode(window))
    assert (again.vessel, described(again)) == (window.vessel, described(window))
    assert again.blocks[0].select(["time_us", "port"]) == window.blocks[0].select(
        ["time_us", "port"]
    )
