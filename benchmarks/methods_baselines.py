"""The two classifiers that features and an SVM are compared with in the first paper.

Each takes all the chips and gives a function from training rows and their labels to a prediction
for every chip.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.svm import SVC
from swathmap.models.images import resize

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_WORDS = 200
_SPARSE_PX = 32
_SPARSITY = 0.02


def sift_words(chips: Sequence[np.ndarray]) -> Predictor:
    """Dense upright SIFT, a vocabulary from the training chips, and an SVM on word counts."""
    steps = range(24, 105, 8)
    points = [cv2.KeyPoint(x, y, size, 0) for x in steps for y in steps for size in (4, 8)]
    sift = cv2.SIFT_create()
    found = np.array([sift.compute(resize(chip, 128, 128), points)[1] for chip in chips])

    def predict(rows: np.ndarray, label: np.ndarray) -> np.ndarray:
        means = MiniBatchKMeans(_WORDS, n_init=1, max_iter=3, random_state=0)
        vocabulary = means.fit(found[rows].reshape(-1, 128)).cluster_centers_
        words = pairwise_distances_argmin(found.reshape(-1, 128), vocabulary)
        counts = [np.bincount(own, minlength=_WORDS) for own in words.reshape(len(chips), -1)]
        shares = np.array(counts) / len(points)
        kernel = chi2_kernel(shares, shares[rows])
        return SVC(C=10, kernel="precomputed").fit(kernel[rows], label).predict(kernel)

    return predict


def sparse_reconstruction(chips: Sequence[np.ndarray]) -> Predictor:
    """A chip is a sparse sum of training chips; the class that rebuilds it best wins."""
    small = np.array([resize(chip, _SPARSE_PX, _SPARSE_PX) for chip in chips], np.float32)
    small -= small.mean(axis=(1, 2), keepdims=True)
    small /= np.linalg.norm(small, axis=(1, 2), keepdims=True)
    signals = small.reshape(len(chips), -1)

    def predict(rows: np.ndarray, label: np.ndarray) -> np.ndarray:
        atoms = np.concatenate([small[rows], small[rows, ::-1]]).reshape(2 * len(rows), -1)
        gram, fits = atoms @ atoms.T, signals @ atoms.T
        step, code = 1 / np.linalg.eigvalsh(gram)[-1], np.zeros_like(fits)
        for _ in range(300):  # iterative shrinkage, for a non-negative lasso
            code = np.maximum(code + step * (fits - code @ gram - _SPARSITY), 0)
        owners = (np.tile(label, 2) == own for own in np.unique(label))
        errors = [np.linalg.norm(signals - code[:, own] @ atoms[own], axis=1) for own in owners]
        return label.min() + np.argmin(errors, axis=0)

    return predict
