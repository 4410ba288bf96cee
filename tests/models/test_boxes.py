import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from swathmap.models.boxes import Boxes, iou, suppress

box = st.tuples(
    *[st.integers(0, 40)] * 2, *[st.integers(1, 20)] * 2, st.integers(1, 4), st.booleans()
)


def boxes_of(rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    table[:, 2:4] += table[:, :2]
    return Boxes(table[:, :4], table[:, 4] / 4, table[:, 5].astype(int))


def test_iou_of_half_overlapping_squares_is_a_third():
    squares = np.array([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6]], np.float32)
    np.testing.assert_allclose(iou(squares[:1], squares), [[1, 1 / 3, 0]])


def test_the_more_confident_box_wins_only_within_its_label():
    found = boxes_of([(0, 0, 10, 10, 2, 0), (1, 1, 10, 10, 4, 0), (0, 0, 10, 10, 1, 1)])
    kept = suppress(found, 0.2)
    assert kept.confidence.tolist() == [1, 0.25]
    assert kept.label.tolist() == [0, 1]


@given(st.lists(box, max_size=15), st.randoms())
def test_suppression_ignores_order_and_leaves_no_overlap(rows, random):
    kept = suppress(boxes_of(rows), 0.2)
    random.shuffle(rows)
    for ours, again in zip(kept, suppress(boxes_of(rows), 0.2), strict=True):
        np.testing.assert_array_equal(ours, again)
    alike = kept.label[:, None] == kept.label
    assert np.triu(iou(kept.xyxy, kept.xyxy) * alike, 1).max(initial=0) <= 0.2
    assert (iou(boxes_of(rows).xyxy, kept.xyxy).max(axis=1, initial=0) > 0.2).all()
