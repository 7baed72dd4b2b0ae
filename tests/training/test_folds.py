import numpy as np
import pytest

from crvae_jax.data.arguments import as_facts
from crvae_jax.training import ranker
from tests import samples


@pytest.fixture(scope="module")
def dataset():
    """One relation has 1,000 triples, and the other 50."""
    sizes = {"large": 1000, "small": 50}
    rows = [(f"h{i}", name, f"{name}{i}") for name, size in sizes.items() for i in range(size)]
    return samples.build_dataset(as_facts(rows))


@pytest.mark.parametrize(
    ("positive_count", "expected"),
    [
        (2000, [[200, 10]] * 5),
        (200, [[200, 10]] + [[0, 10]] * 4),  # The small relation has less than half of 200 in each fold.
        (40, [[200, 10], [0, 10]]),  # It has half of 40 after two.
        (20, [[200, 10]]),
    ],
)
def test_a_small_relation_gets_further_folds(dataset, positive_count, expected):
    fold_indices = np.arange(len(dataset.canonical_triples)) % 5

    folds = ranker._make_random_folds(dataset, fold_indices, positive_count)

    assert [fold.masked.count_by_relation(2).tolist() for fold in folds] == expected
    assert [len(fold.visible) for fold in folds] == [840] * len(expected)
    assert not any(len(fold.visible & fold.masked) for fold in folds)


def test_the_size_of_the_graphs_limits_further_folds(dataset, monkeypatch):
    monkeypatch.setattr(ranker, "_TRIPLES_PER_POSITIVE", 16)
    fold_indices = np.arange(len(dataset.canonical_triples)) % 5

    assert len(ranker._make_random_folds(dataset, fold_indices, positive_count=200)) == 3
