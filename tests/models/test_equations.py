"""Compares the network with a float64 NumPy reference, derived from the paper's equations and docs/method.md."""

import functools

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

import crvae_jax
from crvae_jax.models import layers, objective
from crvae_jax.models.likelihoods.softmax.losses import sample_negatives
from tests import samples
from tests.models.shapes import make_batch

KEY = jax.random.key(5)


def as_float64(tree):
    return jax.tree.map(lambda x: np.asarray(x, np.float64), tree)


def apply_dense(layer, *inputs):
    return np.hstack(inputs) @ layer["kernel"] + layer["bias"]


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def apply_mlp(module, x):
    for name in sorted(name for name in module if name.startswith("Dense")):
        x = elu(apply_dense(module[name], x))
    return x


def normalize(x):
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-30)


def run_autoencoder(params, translated, triples, one_hot):
    """Eq. 2 and 15, the reparameterization, and Eq. 3."""
    joint = apply_mlp(params["map"], np.hstack([translated[triples[:, 0]], translated[triples[:, 2]]]))
    mean = apply_dense(params["map"]["mean"], joint, one_hot)
    log_variance = 10 * np.tanh(apply_dense(params["map"]["log_variance"], joint, one_hot) / 10)
    kl = (np.exp(log_variance) + mean**2 - 1 - log_variance).sum(axis=1) / 2
    z = mean + np.exp(log_variance / 2) * np.asarray(jax.random.normal(KEY, mean.shape))
    return mean, log_variance, kl, z, np.hsplit(apply_mlp(params["inverse_map"], np.hstack([z, one_hot])), 2)


def test_squared_error_model(paper_run):
    model, triples = paper_run.model, make_batch(paper_run.dataset.triples.array)
    params, vectors = as_float64(model.params), as_float64(paper_run.vectors)
    center, scale = vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).mean())
    standardized = (vectors - center) / scale
    translated = apply_mlp(params["translate"], standardized)
    mean, log_variance, kl, z, decoded = run_autoencoder(params, translated, triples, np.eye(3)[triples[:, 1]])
    heads, tails = (apply_dense(params["inverse_translate"]["Dense_0"], side) for side in decoded)
    error = ((heads - standardized[triples[:, 0]]) ** 2 + (tails - standardized[triples[:, 2]]) ** 2).sum(axis=1)

    np.testing.assert_allclose(crvae_jax.translate(model), translated, atol=1e-4)
    np.testing.assert_allclose(crvae_jax.encode(model, triples), [mean, log_variance], atol=1e-4)
    expected = -(paper_run.config.model.error_weight * error * 200 / standardized.shape[1] + 0.3 * kl)
    np.testing.assert_allclose(crvae_jax.elbo(KEY, model, triples, 0.3), expected, rtol=1e-4)
    result = crvae_jax.decode(model, z.astype(np.float32), triples[:, 1])
    np.testing.assert_allclose(result.tail_queries, tails * scale + center, atol=1e-4)
    np.testing.assert_array_equal(result.heads, ((heads[:, None] - standardized) ** 2).sum(axis=2).argmin(axis=1))


def test_graph_features(run):
    size, triples = len(run.names), run.dataset.oriented_triples.array
    adjacency, degrees = np.zeros((size, size)), np.zeros((size, 6))
    for head, relation, tail in triples:
        adjacency[head, tail] += 1
        degrees[[head, tail], [relation, 3 + relation]] += 1
    names = normalize(as_float64(run.vectors) - run.vectors.mean(axis=0))
    channels = [
        names,
        normalize(adjacency @ names),
        normalize(adjacency.T @ names),
        normalize(adjacency.T @ normalize(adjacency @ names)),
    ]
    np.testing.assert_allclose(run.model.entities.channels, np.stack(channels, axis=1), atol=1e-5)
    np.testing.assert_allclose(run.model.entities.scalar_features[:, :6], np.log1p(degrees), atol=1e-5)


