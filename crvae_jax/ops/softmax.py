"""Reductions and sampling over softmax(queries · tableᵀ), tiled over the queries to bound memory."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from crvae_jax.ops.screening import HIGHEST
from crvae_jax.ops.tiling import map_tiles, select_by_backend, split_into_tiles

_BLOCK_SIZE = 64  # Rows in each block of the two-level categorical sampler.


def compute_logits(
    queries: Float[Array, "queries dim"], table: Float[Array, "rows dim"]
) -> Float[Array, "queries rows"]:
    """queries · tableᵀ in full float32 precision on every backend."""
    return jnp.dot(queries, table.T, precision=HIGHEST)


def get_query_tile_size(table: Array) -> int:
    """The number of queries whose logits against `table` are materialized at a time."""
    return max(select_by_backend(cpu=2**22, accelerator=2**28) // len(table), 64)


def find_mode(
    queries: Float[Array, "queries dim"], table: Float[Array, "rows dim"], excluded: Int[Array, " queries"]
) -> Int[Array, " queries"]:
    """Each query's most probable row other than its `excluded` row. An `excluded` of -1 excludes none."""

    def find_tile_mode(tile: tuple[Array, Array]) -> Array:
        tile_queries, tile_excluded = tile
        is_excluded = jnp.arange(len(table))[None] == tile_excluded[:, None]
        return jnp.where(is_excluded, -jnp.inf, compute_logits(tile_queries, table)).argmax(axis=1)

    return map_tiles(find_tile_mode, (queries, excluded), get_query_tile_size(table))


def sample_rows(
    uniforms: Float[Array, "queries samples 2"],
    queries: Float[Array, "queries dim"],
    table: Float[Array, "rows dim"],
    biases: Float[Array, " rows"],
) -> Int[Array, "queries samples"]:
    """Independent samples from softmax(query · tableᵀ + biases), for each query."""
    # Padding the table to whole blocks once avoids padding every tile of logits.
    table = lax.collapse(split_into_tiles(table, _BLOCK_SIZE), 0, 2)
    biases = lax.collapse(split_into_tiles(biases, _BLOCK_SIZE, -jnp.inf), 0, 2)

    def sample_tile(tile: tuple[Array, Array]) -> Array:
        tile_queries, tile_uniforms = tile
        return jax.vmap(sample_categorical)(tile_uniforms, compute_logits(tile_queries, table) + biases[None])

    return map_tiles(sample_tile, (queries, uniforms), get_query_tile_size(table))


def sample_categorical(uniforms: Float[Array, "samples 2"], logits: Float[Array, " rows"]) -> Int[Array, " samples"]:
    """Samples from softmax(logits) by two-level inverse transform sampling.

    The first uniform variate selects a block of rows by its total probability, and the second a row within it.
    Gumbel noise for every row, as in `jax.random.categorical`, would cost more than computing the logits.
    """
    # Without the barrier, XLA materializes the logits in both shapes.
    block_logits = lax.optimization_barrier(split_into_tiles(logits, _BLOCK_SIZE, -jnp.inf))
    max_logit = block_logits.max()
    block_weights = jnp.exp(block_logits - max_logit).sum(axis=1)[None]
    blocks = _invert_cdf(block_weights, jnp.cumsum(block_weights, axis=1), uniforms[:, 0])
    weights = jnp.exp(block_logits[blocks] - max_logit)
    # A product with a triangular matrix is faster than `cumsum`.
    cumulative_weights = jnp.dot(weights, jnp.tri(_BLOCK_SIZE, dtype=weights.dtype).T, precision=HIGHEST)
    return blocks * _BLOCK_SIZE + _invert_cdf(weights, cumulative_weights, uniforms[:, 1])


def sample_stratified(key: PRNGKeyArray, probabilities: Float[Array, " rows"], count: int) -> Int[Array, " count"]:
    """One row from each of `count` equal intervals of the CDF. A row's expected count is `count * probabilities`."""
    cdf = jnp.cumsum(probabilities)
    quantiles = (jnp.arange(count) + jax.random.uniform(key, (count,), jnp.float32)) / count
    return jnp.minimum(jnp.searchsorted(cdf, quantiles * cdf[-1]), len(probabilities) - 1)


def _invert_cdf(weights: Array, cumulative_weights: Array, uniforms: Array) -> Array:
    """Each row's quantile index at its uniform variate. An index of zero weight is never returned through rounding."""
    is_reached = (cumulative_weights - weights <= uniforms[:, None] * cumulative_weights[:, -1:]) & (weights > 0)
    indices = lax.broadcasted_iota(jnp.float32, is_reached.shape, 1)  # A float maximum is faster than an integer one.
    return jnp.max(jnp.where(is_reached, indices, 0), axis=1).astype(jnp.int32)
