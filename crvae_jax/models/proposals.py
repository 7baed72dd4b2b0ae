"""The types and random streams of the proposal samplers that `generate` draws from."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from crvae_jax.models.known import Masks

LATENT_STREAM, EXAMPLE_STREAM, ENTITY_STREAM = range(3)  # Folded into a proposal's key.


class Pairs(NamedTuple):
    """The entity indices of (head, tail) pairs."""

    heads: Int[Array, "*batch"]
    tails: Int[Array, "*batch"]


class SamplingOptions(NamedTuple):
    """The validated arguments of `generate`.

    Attributes:
        relation: The relation's index.
        masks: The allowed heads and tails.
        has_tail_mask: Whether the caller gave `masks.tails`. Otherwise it allows every entity.
        method: The distribution of z: "density", "normal" or "random".
        examples: Triples to sample near, padded with rows of -1.
        temperature: From 0, which reproduces the examples, to 1, which ignores them.
        sample_count: The number of pairs.
        tails_per_head: The number of tails proposed for each head.
        setup_key: The key for what all proposals share.
    """

    relation: Int[Array, ""]
    masks: Masks
    has_tail_mask: bool
    method: str
    examples: Int[Array, "examples 3"] | None
    temperature: Float[ArrayLike, ""]
    sample_count: int
    tails_per_head: int
    setup_key: PRNGKeyArray


ProposalSampler = Callable[[PRNGKeyArray], Pairs]
"""Maps a batch of keys to one head for each, and `tails_per_head` tails for each head. An index of -1 is rejected."""


def sample_noise(sampler: Callable[..., Array], keys: PRNGKeyArray, stream: int, shape: tuple[int, ...]) -> Array:
    """One array of `shape` for each key, independent of those of any other `stream`."""
    return jax.vmap(lambda key: sampler(jax.random.fold_in(key, stream), shape, jnp.float32))(keys)
