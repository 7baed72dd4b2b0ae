"""Samples follow the model's exact distribution, conditioned on the masks."""

import functools
import math

import jax
import numpy as np
import pytest
from scipy.special import softmax

from crvae_jax import Model, decode, encode, generate, is_new
from crvae_jax.models import latents
from crvae_jax.models.likelihoods.softmax import samplers
from crvae_jax.models.proposals import SamplingOptions
from crvae_jax.ops.softmax import sample_rows
from tests import samples
from tests.models.shapes import SAMPLE_COUNT, make_batch, pad_batch

KEY = jax.random.key(0)
MASKED_COUNTS = {"softmax": 100_000, "squared_error": 300}


def generate_masked(model, relation, heads, tails):
    count = MASKED_COUNTS[model.architecture.likelihood]
    return np.array(generate(KEY, model, relation, count, heads=heads, tails=tails))


def count_pairs(pairs, size):
    counts = np.zeros((size, size))
    np.add.at(counts, tuple(map(np.asarray, pairs)), 1)
    return counts


def stack_triples(pairs, relation):
    return np.stack([pairs.heads, np.full(len(pairs.heads), relation), pairs.tails], axis=1)


def test_sample_rows_follows_the_softmax():
    rng = np.random.default_rng(0)
    query, table, allowed = rng.normal(size=(1, 4)) / 2, rng.normal(size=(300, 4)), rng.random(300) < 0.7
    uniforms = rng.random((1, 100_000, 2))
    uniforms[0, :2] = [[0, 0], [1, 1]]
    indices = np.asarray(jax.jit(sample_rows)(uniforms, query, table, np.where(allowed, 0, -np.inf)))
    counts = np.bincount(indices[0], minlength=300)
    assert not counts[~allowed].any()
    assert samples.compute_chi_squared_p_value(counts[allowed], softmax((table @ query[0])[allowed])) > 1e-3


@pytest.mark.parametrize("masks", ["none", "wide", "one tail"])
def test_samples_follow_the_exact_conditional(run, masks):
    all_entities, indices = np.ones(run.model.size, bool), np.arange(run.model.size)
    heads, tails = {
        "none": (all_entities, all_entities),
        "wide": (indices % 3 > 0, indices % 4 > 0),
        "one tail": (all_entities, indices == run.dataset.triples.array[0, 2]),
    }[masks]
    counts = count_pairs(generate_masked(run.model, 0, heads, tails), len(indices))
    joint = samples.compute_joint_probabilities(run.model, 0) * np.outer(heads, tails) * (1 - np.eye(len(indices)))
    assert not counts[joint == 0].any()
    assert samples.compute_chi_squared_p_value(counts, joint) > 1e-3


def test_reuse_preserves_the_marginal_distribution(run):
    counts = count_pairs(np.array(generate(KEY, run.model, 0, 400_000, reuse=16))[:, ::16], run.model.size)
    assert (
        samples.compute_chi_squared_p_value(
            counts, samples.compute_joint_probabilities(run.model, 0) * (1 - np.eye(run.model.size))
        )
        > 1e-3
    )


def test_squared_error_masked_samples_equal_filtered_unconstrained_samples(paper_run):
    is_even = np.arange(paper_run.model.size) % 2 == 0
    unconstrained, masked = (
        generate(KEY, paper_run.model, 0, SAMPLE_COUNT),
        generate_masked(paper_run.model, 0, np.ones_like(is_even), is_even),
    )
    np.testing.assert_array_equal(masked, np.array(unconstrained)[:, is_even[unconstrained.tails]][:, :300])


def test_samples_have_no_self_loops_and_are_independent_of_count(model):
    all_entities = np.ones(model.size, bool)
    heads, tails = pairs = np.array(generate(KEY, model, 1, SAMPLE_COUNT))
    np.testing.assert_array_equal(pairs[:, :300], generate_masked(model, 1, all_entities, all_entities)[:, :300])
    assert (heads != tails).all()


def test_infeasible_masks_give_minus_one(model):
    only_first, empty = np.arange(model.size) == 0, np.zeros(model.size, bool)
    for heads, tails in ((empty, only_first), (only_first, empty), (only_first, only_first)):
        assert (generate_masked(model, 0, heads, tails) == -1).all()
    with pytest.raises(ValueError, match="booleans"):
        generate(KEY, model, 0, 8, tails=only_first[1:])


def test_latent_units_are_active_and_reconstruct_heldout_triples(run, planted):
    heldout = make_batch(samples.encode_pairs(run.dataset, planted.heldout))
    decoded = jax.device_get(decode(run.model, encode(run.model, heldout).mean, heldout[:, 1]))
    assert run.history[-1].active_units >= run.config.model.latent / 2
    assert np.mean(decoded.heads == heldout[:, 0]) > 0.25  # A uniform guess gives 0.01.
    assert np.mean(decoded.tails == heldout[:, 2]) > 0.25


