import numpy as np
import pytest
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import pairwise

from plantwatch_agent.model.kernels import Kernel
from plantwatch_agent.model.monitor import monitor_outputs, project, standardise
from plantwatch_trainer.monitor.kpca import decompose
from plantwatch_trainer.nystrom import choose_landmarks, inverse_root
from tests.monitor.plants import fit, linear, sheet

KERNELS = [
    (Kernel("rbf", 4.0), {"metric": "rbf", "gamma": 0.25}),
    (Kernel("polynomial", 4.0, 3), {"metric": "poly", "gamma": 0.25, "degree": 3, "coef0": 1}),
    (Kernel("linear"), {"metric": "linear"}),
]


def assert_equal_but_for_signs(ours, theirs, tolerance):
    signs = np.sign((ours * theirs).sum(axis=0))
    np.testing.assert_allclose(ours * signs, theirs, atol=tolerance)


@pytest.mark.parametrize(("kernel", "oracle"), KERNELS)
def test_kernels_match_scikit_learn(rng, kernel, oracle):
    x, y = rng.normal(size=(2, 20, 5))
    np.testing.assert_allclose(kernel(x, y), pairwise.pairwise_kernels(x, y, **oracle))
    np.testing.assert_allclose(
        kernel.diagonal(x), pairwise.pairwise_kernels(x, **oracle).diagonal()
    )


def test_landmarks_cover_a_rare_region_and_approximate_the_kernel(rng):
    rows = np.vstack([rng.normal(size=(995, 2)), 20 + 0.1 * rng.normal(size=(5, 2))])
    kernel = Kernel("rbf", 4.0)
    landmarks = rows[choose_landmarks(kernel, rows, 60, rng)]
    features = kernel(rows, landmarks) @ inverse_root(kernel(landmarks, landmarks))
    assert np.abs(features @ features.T - kernel(rows, rows)).max() < 0.01


def test_landmarks_stop_at_the_kernels_rank(rng):
    assert len(choose_landmarks(Kernel("linear"), rng.normal(size=(200, 4)), 50, rng)) == 4


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_all_rows_as_landmarks_give_exact_kernel_pca(rng, kernel):
    train, test = np.split(sheet(rng, 200), [150])
    monitor = fit(train, kernel=kernel, landmarks=150, components=5, width=1.0).monitor
    kpca = monitor.kpca
    inputs, new = (standardise(monitor, rows) @ kpca.metric for rows in (train, test))
    options = {"kernel": {"polynomial": "poly"}.get(kernel, kernel), "degree": 2}
    exact = KernelPCA(5, gamma=1 / kpca.kernel.width, **options).fit(inputs)
    scores = exact.transform(new)
    assert_equal_but_for_signs(project(monitor, test), scores, 1e-4)

    across = kpca.kernel(new, inputs).mean(axis=1)
    lengths = kpca.kernel.diagonal(new) - 2 * across + kpca.kernel(inputs, inputs).mean()
    t2, spe = kpca.statistics(standardise(monitor, test)).T
    np.testing.assert_allclose(t2, scores**2 @ (149 / exact.eigenvalues_), rtol=1e-3)
    np.testing.assert_allclose(spe, lengths - (scores**2).sum(axis=1), rtol=1e-3)


def test_a_linear_kernel_gives_plain_pca(rng):
    train, test = np.split(linear(rng, 600, memory=0), [500])
    monitor = fit(train, kernel="linear", components=3).monitor
    mean, scale = train.mean(axis=0), train.std(axis=0)
    pca, standard = PCA(3).fit((train - mean) / scale), (test - mean) / scale
    scores, outputs = pca.transform(standard), monitor_outputs(monitor, test)
    assert_equal_but_for_signs(project(monitor, test), scores, 1e-3)
    np.testing.assert_allclose(outputs["t2"], scores**2 @ (1 / pca.explained_variance_), rtol=1e-3)
    residuals = standard - pca.inverse_transform(scores)
    np.testing.assert_allclose(outputs["spe"], (residuals**2).sum(axis=1), rtol=1e-3)


def test_components_can_be_set_by_explained_variance(rng):
    values = linear(rng, 1000, hidden=5, memory=0)
    expected = PCA(0.97).fit(values / values.std(axis=0)).n_components_
    assert fit(values, kernel="linear", explained_variance=0.97).summary.components == expected


def test_chunks_add_up_to_the_whole(rng):
    rows, kernel = rng.normal(size=(9000, 12)) * np.arange(1, 13) / 6, Kernel("rbf", 30.0)
    whole, pieces = (
        decompose(kernel, np.eye(12), rows[:40], chunks).keep(4).statistics(rows[:100])
        for chunks in ([rows], np.array_split(rows, 17))
    )
    np.testing.assert_allclose(whole, pieces, rtol=1e-3)


@pytest.mark.parametrize("width", [20.0, 1e-3])  # the second makes every variance equal
def test_finding_only_the_leading_components_changes_no_variance_or_spe(rng, width):
    kernel, rows = Kernel("rbf", width), rng.normal(size=(200, 5))
    few, every = (decompose(kernel, np.eye(5), rows, [rows], most) for most in (4, None))
    np.testing.assert_allclose(few.variances[:4], every.variances[:4], rtol=1e-6)
    spe = [spectrum.keep(4).statistics(rows)[:, 1].mean() for spectrum in (few, every)]
    assert spe[0] == pytest.approx(spe[1])
