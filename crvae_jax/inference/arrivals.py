"""Samples a softmax model's pairs without replacement, at the cost of one softmax for each distinct head.

Independent samples at a rate of one per unit of time form a Poisson process, in which a pair first *arrives* at the
time E / P(pair), with E ~ Exp(1). Sorting the pairs by that time gives the distinct samples in their order, without
drawing any repeat. A head arrives with its first pair, so only the heads that have arrived need a softmax. This is
the top-down Gumbel construction of Kool et al. (2019), "Stochastic Beams and Where to Find Them".

With `reuse` > 1, a head arrives `reuse` times later and with `reuse` samples at once. Each pair keeps its expected
number of samples at every time, and fewer heads are evaluated.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from crvae_jax.graph import pair_keys
from crvae_jax.graph.shapes import PairKeys
from crvae_jax.models.likelihoods.softmax import density
from crvae_jax.models.model import Model
from crvae_jax.ops.compilation import FAST_COMPILATION
from crvae_jax.ops.tiling import split_into_tiles

_MIN_TIME_GROWTH = 1.125  # From batch to batch. It bounds their number, and the work after the last required pair.


class _Heads(NamedTuple):
    indices: Int[Any, "*heads"]
    probabilities: Float[Any, "*heads"]
    times: Float[Any, "*heads"]


def sample_without_replacement(
    rng: np.random.Generator, model: Model, relation: int, reuse: int, max_count: int
) -> Iterator[PairKeys]:
    """Yields, in batches, the first `max_count` distinct pairs of the allowed types, or all if there are fewer.

    A few more may follow, since pairs that arrive together are kept together.
    """
    model = model.member(relation)
    tables = density.compute_entity_tables(model)
    # On a CPU, JAX's random bits would take twice as long as the softmax.
    sample_bits = functools.partial(rng.integers, 2**32, dtype=np.uint32)
    tiles = jax.device_get(_schedule_heads(sample_bits(size=model.size), model, tables, relation, reuse))
    next_head_times = [*tiles.times[1:, 0], np.inf]
    keys, times = np.zeros(0, np.int64), np.zeros(0, np.float32)  # The earliest `max_count` pairs so far.
    start_time, max_time = 0.0, np.finfo(np.float32).max
    for heads, end_time in zip(map(_Heads, *tiles), next_head_times, strict=True):
        bits = sample_bits(size=(len(heads.indices), model.size))
        tile_times = np.ravel(_compute_pair_times(bits, model, tables, relation, reuse, heads))
        candidate_times = np.concatenate([times, tile_times[tile_times <= max_time]])
        if len(candidate_times) > max_count:
            max_time = np.partition(candidate_times, max_count - 1)[max_count - 1]
        is_kept, entries = times <= max_time, np.flatnonzero(tile_times <= max_time)
        rows, tails = np.divmod(entries, model.size)
        keys = np.concatenate([keys[is_kept], pair_keys.pack(heads.indices[rows], tails)])
        times = np.concatenate([times[is_kept], tile_times[entries]])

        # No later head has a pair before `end_time`, so the order up to it is final.
        if end_time > max_time or end_time >= _MIN_TIME_GROWTH * start_time:
            arrived = np.flatnonzero((times >= start_time) & (times < end_time))
            yield keys[arrived[np.argsort(times[arrived], kind="stable")]]
            start_time = end_time
        if end_time > max_time:
            return


@functools.partial(jax.jit, compiler_options=FAST_COMPILATION)
def _schedule_heads(
    bits: UInt32[Array, " entities"], model: Model, tables: density.EntityTables, relation: int, reuse: int
) -> _Heads:
    """All heads in the order of their arrival, in tiles. Padding and heads of other types never arrive."""
    probabilities = jnp.exp(density.compute_head_log_probs(model, tables, relation))
    times = jnp.where(model.masks(relation).heads, reuse * _to_exponential(bits) / probabilities, jnp.inf)
    order = jnp.argsort(times)
    split = functools.partial(split_into_tiles, tile_size=min(density.get_head_tile_size(tables), model.size))
    return _Heads(split(order), split(probabilities[order]), split(times[order], fill_value=jnp.inf))


@functools.partial(jax.jit, compiler_options=FAST_COMPILATION)
def _compute_pair_times(
    bits: UInt32[Array, "heads entities"],
    model: Model,
    tables: density.EntityTables,
    relation: int,
    reuse: int,
    heads: _Heads,
) -> Float[Array, "heads entities"]:
    """Each pair's arrival time. It is not finite for a self-loop, or for types that `relation` does not allow."""
    distribution = density.compute_tail_distribution(model, tables, heads.indices, relation)
    # In samples of the pair's own head. The process is memoryless, so it can be shifted to start at the first tail.
    waits = _to_exponential(bits) * jnp.exp(distribution.log_normalizers[:, None] - distribution.logits)
    delays = jnp.maximum(waits - waits.min(axis=1, keepdims=True) - (reuse - 1), 0) / heads.probabilities[:, None]
    types = model.known.types
    is_allowed = types.pairs[relation, types.entity_types[heads.indices]][:, types.entity_types]
    is_allowed &= heads.indices[:, None] != jnp.arange(model.size)[None]
    return jnp.where(is_allowed, heads.times[:, None] + delays, jnp.inf)


def _to_exponential(bits: UInt32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Exp(1) variates. With only 23 bits, one in 2²³ would be 0, and put an improbable tail first."""
    return -jnp.log1p(-(bits.astype(jnp.float32) + 0.5) * 2.0**-32)