def test_temperature_controls_concentration_near_examples(model, run):
    triples = run.dataset.triples.array
    in_family = np.array([name.endswith(run.names[triples[0, 0]].split()[-1]) for name in run.names])
    examples = pad_batch(triples[(triples[:, 1] == 0) & in_family[triples[:, 0]]][::5], -1)
    unconstrained = in_family[generate(KEY, model, 0, SAMPLE_COUNT).heads].mean()
    low_temperature, high_temperature = (
        in_family[generate(KEY, model, 0, SAMPLE_COUNT, like=examples, roam=roam).heads].mean() for roam in (0.3, 1.0)
    )
    assert low_temperature > 4 * unconstrained
    assert high_temperature < 2 * unconstrained


@pytest.mark.parametrize(("tail_stride", "max_distance"), [(1, 0.1), (1000, 0.05)], ids=["resampled", "narrow mask"])
def test_resampled_heads_approach_the_exact_distribution(run, monkeypatch, tail_stride, max_distance):
    """The examples have many heads and one tail, so a head's probability depends on its expected tail weight."""
    model, examples = run.model, make_batch(run.dataset.triples.array[run.dataset.triples.array[:, 1] == 0])
    examples[:, 2] = examples[0, 2]
    options = {"like": examples, "tails": (np.arange(model.size) - examples[-1, 0]) % tail_stride == 0}
    exact = generate(KEY, model, 0, 20_000, **options).heads
    monkeypatch.setattr(samplers, "_MIN_CANDIDATE_HEADS", 40)
    monkeypatch.setattr(samplers, "_MAX_ENTITIES_PER_CANDIDATE", 0)
    resampled = jax.vmap(lambda key: generate(key, model, 0, 40, **options).heads)(jax.random.split(KEY, 500))
    exact_counts, resampled_counts = (np.bincount(np.ravel(x), minlength=model.size) for x in (exact, resampled))
    total_variation = np.abs(exact_counts - resampled_counts).sum() / (2 * len(exact))
    assert total_variation < max_distance


def test_is_new_equals_a_set_lookup(run):
    triples = np.concatenate(
        [stack_triples(generate(KEY, run.model, relation, SAMPLE_COUNT), relation)[:500] for relation in range(3)]
    )
    excluded = {
        tuple(row) for row in np.concatenate([run.dataset.triples.array, run.dataset.triples.array[:, ::-1]]).tolist()
    }
    tuples = list(map(tuple, triples.tolist()))
    expected = [row not in excluded for row in tuples]
    assert is_new(run.model, triples).tolist() == expected
    expected_distinct = [
        new and tuples.index(row) == index for index, (row, new) in enumerate(zip(tuples, expected, strict=True))
    ]
    assert is_new(run.model, triples, distinct=True).tolist() == expected_distinct


def test_density_sampling_encodes_each_triple_once_unless_sampling_fewer(paper_run, monkeypatch):
    model, encoded_counts = paper_run.model, []
    compute_posterior = Model.compute_posterior

    def count_and_compute_posterior(self, triples):
        jax.debug.callback(lambda: encoded_counts.append(len(triples)))
        return compute_posterior(self, triples)

    monkeypatch.setattr(Model, "compute_posterior", count_and_compute_posterior)
    monkeypatch.setattr(latents, "get_tile_size", lambda: 32)
    monkeypatch.setattr(latents, "_MIN_CACHED_SAMPLE_COUNT", 100)

    @functools.partial(jax.jit, static_argnums=1)
    def sample_latents(relation, count):
        options = SamplingOptions(relation, None, False, "density", None, 1.0, count, 1, KEY)
        return latents.build_latent_sampler(model, options)(jax.random.split(KEY, 1000))

    def sample_and_count(relation, count):
        encoded_counts.clear()
        z = np.asarray(sample_latents(relation, count))
        jax.effects_barrier()
        return z, sum(encoded_counts)

    sizes = np.bincount(np.asarray(model.pairs)[:, 1])
    assert sizes.min() < 200 < sizes.max()
    for relation, size in enumerate(sizes):
        expected, encoded_count = sample_and_count(relation, 8)
        assert encoded_count == 1000
        for count in (200, 5000):
            z, encoded_count = sample_and_count(relation, count)
            assert encoded_count == (32 * math.ceil(size / 32) if size <= count else 1000)
            np.testing.assert_allclose(z, expected, atol=1e-5)
