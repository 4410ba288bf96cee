import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from swathmap.models.simulator.shapes import ARTEFACTS, SHAPES, TARGETS, relief_of
from swathmap.models.simulator.tiles import composite, render_layer, render_tile


def pixel_for(kind):
    return 0.25 if kind == "wreck" else 0.04


@pytest.mark.parametrize("kind", [kind for kind in SHAPES if kind not in ARTEFACTS[3:]])
@given(seed=st.integers(0, 2**31))
def test_every_shape_is_a_solid_of_a_likely_size(kind, seed):
    relief = relief_of(kind, seed)
    top, bottom, reflectivity = relief.layers.transpose(2, 0, 1)
    assert np.all((bottom >= 0) & (bottom <= top) & (reflectivity > 0))
    sizes_m = {"body": (0.8, 2.7), "wreck": (6, 62), "ship": (6, 70), "aircraft": (4, 60)}
    low_m, high_m = sizes_m.get(kind, (0.08, 10))
    assert low_m < max(relief.length_m, relief.width_m) < high_m


@pytest.mark.parametrize("kind", TARGETS)
def test_boxes_hold_the_echo_and_the_shadow_falls_to_the_right(kind):
    rng = np.random.default_rng(0)
    levels = []
    for _ in range(15):
        tile = render_tile(rng, pixel_for(kind), (256, 300), [kind], clutter=0, centred=True)
        assert (tile.image.shape, tile.image.dtype, tile.labels) == ((256, 300), np.uint8, [kind])
        x0, y0, x1, y1 = tile.boxes[0].round().astype(int)
        rows = tile.power[(3 * y0 + y1) // 4 : (y0 + 3 * y1) // 4]
        before, within, behind = (
            rows[:, max(x0 - 5, 0) : x0 - 1],
            rows[:, x0:x1],
            rows[:, x1 : x1 + 15],
        )
        levels.append((before.mean(), np.percentile(within, 95), behind.mean(axis=0).min()))
    before, within, behind = np.median(levels, axis=0)
    assert within > 2 * before
    assert behind < 0.3 * before


def test_a_seed_fixes_a_tile_and_its_bed_is_near_eighty():
    first, again = (render_tile(np.random.default_rng(3), 0.05, targets=["body"]) for _ in range(2))
    assert np.array_equal(first.image, again.image)
    assert first.image.mean() == pytest.approx(80, abs=4)


def test_cut_objects_say_how_much_of_them_shows():
    rng = np.random.default_rng(1)
    tiles = [render_tile(rng, 0.04, (64, 64), ["body"], clutter=0) for _ in range(40)]
    boxes, visible = (
        np.concatenate([getattr(t, name) for t in tiles]) for name in ("boxes", "visible")
    )
    touching = (boxes[:, :2] == 0).any(axis=1) | (boxes[:, 2:] == 64).any(axis=1)
    assert boxes.min() >= 0
    assert boxes.max() <= 64
    assert np.all(visible[~touching] == 1)
    assert 0.3 < visible[touching].mean() < 0.85


@pytest.mark.parametrize("gamma", [1, 0.4])
@pytest.mark.parametrize("corner", [(30, 30), (-12, -12), (500, 500)])
def test_a_layer_changes_a_picture_only_where_it_lies(gamma, corner):
    rng = np.random.default_rng(2)
    picture = rng.integers(60, 100, (160, 200), np.uint8)
    layer, drawn = render_layer(rng, "block", 0.04), picture.copy()
    box = composite(rng, drawn, layer, *corner, gamma)
    assert box - layer.box == pytest.approx(corner * 2)
    changed = np.argwhere(drawn != picture)[:, ::-1]
    assert np.all((changed >= corner) & (changed < np.add(corner, layer.shade.shape[::-1])))
    assert (drawn.max() > 110) == (corner[0] < 200)
