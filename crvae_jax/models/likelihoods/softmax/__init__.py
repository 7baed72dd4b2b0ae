"""The default likelihood: a softmax over all entities for the head, and one for the tail given the head."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxtyping import Array, Float, Int, PRNGKeyArray

from crvae_jax.models.entity_features import EntityFeatures, build_graph_features
from crvae_jax.models.likelihoods.base import (
    Decoded,
    DropoutKeys,
    ForwardPass,
    Likelihood,
    NegativeLogLikelihoods,
    Negatives,
)
from crvae_jax.models.likelihoods.softmax import density, losses, samplers
from crvae_jax.models.likelihoods.softmax.network import SoftmaxCRVAE
from crvae_jax.models.network import Queries
from crvae_jax.models.proposals import ProposalSampler, SamplingOptions

if TYPE_CHECKING:
    from crvae_jax.models.model import Model


class SoftmaxLikelihood(Likelihood):
    """Each logit is a marginal term plus a term in z. Triples are ranked by the marginal terms alone."""

    network_class = SoftmaxCRVAE
    has_closed_form_density = True
    uses_graph_features = True
    supports_reuse = True
    default_beta = 0.25  # At β = 1 the posterior collapses, since the decoder is accurate without z.
    elbo_weight = 0.1
    min_steps_per_epoch = 6

    def build_features(self, vectors: Array, triples: Array, relation_count: int) -> EntityFeatures:
        return build_graph_features(vectors, triples, relation_count)

    def sample_negatives(self, key: PRNGKeyArray, model: Model, count: int) -> Negatives:
        """Weights entities by in-degree, since frequent tails hold most of a softmax's mass."""
        in_degrees = model.entities.degrees[:, model.architecture.relation_count :].sum(axis=1)
        return losses.sample_negatives(key, in_degrees, count)

    def compute_losses(
        self, model: Model, forward: ForwardPass, negatives: Negatives, dropout_keys: DropoutKeys
    ) -> NegativeLogLikelihoods:
        return losses.compute_losses(model, forward, negatives, dropout_keys)

    def compute_log_prob(self, model: Model, triples: Int[Array, "batch 3"]) -> Float[Array, " batch"]:
        return density.compute_log_prob(model, triples)

    def find_mode(self, model: Model, queries: Queries, relations: Int[Array, " batch"]) -> Decoded:
        return density.find_mode(model, queries, relations)

    def build_proposal_sampler(self, model: Model, options: SamplingOptions) -> ProposalSampler:
        if options.examples is not None or options.method == "density":
            return samplers.build_marginal_sampler(model, options)
        return samplers.build_conditional_sampler(model, options)
