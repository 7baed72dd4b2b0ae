"""The feature extractors. To add one, subclass `FeatureExtractor` in a new module and list it below.

A saved ranker's cache key includes each extractor's name, version and feature names, so a change refits it.
"""

from crvae_jax.ranker.features.associations import AssociationRules
from crvae_jax.ranker.features.base import FeatureExtractor
from crvae_jax.ranker.features.degrees import Degrees
from crvae_jax.ranker.features.diffusion import Diffusion
from crvae_jax.ranker.features.ease import Ease
from crvae_jax.ranker.features.given_similarity import GivenKnn
from crvae_jax.ranker.features.knn import NeighborKnn, SpellingKnn, VectorKnn
from crvae_jax.ranker.features.names import NameOverlap
from crvae_jax.ranker.features.negations import Negations
from crvae_jax.ranker.features.parallel_edges import ParallelEdges
from crvae_jax.ranker.features.paths import PathRules
from crvae_jax.ranker.features.rewrite_rules import RewriteRules
from crvae_jax.ranker.features.similar_pairs import SimilarPairs
from crvae_jax.ranker.features.texts import Mentions, TextKnn

FEATURE_EXTRACTORS: tuple[type[FeatureExtractor], ...] = (
    NameOverlap,
    RewriteRules,
    SpellingKnn,
    VectorKnn,
    NeighborKnn,
    SimilarPairs,
    AssociationRules,
    Ease,
    PathRules,
    ParallelEdges,
    Degrees,
    Diffusion,
    GivenKnn,
    TextKnn,
    Mentions,
    Negations,
)
