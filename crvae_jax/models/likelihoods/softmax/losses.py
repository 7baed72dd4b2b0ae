"""The sampled softmax loss, with importance weights on the negatives."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from crvae_jax.models.entity_features import EntityFeatures
from crvae_jax.models.likelihoods.base import DropoutKeys, ForwardPass, NegativeLogLikelihoods, Negatives
from crvae_jax.ops import softmax
from crvae_jax.ops.tiling import map_tiles

if TYPE_CHECKING:
    from crvae_jax.models.model import Model

_MASKED_LOGIT = -1e9  # Finite, so that gradients stay finite.


class _Factors(NamedTuple):
    """Queries or keys for a logit's two terms: the marginal one, and the one that depends on z."""

    marginal: Array
    latent: Array


def sample_negatives(key: PRNGKeyArray, weights: Float[Array, " entities"], count: int) -> Negatives:
    """A stratified sample from the equal mixture of the uniform distribution and the normalized `weights`.

    Dividing each term by its expected count gives an unbiased estimate of a sum over all entities.
    """
    if count >= len(weights):
        return Negatives.from_all_entities(len(weights))
    probabilities = (1 / len(weights) + weights / weights.sum()) / 2
    indices = softmax.sample_stratified(key, probabilities, count)
    return Negatives(indices, jnp.log(count * probabilities[indices]))


def compute_losses(
    model: Model, forward: ForwardPass, negatives: Negatives, dropout_keys: DropoutKeys
) -> NegativeLogLikelihoods:
    """The sum of the head's and the tail's cross-entropy."""
    heads, relations, tails = forward.triples.T
    negative_features = model.entities.take(negatives.indices)
    translated_negatives = model.apply("translate_entities", negative_features, dropout_key=dropout_keys.negatives)
    # A head's marginal logit depends only on the relation, so it is computed per relation and selected by a one-hot.
    relation_queries = model.apply("compute_head_queries", jnp.arange(model.architecture.relation_count))

    def compute_head_keys(translated: Array) -> _Factors:
        marginal = softmax.compute_logits(translated, relation_queries)
        return _Factors(marginal, model.apply("compute_latent_embeddings", translated))

    def compute_tail_keys(translated: Array, features: EntityFeatures) -> _Factors:
        marginal = model.apply("compute_tail_keys", translated, features)
        return _Factors(marginal, model.apply("compute_latent_embeddings", translated))

    head_queries = jax.nn.one_hot(relations, len(relation_queries), dtype=jnp.float32)
    tail_queries = model.apply(
        "compute_tail_queries",
        forward.translated_heads,
        forward.head_features,
        relations,
        dropout_key=dropout_keys.tail_queries,
    )
    head_losses = _compute_cross_entropies(
        queries=_Factors(head_queries, forward.queries.heads),
        targets=heads,
        target_keys=compute_head_keys(forward.translated_heads),
        negatives=negatives,
        negative_keys=compute_head_keys(translated_negatives),
    )
    tail_losses = _compute_cross_entropies(
        queries=_Factors(tail_queries, forward.queries.tails),
        targets=tails,
        target_keys=compute_tail_keys(forward.translated_tails, forward.tail_features),
        negatives=negatives,
        negative_keys=compute_tail_keys(translated_negatives, negative_features),
    )
    return jax.tree.map(jnp.add, head_losses, tail_losses)


def _compute_cross_entropies(
    queries: _Factors, targets: Array, target_keys: _Factors, negatives: Negatives, negative_keys: _Factors
) -> NegativeLogLikelihoods:
    """The sampled softmax's -log P(target). A negative that equals the target is masked."""

    def reduce_negatives(tile: tuple[_Factors, Array]) -> tuple[Array, Array]:
        tile_queries, tile_targets = tile
        marginal = softmax.compute_logits(tile_queries.marginal, negative_keys.marginal)
        marginal -= negatives.log_expected_counts[None]
        marginal = jnp.where(tile_targets[:, None] == negatives.indices[None], _MASKED_LOGIT, marginal)
        conditional = marginal + softmax.compute_logits(tile_queries.latent, negative_keys.latent)
        return jax.nn.logsumexp(marginal, axis=1), jax.nn.logsumexp(conditional, axis=1)

    tile_size = softmax.get_query_tile_size(negative_keys.marginal)
    marginal_log_sums, conditional_log_sums = map_tiles(reduce_negatives, (queries, targets), tile_size)
    marginal_logits = jnp.sum(queries.marginal * target_keys.marginal, axis=1)
    conditional_logits = marginal_logits + jnp.sum(queries.latent * target_keys.latent, axis=1)
    return NegativeLogLikelihoods(
        marginal=jax.nn.softplus(marginal_log_sums - marginal_logits),
        conditional=jax.nn.softplus(conditional_log_sums - conditional_logits),
    )
