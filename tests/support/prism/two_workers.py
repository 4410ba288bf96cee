"""A runner for the launcher's side that makes Prism use two worker processes.

Prism starts exactly one worker for each environment, however much work there is. So this deals the
elements of the heavy steps into two lanes, and gives the second an environment of its own.
"""

import itertools

import apache_beam as beam
from apache_beam.pipeline import PTransformOverride
from apache_beam.runners.portability.portable_runner import PortableRunner

SHARED_STEPS = ("IndexRecordings", "Observe")


class _Lane(beam.PTransform):
    def __init__(self, step):
        super().__init__()
        self.step = step

    def expand(self, work):
        return work | "Step" >> self.step


class _InTwoLanes(_Lane):
    def expand(self, work):
        turns = itertools.cycle(range(2))
        shares = work | beam.Partition(lambda *_: next(turns), 2)
        done = []
        for number, hints in enumerate([{}, {"cpu_count": "1"}]):
            shares[number].element_type = work.element_type
            lane = _Lane(self.step).with_resource_hints(**hints)
            done.append(shares[number] | f"Lane{number}" >> lane)
        return done | beam.Flatten()


class _Deal(PTransformOverride):
    def matches(self, applied):
        return applied.full_label in SHARED_STEPS and not isinstance(applied.transform, _Lane)

    def get_replacement_transform_for_applied_ptransform(self, applied):
        return _InTwoLanes(applied.transform)


class Runner(PortableRunner):
    def run_pipeline(self, pipeline, options):
        pipeline.replace_all([_Deal()])
        return super().run_pipeline(pipeline, options)
