from functools import partial

import apache_beam as beam
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from support.evidence import CARD, Thing, Voyage, lawn
from swathmap.pipeline.survey import mapstore
from swathmap.pipeline.survey.fuser import Fuser
from swathmap.pipeline.survey.store import Store, writing
from swathmap.schemas.settings import Settings
from swathmap.transforms.fusing import BinLooks, FuseCells


def test_the_transforms_keep_the_map_and_tell_of_its_changes(tmp_path):
    voyage = Voyage(lawn(1, 30), [Thing(15 + 8j)])
    expected = voyage.fused()
    keeper = partial(lambda folder: Fuser(Store(folder)), tmp_path)
    with writing(tmp_path, Settings(), CARD) as store:
        with beam.Pipeline(FnApiRunner()) as graph:
            evidence = graph | beam.Create(voyage.evidence(), reshuffle=False)
            updates = evidence | BinLooks(keeper) | FuseCells(keeper)
            ids = updates | beam.FlatMap(lambda u: [c.id for c in u.contacts]) | beam.Distinct()
            assert_that(ids, equal_to([expected.contacts[0].id]))
        assert mapstore.read_map(store) == expected
