"""Ways to score two faces' vectors, fitted on training photos. A higher score means more alike."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn.decomposition import KernelPCA
from sklearn.preprocessing import normalize

DIMENSIONS = (50, 100, 200, 400, 800)
WHITENING = (0, 0.5, 1)  # the power of its spread that each principal component is divided by
SHRINKAGE = (0.3, 0.1, 0.03)
MOST_PHOTOS = 20  # a person with more still counts as this many, or a few politicians would shape the metric
ROWS = ("cosine", "metric")


class Scorer(NamedTuple):
    setting: str
    left: np.ndarray
    right: np.ndarray

    def of_pairs(self, pairs):
        return np.sum(self.left[pairs[..., 0]] * self.right[pairs[..., 1]], axis=-1)

    def nearest(self, probes, gallery):
        return gallery[np.argmax(self.left[probes] @ self.right[gallery].T, axis=1)]


def principal_components(vectors, training):
    """Exact PCA by way of the inner products, as there are far fewer photos than dimensions."""
    products = np.zeros((len(vectors), len(training)), np.float32)
    for start in range(0, vectors.shape[1], 2048):
        block = vectors[:, start : start + 2048].astype(np.float32)
        block -= block[training].mean(axis=0)
        products += block @ block[training].T
    pca = KernelPCA(min(max(DIMENSIONS), len(training) - 1), kernel="precomputed", eigen_solver="dense")
    pca.fit(products[training])
    above_rounding = pca.eigenvalues_ > 1e-6 * pca.eigenvalues_[0]
    return pca.transform(products)[:, above_rounding].astype(float)


def cosine(setting, vectors):
    vectors = normalize(vectors)
    return Scorer(setting, vectors, vectors)


def joint_bayesian(setting, vectors, training, people, shrinkage):
    """The log-likelihood ratio of one person to two, up to a constant, if a face is identity plus variation.

    Both are Gaussian, with covariances estimated by moments. On the axes where variation has unit variance and
    identity's is diagonal, the ratio is a sum over axes.
    """
    _, person, photos = np.unique(people, return_inverse=True, return_counts=True)
    known, counts = vectors[training], photos[person]
    weights = np.minimum(1, MOST_PHOTOS / counts)
    sums = np.zeros((len(photos), known.shape[1]))
    np.add.at(sums, person, known)
    residuals = known - sums[person] / counts[:, None]
    variation = (weights * residuals.T) @ residuals / np.sum(weights * (1 - 1 / counts))
    variation = (1 - shrinkage) * variation + shrinkage * np.diag(variation).mean() * np.eye(len(variation))
    total, axes = eigh(np.atleast_2d(np.cov(known.T, aweights=weights)), variation)
    identity = np.maximum(total - 1, 0)
    faces = (vectors - np.average(known, axis=0, weights=weights)) @ axes
    shared = identity / (2 * identity + 1)
    own = faces**2 @ (-shared * identity / (identity + 1) / 2)
    ones = np.ones_like(own)
    return Scorer(setting, np.column_stack([faces * shared, own, ones]), np.column_stack([faces, ones, own]))


def candidates(vectors, training, people, is_embedding):
    """For each of `ROWS`, the scorers to choose from. `people` are those of the training photos alone."""
    components = principal_components(vectors, training)
    sizes = sorted({min(size, components.shape[1]) for size in DIMENSIONS})
    spread = components[training].std(axis=0)
    cosines = (
        cosine(f"PCA {size}, whitening {power}", components[:, :size] / spread[:size] ** power)
        for size in sizes
        for power in WHITENING
    )
    metrics = (
        joint_bayesian(f"PCA {size}, shrinkage {amount}", normalize(components[:, :size]), training, people, amount)
        for size in sizes
        for amount in SHRINKAGE
    )
    return {"cosine": [cosine("as embedded", vectors)] if is_embedding else cosines, "metric": metrics}
