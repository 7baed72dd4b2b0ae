"""Fits the parameters of `votes` by maximum a posteriori estimation, with the network fixed."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from crvae_jax.models.likelihoods.softmax import density, votes
from crvae_jax.models.likelihoods.softmax.votes import VoteParams
from crvae_jax.models.model import Model
from crvae_jax.models.neighbors import Candidates, NeighborGraph
from crvae_jax.ops import softmax
from crvae_jax.ops.compilation import LOW_OPTIMIZATION, NO_OPTIMIZATION
from crvae_jax.ops.tiling import map_tiles

_STEP_COUNT = 100
_BATCH_SIZE = 256
_LEARNING_RATE = 0.05
_HEAD_SAMPLE_COUNT = 1024  # For each relation, to estimate the normalizer of the biased head distribution.
_SHARED_PENALTY = 0.5  # L2 penalties on the offsets from the initial parameters, relative to the summed loss.
_RELATION_PENALTY = 10.0


class _Examples(NamedTuple):
    """What the loss of each triple needs. None of it depends on the fitted parameters."""

    triples: Int[Array, "*batch 3"]
    neighbor_features: Float[Array, "*batch neighbors features"]
    candidates: Candidates
    candidate_log_probs: Float[Array, "*batch candidates"]


class _HeadFeatures(NamedTuple):
    """The features of each triple's head, and of heads that are sampled from the network for each relation."""

    observed: Float[Array, "triples features"]
    sampled: Float[Array, "relations samples features"]


def fit_vote_params(
    model: Model, graph: NeighborGraph, triples: Int[np.ndarray, "triples 3"], rng: np.random.Generator
) -> VoteParams:
    """Maximizes log P(head, tail | relation) of `triples`, which neither `model` nor `graph` may contain."""
    tables = density.compute_entity_tables(model)
    examples = _build_examples(model, tables, graph, triples)
    head_features = _build_head_features(model, tables, graph, triples, rng)
    batches = np.resize(rng.permutation(len(triples)), (_STEP_COUNT, min(_BATCH_SIZE, len(triples))))
    return jax.device_get(_minimize_loss(votes.init_vote_params(rng), examples, head_features, batches))


@functools.partial(jax.jit, compiler_options=NO_OPTIMIZATION)
def _build_examples(model: Model, tables: density.EntityTables, graph: NeighborGraph, triples: Array) -> _Examples:
    def build_tile(tile: Array) -> _Examples:
        heads, relations, _ = tile.T
        logits = softmax.compute_logits(density.compute_tail_queries(model, tables, heads, relations), tables.tails)
        candidates = graph.collect_candidates(heads, relations)
        return _Examples(
            triples=tile,
            neighbor_features=jax.vmap(votes.compute_neighbor_features, (None, 0, 0))(graph, heads, relations),
            candidates=candidates,
            candidate_log_probs=candidates.gather(logits) - jax.nn.logsumexp(logits, axis=1, keepdims=True),
        )

    return map_tiles(build_tile, triples, density.get_head_tile_size(tables))


_compute_head_log_probs = jax.jit(density.compute_network_head_log_probs, compiler_options=NO_OPTIMIZATION)
_compute_head_features = jax.jit(
    jax.vmap(votes.compute_head_features, (None, 0, 0, 0)), compiler_options=NO_OPTIMIZATION
)


def _build_head_features(
    model: Model, tables: density.EntityTables, graph: NeighborGraph, triples: np.ndarray, rng: np.random.Generator
) -> _HeadFeatures:
    all_relations = np.arange(model.architecture.relation_count)
    log_probs = np.stack([_compute_head_log_probs(model, tables, relation) for relation in all_relations])
    sampled_heads = [rng.choice(model.size, _HEAD_SAMPLE_COUNT, p=row / row.sum()) for row in np.exp(log_probs)]
    heads = np.concatenate([triples[:, 0], *sampled_heads])
    relations = np.concatenate([triples[:, 1], all_relations.repeat(_HEAD_SAMPLE_COUNT)])
    features = np.asarray(_compute_head_features(graph, heads, relations, log_probs[relations, heads]))
    observed, sampled = np.split(features, [len(triples)])
    return _HeadFeatures._make([observed, sampled.reshape(len(all_relations), _HEAD_SAMPLE_COUNT, -1)])


def _compute_loss(params: VoteParams, batch: _Examples, head_features: _HeadFeatures) -> Float[Array, ""]:
    """The mean of -log P(head, tail | relation), minus that of the network alone."""
    sampled_biases = jax.vmap(votes.compute_head_biases)(params, head_features.sampled)
    head_normalizers = jax.nn.logsumexp(sampled_biases, axis=1) - np.log(_HEAD_SAMPLE_COUNT)

    def compute_gain(example: _Examples, observed_features: Array) -> Array:
        _, relation, tail = example.triples
        relation_params, log_probs = votes.select_relation(params, relation), example.candidate_log_probs
        corrections = votes.compute_tail_corrections(
            relation_params, example.neighbor_features, example.candidates, log_probs
        )
        tail_gain = corrections.sum(where=example.candidates.tails == tail)
        head_gain = votes.compute_head_biases(relation_params, observed_features)
        return tail_gain - votes.compute_log_normalizer(corrections, log_probs) + head_gain - head_normalizers[relation]

    return -jax.vmap(compute_gain)(batch, head_features.observed).mean()


@functools.partial(jax.jit, compiler_options=LOW_OPTIMIZATION)
def _minimize_loss(
    initial: VoteParams, examples: _Examples, head_features: _HeadFeatures, batches: Int[Array, "steps batch"]
) -> VoteParams:
    """Row 0 of the optimized `offsets` is shared by all relations, and row 1 + r is relation r's own."""
    optimizer = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, len(batches)), b2=0.95)
    flat_initial, unravel = ravel_pytree(initial)

    def build_params(offsets: Array) -> VoteParams:
        return jax.vmap(lambda own_offsets: unravel(flat_initial + offsets[0] + own_offsets / 2))(offsets[1:])

    def compute_objective(offsets: Array, rows: Array) -> Array:
        batch, observed = jax.tree.map(lambda x: x[rows], (examples, head_features.observed))
        loss = _compute_loss(build_params(offsets), batch, head_features._replace(observed=observed))
        penalty = _SHARED_PENALTY * jnp.square(offsets[0]).sum() + _RELATION_PENALTY * jnp.square(offsets[1:]).sum()
        return loss + penalty / len(examples.triples)

    def take_step(state: tuple[Array, optax.OptState], rows: Array) -> tuple[tuple[Array, optax.OptState], None]:
        offsets, optimizer_state = state
        updates, optimizer_state = optimizer.update(jax.grad(compute_objective)(offsets, rows), optimizer_state)
        return (offsets + updates, optimizer_state), None

    zeros = jnp.zeros((1 + len(head_features.sampled), len(flat_initial)), jnp.float32)
    (offsets, _), _ = lax.scan(take_step, (zeros, optimizer.init(zeros)), batches)
    return build_params(offsets)
