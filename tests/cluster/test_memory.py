"""What a batch stage holds while it runs."""

import random

import apache_beam as beam
from apache_beam.runners.worker.data_plane import SizeBasedBufferingClosableOutputStream as Output
from apache_beam.testing.util import assert_that, equal_to
from swathmap.pipeline.cluster.stages import Item, RunOnce, Stage, pack, unpacked


def test_a_stage_sends_its_output_as_it_goes_and_loses_none(monkeypatch):
    sent_bytes, flush = [], Output.flush
    monkeypatch.setattr(Output, "flush", lambda out: (sent_bytes.append(out.size()), flush(out)))

    def noise(key, _):
        return [Item("Next", "all", "", random.Random(key).randbytes(50_000))]

    with beam.Pipeline("FnApiRunner") as pipeline:
        keyed = pipeline | beam.Create([(str(key), pack([b"\x01"])) for key in range(100)])
        groups = (keyed | RunOnce(Stage("Noise", int, noise, ("Next",))))[
            "Next"
        ] | beam.GroupByKey()
        assert_that(groups | beam.Map(lambda group: len({*unpacked(group[1])})), equal_to([100]))

    assert sum(sent_bytes) > 4_500_000
    assert max(sent_bytes) < 500_000
