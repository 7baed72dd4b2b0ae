"""Proximity over paths of any relations and up to 24 edges, by diffusing random vectors (Chen et al. 2019)."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy import sparse

from crvae_jax.graph import matrices as mx
from crvae_jax.graph.shapes import PairIndices
from crvae_jax.ops.norms import normalize_rows
from crvae_jax.ranker.features.base import FeatureExtractor, Features
from crvae_jax.ranker.retrieval import CandidateQuery
from crvae_jax.ranker.training_graph import TrainingGraph

_STEP_COUNTS = (2, 5, 12)
_CANDIDATE_STEP_COUNT = 5
_LOG_GAIN = 10
_MAX_SCORES = 2**23  # In one block of cosines.


def _diffuse_random_vectors(graph: TrainingGraph) -> dict[int, Float[np.ndarray, "entities dim"]]:
    """Returns the centered unit rows of Âᵏ X for each k, where X is Gaussian and Â = D^-½ (A + I) D^-½.

    An isolated entity gets a zero row, and does not affect the others.
    """
    is_connected, edges = graph.degrees > 0, graph.edges
    adjacency = mx.build_square_matrix(edges.sources, edges.targets, graph.entity_count, edges.weights).minimum(1)
    adjacency += sparse.eye_array(graph.entity_count, dtype=np.float32)
    scales = adjacency.sum(axis=1) ** -0.5
    adjacency = mx.scale_matrix(adjacency, rows=scales, columns=scales)
    vectors = np.random.default_rng(0).standard_normal((graph.entity_count, graph.budget.diffusion), np.float32)
    embeddings = {}
    for step_count in range(1, max(_STEP_COUNTS) + 1):
        vectors = adjacency @ vectors
        if step_count in _STEP_COUNTS:
            centered = vectors - vectors[is_connected].mean(axis=0)
            embeddings[step_count] = normalize_rows(centered * is_connected[:, None])
    return embeddings


class Diffusion(FeatureExtractor):
    """The cosine of two entities' vectors after k steps, which estimates the normalized entry of Â²ᵏ.

    It has no explanations: a sum over many long paths has no single one to cite.
    """

    name = "diffusion"
    is_bidirectional = False
    evidence_features = tuple(f"{name}_{count}" for name in ("cosine", "log_cosine") for count in _STEP_COUNTS)

    def __init__(self, graph: TrainingGraph, directed_relation: int) -> None:
        super().__init__(graph, directed_relation)
        self.embeddings = graph.compute_once(_diffuse_random_vectors)

    @classmethod
    def is_applicable(cls, graph: TrainingGraph) -> bool:
        return graph.budget.diffusion > 0

    def compute_features(self, sources: PairIndices, targets: PairIndices) -> Features:
        features: dict[str, np.ndarray] = {}
        for step_count, vectors in self.embeddings.items():
            cosines = mx.compute_dense_dots(vectors, vectors, sources, targets)
            features |= {f"cosine_{step_count}": cosines, f"log_cosine_{step_count}": np.arcsinh(_LOG_GAIN * cosines)}
        return features

    def generate_candidates(self, query: CandidateQuery) -> Iterator[mx.Matrix]:
        """Each entity costs a pass over all others, which is too much for the candidates of a whole relation."""
        if query.is_for_relation:
            return
        vectors = self.embeddings[_CANDIDATE_STEP_COUNT]
        count, partners, cosines = min(query.top_k, len(vectors)), [], []
        for entities in np.array_split(query.entities, 1 + len(query.entities) * len(vectors) // _MAX_SCORES):
            block = vectors[entities] @ vectors.T
            partners.append(np.argpartition(block, -count, axis=1)[:, -count:].copy())
            cosines.append(np.take_along_axis(block, partners[-1], axis=1))
        row_lengths = np.full(len(query.entities), count)
        yield mx.build_from_rows(
            row_lengths, np.concatenate(partners, None), np.concatenate(cosines, None), len(vectors)
        )