def test_softmax_model(run):
    model, triples = run.model, samples.encode_pairs(run.dataset, samples.build_planted_graph().heldout)
    triples = make_batch(triples[triples[:, 1] < 2])
    params = as_float64(model.params)
    channels, scalar_features = as_float64((model.entities.channels, model.entities.scalar_features))
    one_hot, rows = np.eye(3)[triples[:, 1]], np.arange(len(triples))

    def apply_readout(module, hidden, channels):
        gates = np.array([1, 0.3, 0.3, 0.3]) + apply_dense(module["mix"], hidden) / 2
        return apply_dense(module["learned"], hidden), np.einsum("nv,nvd->nd", gates, channels)

    translated = apply_mlp(
        params["translate"], np.hstack([4 * channels[:, 0], 4 * channels[:, 1], 3 * scalar_features])
    )
    head_logits = apply_dense(params["head_prior"], one_hot) @ translated.T
    x = apply_dense(params["link"], translated[triples[:, 0]], 6 * one_hot)
    hidden = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    projection, gated_sum = apply_readout(params["query"], hidden, channels[triples[:, 0]])
    queries = np.hstack([projection / 3, 6 * gated_sum + apply_dense(params["inverse_translate"]["Dense_0"], hidden)])
    tail_logits = queries @ np.hstack(apply_readout(params["key"], translated, channels)).T

    def compute_log_prob(head_logits, tail_logits):
        return (
            log_softmax(head_logits, axis=1)[rows, triples[:, 0]]
            + log_softmax(tail_logits, axis=1)[rows, triples[:, 2]]
        )

    joint = np.stack([samples.compute_joint_probabilities(model, relation) for relation in range(2)])
    np.testing.assert_allclose(
        np.log(joint[triples[:, 1], triples[:, 0], triples[:, 2]]),
        compute_log_prob(head_logits, tail_logits),
        atol=1e-3,
    )

    _, _, kl, z, decoded = run_autoencoder(params, translated, triples, one_hot)
    latent_logits = [
        4 * apply_dense(params["steer"], side) @ normalize(apply_dense(params["code"], translated)).T
        for side in decoded
    ]
    expected = compute_log_prob(head_logits + latent_logits[0], tail_logits + latent_logits[1]) - kl
    np.testing.assert_allclose(crvae_jax.elbo(KEY, model, triples), expected, atol=2e-3)
    np.testing.assert_array_equal(
        crvae_jax.decode(model, z.astype(np.float32), triples[:, 1]).heads,
        (head_logits + latent_logits[0]).argmax(axis=1),
    )


def test_stratified_sample_gives_an_unbiased_sum():
    rng = np.random.default_rng(0)
    weights, values = jax.numpy.asarray(rng.random(50), "float32"), rng.random(50)
    negatives = jax.jit(jax.vmap(lambda key: sample_negatives(key, weights, 10)))(jax.random.split(KEY, 5000))
    assert (values[negatives.indices] / np.exp(negatives.log_expected_counts)).sum(axis=1).mean() == pytest.approx(
        values.sum(), 0.01
    )


def test_sampled_softmax_estimates_the_exact_softmax(run):
    """Each softmax's exp(loss) is estimated without bias, so by Jensen's inequality the loss is biased downward."""
    model, triples = run.model, jax.numpy.asarray(make_batch(run.model.pairs))

    @functools.partial(jax.jit, static_argnums=1)
    def compute_losses(model, negative_count):
        def compute_batch_losses(key):
            negatives = model.likelihood.sample_negatives(key, model, negative_count)
            terms = objective.compute_loss_terms(KEY, model, triples, negatives)
            return terms.marginal, terms.reconstruction

        return jax.lax.map(compute_batch_losses, jax.random.split(KEY, 200))

    expected = np.asarray(compute_losses(model, model.size))[:, 0]
    sampled = np.asarray(compute_losses(model, model.size // 2))
    assert (sampled.std(axis=1).mean(axis=1) > 0.1).all()
    assert (np.abs(np.log(np.exp(sampled).mean(axis=1)) - expected).mean(axis=1) < 0.1).all()
    bias = sampled.mean(axis=(1, 2)) - expected.mean(axis=1)
    assert ((bias > -0.4) & (bias < 0)).all()


def test_kl_is_the_expected_log_ratio():
    mean, log_variance = np.array([0.5, -1.0]), np.array([-1.0, 0.7])
    noise = np.random.default_rng(0).normal(size=(400_000, 2))
    z = mean + np.exp(log_variance / 2) * noise
    sampled = ((z**2 - noise**2 - log_variance) / 2).sum(axis=1).mean()
    assert objective.compute_kl_divergence(layers.Gaussian(mean, log_variance)) == pytest.approx(sampled, abs=0.01)
