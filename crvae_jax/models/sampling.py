"""Rejection sampling of (head, tail) pairs (section 2.4).

Pairs are proposed one tile at a time, and self-loops and pairs outside the masks are rejected.
The accepted pairs therefore follow the model's exact conditional distribution.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from crvae_jax.models.indices import (
    as_index,
    as_triple_batch,
    convert_arguments,
    is_in_range,
)
from crvae_jax.models.known import Masks
from crvae_jax.models.model import Model
from crvae_jax.models.proposals import Pairs, ProposalSampler, SamplingOptions
from crvae_jax.ops.nearest import as_mask
from crvae_jax.ops.tiling import select_by_backend

DEFAULT_TEMPERATURE = 0.6
SAMPLING_METHODS = ("density", "normal", "random")
_MAX_PROPOSALS_PER_SAMPLE = 1000  # Sampling stops if the acceptance rate falls below the inverse of this.
_INITIAL_SAMPLE_BUDGET = 20  # Added to the accepted count in that test, so that early rejections do not stop sampling.
_OVERSAMPLING_FACTOR = 1.25  # Proposals per requested pair, so that one tile usually suffices for a small count.
_SETUP_INDEX = 2**31 - 1  # Folded into the key, like a proposal's index.


class _RejectionState(NamedTuple):
    samples: Pairs
    accepted_count: Int[Array, ""]
    tile_count: Int[Array, ""]


@convert_arguments(relation=as_index, like=as_triple_batch)
@functools.partial(jax.jit, static_argnames=("count", "reuse", "sampling"))
def generate(
    key: PRNGKeyArray,
    model: Model,
    relation: Int[ArrayLike, ""],
    count: int,
    *,
    heads: Bool[ArrayLike, " entities"] | None = None,
    tails: Bool[ArrayLike, " entities"] | None = None,
    like: Int[ArrayLike, "examples 3"] | None = None,
    roam: Float[ArrayLike, ""] = DEFAULT_TEMPERATURE,
    reuse: int = 1,
    sampling: str | None = None,
) -> Pairs:
    """Samples from P(head, tail | relation), conditioned on the masks and on head ≠ tail.

    The samples include known pairs and duplicates. Use `is_new` to filter them.

    Args:
        key: The PRNG key.
        model: A trained model.
        relation: The relation's index.
        count: The number of pairs. Static under `jit`.
        heads: A boolean mask of the allowed heads, `[entities]`. The default allows all.
        tails: A boolean mask of the allowed tails, `[entities]`. The default allows all.
        like: Example triples, `[examples, 3]`, near which the samples lie in latent space. Rows with -1 are padding.
            Above 32,768 entities, heads may be resampled from `max(8192, count // reuse)` candidates, which
            approximates their distribution.
        roam: The temperature for `like`: 0 reproduces the examples, and 1 ignores them.
        reuse: With the softmax likelihood, the number of tails proposed for each head. The cost of sampling heads
            falls by this factor. Each pair keeps its marginal distribution, but pairs are no longer independent.
            Static under `jit`.
        sampling: The distribution of z: "density" is the model's P(z | relation), "normal" is N(0, I), and "random"
            is uniform on a cube. The default is `config.generate.sampling`. Static under `jit`.

    Returns:
        `heads` and `tails`, each `[count]`. All are -1 if an index in `relation` or `like` is out of range.
        Sampling stops, and pads with -1, if the masks accept less than about 1 proposal in 1,000.

    >>> import crvae_jax
    >>> model = crvae_jax.make_model(jax.random.key(0), [[0, 0, 2], [1, 0, 3]], jnp.eye(4))
    >>> generate(jax.random.key(0), model, 0, 3, tails=jnp.arange(4) == 2).tails.tolist()
    [2, 2, 2]
    """
    method = sampling or model.architecture.sampling
    if method not in SAMPLING_METHODS:
        raise ValueError(f"Expected sampling to be one of {', '.join(SAMPLING_METHODS)}, got sampling={method!r}.")
    if count < 1 or reuse < 1:
        raise ValueError(f"Expected count >= 1 and reuse >= 1, got count={count}, reuse={reuse}.")
    relation = jnp.asarray(relation)
    examples = None if like is None else jnp.asarray(like)
    is_valid = is_in_range(relation, model.architecture.relation_count)
    if examples is not None:
        is_valid &= jnp.all(model.is_in_range(examples) | (examples == -1).any(axis=1))
    model = model.member(jnp.where(is_valid, relation, 0))
    masks = Masks(jnp.asarray(as_mask(heads, model.size, "heads")), jnp.asarray(as_mask(tails, model.size, "tails")))
    options = SamplingOptions(
        relation=relation,
        masks=masks,
        has_tail_mask=tails is not None,
        method=method,
        examples=examples,
        temperature=roam,
        sample_count=count,
        tails_per_head=reuse if model.likelihood.supports_reuse else 1,
        setup_key=jax.random.fold_in(key, _SETUP_INDEX),
    )
    is_feasible = is_valid & masks.heads.any() & masks.tails.any()
    return _sample_with_rejection(key, model.likelihood.build_proposal_sampler(model, options), options, is_feasible)


def _sample_with_rejection(
    key: PRNGKeyArray, propose: ProposalSampler, options: SamplingOptions, is_feasible: Array
) -> Pairs:
    masks, count, tails_per_head = options.masks, options.sample_count, options.tails_per_head
    max_tile_size = select_by_backend(cpu=512, accelerator=2**20)
    tile_size = min(math.ceil(_OVERSAMPLING_FACTOR * count / tails_per_head) + 8, max_tile_size)

    def should_continue(state: _RejectionState) -> Array:
        required_count = state.tile_count * (tile_size * tails_per_head / _MAX_PROPOSALS_PER_SAMPLE)
        is_within_budget = required_count < state.accepted_count + _INITIAL_SAMPLE_BUDGET
        return is_feasible & (state.accepted_count < count) & is_within_budget

    def sample_tile(state: _RejectionState) -> _RejectionState:
        # A proposal depends only on `key` and its own index, and so not on `count` or the tile size.
        proposal_indices = state.tile_count * tile_size + jnp.arange(tile_size)
        proposals = propose(jax.vmap(jax.random.fold_in, (None, 0))(key, proposal_indices))
        heads, tails = jnp.repeat(proposals.heads, tails_per_head), proposals.tails.ravel()
        is_accepted = masks.heads[heads] & masks.tails[tails] & (heads != tails) & (heads >= 0) & (tails >= 0)
        positions = jnp.where(is_accepted, state.accepted_count + jnp.cumsum(is_accepted) - 1, count)
        samples = jax.tree.map(
            lambda old, new: old.at[positions].set(new, mode="drop"), state.samples, Pairs(heads, tails)
        )
        return _RejectionState(samples, state.accepted_count + is_accepted.sum(), state.tile_count + 1)

    padding = jnp.full(count, -1, jnp.int32)
    initial_state = _RejectionState(Pairs(padding, padding), accepted_count=jnp.array(0), tile_count=jnp.array(0))
    return lax.while_loop(should_continue, sample_tile, initial_state).samples
