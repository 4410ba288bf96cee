import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score
from swathmap.models.evaluation.scores import Outcomes, Score, box_outcomes, class_scores

TRUTH = np.array([[10, 10, 30, 30], [100, 100, 120, 120], [200, 0, 220, 20]])


def test_a_second_box_on_an_object_is_a_false_alarm():
    found = np.array([[12, 12, 28, 28], [10, 10, 30, 30], [20, 20, 216, 216], [50, 0, 60, 9]])
    outcomes = box_outcomes(found, np.array([0.9, 0.6, 0.7, 0.2]), TRUTH)
    assert outcomes.hit.tolist() == [True, False, True, False]
    score = outcomes.at(0.5)
    assert score == Score(hits=2, false_alarms=1, misses=1)
    assert (score.precision, score.recall, score.f1) == pytest.approx((2 / 3,) * 3)


def test_an_overlap_rule_refuses_a_loose_box():
    found, confidence = np.array([[20, 20, 216, 216]]), np.ones(1)
    assert box_outcomes(found, confidence, TRUTH, min_iou=0.5).at(0) == Score(0, 1, 3)


def test_nothing_found_and_nothing_there():
    none = np.zeros((0, 4))
    assert box_outcomes(none, np.zeros(0), TRUTH).at(0.5).f1 == 0
    assert box_outcomes(none, np.zeros(0), TRUTH).average_precision() == 0
    assert box_outcomes(TRUTH, np.ones(3), none).at(0.5) == Score(0, 3, 0)


@given(st.integers(0, 10_000))
def test_curves_agree_with_scikit_learn_and_with_each_threshold(seed):
    rng = np.random.default_rng(seed)
    confidence, hit = rng.random(30).round(1), np.append(rng.random(29) < 0.4, True)
    outcomes = Outcomes(confidence, hit, int(hit.sum()))
    assert outcomes.average_precision() == pytest.approx(average_precision_score(hit, confidence))
    assert all(outcomes.at(level) == score for level, score in outcomes.curve())


def test_class_scores():
    scores = class_scores(np.array([0, 0, 1, 1, 1]), np.array([0, 1, 1, 1, 2]), 3)
    assert scores == [Score(1, 0, 1), Score(2, 1, 1), Score(0, 1, 0)]
