import jax
import numpy as np
import pytest

import crvae_jax
from crvae_jax.graph import pair_keys
from crvae_jax.inference import arrivals
from crvae_jax.models.likelihoods.softmax import density

RELATION = 0


def sample_keys(model, count, seed=0, reuse=1):
    batches = arrivals.sample_without_replacement(np.random.default_rng(seed), model, RELATION, reuse, count)
    return np.concatenate([*batches])


@pytest.fixture
def use_small_tiles(monkeypatch):
    def patch_tile_size():
        monkeypatch.setattr(density, "get_head_tile_size", lambda tables: 7)
        arrivals._schedule_heads.clear_cache()

    yield patch_tile_size
    arrivals._schedule_heads.clear_cache()


def test_pairs_are_distributed_like_the_distinct_pairs_of_independent_samples(run):
    model, count, seeds = run.model, 300, range(40)

    def sample_with_replacement(seed):
        keys = pair_keys.pack(*map(np.asarray, crvae_jax.generate(jax.random.key(seed), model, RELATION, 4096)))
        return keys[np.sort(np.unique(keys, return_index=True)[1])[:count]]

    def compute_statistics(samples):
        triples = pair_keys.to_triples(np.concatenate(samples), RELATION)
        log_probs = np.reshape(crvae_jax.compute_log_prob(model, triples), (len(seeds), count))
        head_counts = [len(set(heads)) for heads in triples[:, 0].reshape(len(seeds), count)[:, :50]]
        return np.stack([log_probs[:, :50].mean(axis=1), log_probs[:, -50:].mean(axis=1), head_counts])

    actual = compute_statistics([sample_keys(model, count, seed) for seed in seeds])
    expected = compute_statistics([sample_with_replacement(seed) for seed in seeds])

    standard_errors = np.sqrt((actual.var(axis=1) + expected.var(axis=1)) / len(seeds))
    np.testing.assert_array_less(abs(actual.mean(axis=1) - expected.mean(axis=1)), 4 * standard_errors)


def test_reuse_takes_the_pairs_from_fewer_heads(run):
    independent, shared = (set(pair_keys.unpack(sample_keys(run.model, 100, reuse=reuse))[0]) for reuse in (1, 32))
    assert len(shared) < len(independent) / 2


def test_unlimited_count_gives_every_pair_once_and_no_self_loop(run):
    keys = sample_keys(run.model, 10**9)

    assert np.array_equal(np.sort(keys), pair_keys.pack(*np.nonzero(~np.eye(run.model.size, dtype=bool))))


@pytest.mark.parametrize("reuse", [1, 16])
def test_order_depends_on_neither_the_count_nor_the_tile_size(run, use_small_tiles, reuse):
    expected = sample_keys(run.model, 2000, reuse=reuse)

    use_small_tiles()

    for count in (1, 30, 500):
        assert np.array_equal(sample_keys(run.model, count, reuse=reuse)[:count], expected[:count])
