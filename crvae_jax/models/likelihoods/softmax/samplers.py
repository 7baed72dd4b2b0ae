"""The proposal samplers of the softmax likelihood."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from crvae_jax.models.latents import build_latent_sampler
from crvae_jax.models.likelihoods.softmax import density, steering
from crvae_jax.models.proposals import ENTITY_STREAM, Pairs, ProposalSampler, SamplingOptions, sample_noise
from crvae_jax.ops import softmax
from crvae_jax.ops.tiling import map_tiles

if TYPE_CHECKING:
    from crvae_jax.models.model import Model

_MIN_MASK_COVERAGE = 0.25  # If a mask allows a smaller fraction of the known tails, rejection is too inefficient.
_MIN_CANDIDATE_HEADS = 2**13  # The resampling error falls with the candidate count, however few samples are requested.
_MAX_ENTITIES_PER_CANDIDATE = 4  # Up to this ratio, evaluating every head is affordable.


class _LogWeights(NamedTuple):
    heads: Float[Array, " entities"]
    tails: Float[Array, " entities"]


def build_marginal_sampler(model: Model, options: SamplingOptions) -> ProposalSampler:
    """Proposes from P(head | relation) P(tail | head, relation), weighted by the masks and the examples."""
    relation, tails_per_head = options.relation, options.tails_per_head
    tables = density.compute_entity_tables(model)
    biases = _compute_biases(model, tables, options)

    def sample_tails(tile: tuple[Array, Array]) -> Array:
        heads, uniforms = tile
        logits = density.compute_tail_distribution(model, tables, heads, relation).logits
        return jax.vmap(softmax.sample_categorical)(uniforms, logits + biases.tails[None])

    def propose_pairs(keys: PRNGKeyArray) -> Pairs:
        uniforms = sample_noise(jax.random.uniform, keys, ENTITY_STREAM, (1 + tails_per_head, 2))
        heads = softmax.sample_categorical(uniforms[:, 0], biases.heads)
        tails = map_tiles(sample_tails, (heads, uniforms[:, 1:]), density.get_head_tile_size(tables))
        return Pairs(jnp.where(biases.heads[heads] > -jnp.inf, heads, -1), tails)

    return propose_pairs


def build_conditional_sampler(model: Model, options: SamplingOptions) -> ProposalSampler:
    """Samples z, then proposes from the network's P(head | z, relation) P(tail | head, z, relation)."""
    relation, tails_per_head = options.relation, options.tails_per_head
    sample_latents = build_latent_sampler(model, options)
    tables = density.compute_entity_tables(model)
    head_log_probs = density.compute_network_head_log_probs(model, tables, relation)
    tail_keys = tables.append_latent_embeddings(tables.tails)

    def propose_pairs(keys: PRNGKeyArray) -> Pairs:
        z = sample_latents(keys)
        uniforms = sample_noise(jax.random.uniform, keys, ENTITY_STREAM, (1 + tails_per_head, 2))
        latent_queries = model.apply("decode", z, jnp.full(len(z), relation))
        heads = softmax.sample_rows(uniforms[:, :1], latent_queries.heads, tables.latent_embeddings, head_log_probs)[
            :, 0
        ]
        marginal_queries = density.compute_tail_queries(model, tables, heads, relation)
        tail_queries = jnp.concatenate([marginal_queries, latent_queries.tails], axis=1)
        tails = softmax.sample_rows(uniforms[:, 1:], tail_queries, tail_keys, jnp.zeros(model.size, jnp.float32))
        return Pairs(heads, tails)

    return propose_pairs


def _compute_biases(model: Model, tables: density.EntityTables, options: SamplingOptions) -> _LogWeights:
    """The heads' log-weights, and the terms to add to the tails' logits.

    A tail mask with high coverage is left to rejection. Any other tail weights enter the logits, and each head is then
    weighted by its expected tail weight, at a one-time cost of entities² logits. For the examples' weights in a large
    vocabulary, sampling-importance-resampling avoids that cost: only a stratified sample of heads is weighted.
    """
    weights = _LogWeights(*(jnp.where(mask, 0.0, -jnp.inf) for mask in options.masks))
    if options.examples is not None:
        example_weights = _compute_example_weights(
            model, tables, options.relation, options.examples, options.temperature
        )
        weights = jax.tree.map(jnp.add, weights, example_weights)
    head_biases = density.compute_head_log_probs(model, tables, options.relation) + weights.heads
    biases = _LogWeights(head_biases, jnp.zeros_like(weights.tails))

    def compute_log_expected_weights(heads: Array) -> Array:
        def compute_tile(tile: Array) -> Array:
            distribution = density.compute_tail_distribution(model, tables, tile, options.relation)
            return jax.nn.logsumexp(distribution.logits + weights.tails[None], axis=1) - distribution.log_normalizers

        return map_tiles(compute_tile, heads, density.get_head_tile_size(tables))

    def apply_tail_weights() -> _LogWeights:
        return _LogWeights(head_biases + compute_log_expected_weights(jnp.arange(model.size)), weights.tails)

    if options.examples is not None:
        candidate_count = max(_MIN_CANDIDATE_HEADS, options.sample_count // options.tails_per_head)
        if model.size <= _MAX_ENTITIES_PER_CANDIDATE * candidate_count:
            return apply_tail_weights()
        resampled = _resample_heads(options.setup_key, head_biases, candidate_count, compute_log_expected_weights)
        biases = _LogWeights(resampled, weights.tails)
    if not options.has_tail_mask:
        return biases
    # A loop of at most one iteration is still skipped under `vmap`, where `cond` would evaluate both branches.
    iteration_count = _has_low_coverage(model, options.relation, options.masks.tails).astype(int)
    return lax.fori_loop(0, iteration_count, lambda *_: apply_tail_weights(), biases)


def _resample_heads(
    key: PRNGKeyArray,
    logits: Float[Array, " entities"],
    candidate_count: int,
    compute_log_weights: Callable[[Array], Array],
) -> Float[Array, " entities"]:
    """Approximates `logits` plus every head's log-weight, up to a constant, from `candidate_count` sampled heads."""
    candidates = softmax.sample_stratified(key, jax.nn.softmax(logits), candidate_count)
    log_counts = jnp.log(jnp.bincount(candidates, length=len(logits)).astype(jnp.float32))
    return log_counts.at[candidates].set(log_counts[candidates] + compute_log_weights(candidates))


def _has_low_coverage(model: Model, relation: Array, tail_mask: Array) -> Bool[Array, ""]:
    """Whether `tail_mask` allows the tails of less than `_MIN_MASK_COVERAGE` of the relation's known triples."""
    relation_mask = model.pairs[:, 1] == relation
    return jnp.sum(relation_mask & tail_mask[model.pairs[:, 2]]) < _MIN_MASK_COVERAGE * relation_mask.sum()


def _compute_example_weights(
    model: Model, tables: density.EntityTables, relation: Array, examples: Array, temperature: ArrayLike
) -> _LogWeights:
    heads, _, tails = jnp.where(model.is_in_range(examples)[:, None], examples, -1).T
    tail_counts = model.entities.degrees[:, model.architecture.relation_count + relation] + 1 / model.size
    head_log_prior = density.compute_head_log_probs(model, tables, relation)
    tail_log_prior = jnp.log(tail_counts / tail_counts.sum())
    return _LogWeights(
        steering.compute_log_weights(tables.latent_embeddings, head_log_prior, heads, temperature),
        steering.compute_log_weights(tables.latent_embeddings, tail_log_prior, tails, temperature),
    )
