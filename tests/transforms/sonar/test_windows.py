import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plates import BrightSpots, Line, batch, hold_fixes
from swathmap.schemas.pings import column, ping_batch
from swathmap.schemas.settings import Settings
from swathmap.transforms.sonar.observe import observe
from swathmap.transforms.sonar.windows import cut_windows, window_at

PINGS = hold_fixes(Line().steady(24, [(9, 6), (17, -8)], samples=300))
COUNT = len(PINGS["time_us"])


def evidence_of(batches):
    return [observe(window, BrightSpots(), Settings()) for window in cut_windows("boat", batches)]


EXPECTED = evidence_of([batch(PINGS)])


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(0, COUNT))
def test_evidence_is_the_same_in_any_order_batching_and_duplication(seed, batches, repeats):
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.append(np.arange(COUNT), rng.integers(0, COUNT, repeats)))
    assert evidence_of(batch(PINGS, part) for part in np.array_split(rows, batches)) == EXPECTED
    assert sum(len(evidence.detections) for evidence in EXPECTED) >= 2


@given(st.lists(st.integers(0, 200_000_000), min_size=1, max_size=60, unique=True))
def test_each_ping_is_owned_by_exactly_one_window(times):
    owned = []
    for window in cut_windows("boat", [ping_batch(time_us=np.array(times), number=0)]):
        held = np.concatenate([column(block, "time_us") for block in window.blocks]).tolist()
        own = [time for time in held if window.owned_us[0] <= time < window.owned_us[1]]
        assert {window_at(time) for time in own} == {window.index}
        owned += own
    assert owned == sorted(times)


def test_stretches_of_neighbouring_windows_meet():
    tracks = [stretch.track for evidence in EXPECTED for stretch in evidence.stretches]
    assert len(tracks) >= 3
    for before, after in zip(tracks, tracks[1:], strict=False):  # noqa: RUF007
        assert before.time_us[-1] == after.time_us[0]
        assert abs(before.latitude[-1] - after.latitude[0]) < 1e-7
        assert abs(before.longitude[-1] - after.longitude[0]) < 1e-7


WILD = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -1.0, 1e-9, 0.3, 7.0, 89.99, 999.0, 1e30])
SPOILABLE = [
    *(name for name, values in PINGS.items() if values.dtype.kind == "f"),
    *("layback_m", "start_m", "port_gain", "starboard_gain"),
]


@settings(max_examples=120)
@given(
    st.lists(st.tuples(st.sampled_from(SPOILABLE), WILD, st.slices(160)), min_size=1, max_size=3)
)
def test_wild_values_never_stop_a_window_and_every_ping_is_counted(faults):
    pings = {name: values[:160].copy() for name, values in PINGS.items()}
    for name, value, rows in faults:
        pings.setdefault(name, np.full(160, 1.0 if "gain" in name else 0.0))[rows] = value
    found = evidence_of([batch(pings)])
    assert sum(evidence.pings for evidence in found) == 160
    for evidence in found:
        assert sum(evidence.rejected.values()) <= evidence.pings
        assert "could not be tiled" not in evidence.rejected
        for stretch in evidence.stretches:
            assert np.isfinite([stretch.track.latitude, stretch.track.heading_deg]).all()
            assert all(
                np.isfinite([s.near_m, s.far_m, s.resolution_m]).all() for s in stretch.swaths
            )
