"""EASE (Steck 2019): a ridge regression of each target's adjacency column on the source's other attributes."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

from crvae_jax.graph import matrices as mx
from crvae_jax.graph.segments import Segments
from crvae_jax.graph.shapes import PairIndices
from crvae_jax.ops.linalg import invert_positive_definite
from crvae_jax.ranker.features.base import FeatureExtractor, Features
from crvae_jax.ranker.retrieval import CandidateQuery
from crvae_jax.ranker.training_graph import TrainingGraph

_SIDE_WEIGHT = 0.5  # The input value of a side attribute: a word, or an edge of another directed relation.
_MIN_SIDE_FREQUENCY = 3
_LOG_GAIN = 50


def compute_ridge_penalty(mean_degree: float) -> float:
    """Returns λ, which grows with the sources' mean degree."""
    return 3 + 3 * mean_degree


class Ease(FeatureExtractor):
    """Scores are X W, with W[i, j] = -P[i, j] / P[j, j] off the diagonal and P = (XᵀX + λI)⁻¹.

    It has no explanations: `AssociationRules` cites the same attributes.

    Attributes:
        inputs: X, as `[entities, inputs]`. Its first columns are the edges to `targets`, and side attributes follow.
        weights: W, as `[inputs, targets]`.
        targets: The most frequent targets, which are the only ones that it models.
        target_to_column: Each entity's column of `weights`, or -1.
    """

    name = "ease"
    evidence_features = ("score", "log_score")
    context_features = ("is_target_unmodelled",)

    def __init__(self, graph: TrainingGraph, directed_relation: int) -> None:
        super().__init__(graph, directed_relation)
        incidence = graph.attributes.incidence
        active_sources = np.flatnonzero(self.adjacency.degrees)
        active_entries = mx.gather_row_entries(incidence.matrix, active_sources).indices
        frequencies = np.bincount(incidence.columns[active_entries], minlength=incidence.matrix.shape[1])
        is_side = graph.attributes.directed_relations != directed_relation
        max_targets = graph.budget.ease_columns
        target_attributes = _select_most_frequent(np.where(is_side, 0, frequencies), max_targets, min_frequency=1)
        max_side = max_targets // 2 if len(target_attributes) else 0
        side_attributes = _select_most_frequent(np.where(is_side, frequencies, 0), max_side, _MIN_SIDE_FREQUENCY)

        input_attributes = np.concatenate([target_attributes, side_attributes])
        input_scales = np.where(is_side[input_attributes], _SIDE_WEIGHT, 1)
        self.inputs = mx.transpose(mx.scale_matrix(incidence.transposed.matrix[input_attributes], rows=input_scales))
        self.targets = graph.attributes.targets[target_attributes]
        self.target_to_column = np.full(graph.entity_count, -1, np.int32)
        self.target_to_column[self.targets] = np.arange(len(self.targets))
        self.weights = np.zeros((0, 0), np.float32)
        if len(self.targets):
            penalty = compute_ridge_penalty(self.adjacency.matrix.nnz / len(active_sources))
            self.weights = _fit_weights(self.inputs[active_sources], len(self.targets), penalty)

    def compute_features(self, sources: PairIndices, targets: PairIndices) -> Features:
        columns = self.target_to_column[targets]
        modelled_pairs = np.flatnonzero(columns >= 0)
        segment_ids, entries = mx.gather_row_entries(self.inputs, sources[modelled_pairs])
        pair_ids = modelled_pairs[segment_ids]
        weights = self.weights.take(self.inputs.indices[entries] * len(self.targets) + columns[pair_ids])
        scores = Segments(pair_ids, len(sources)).sum(self.inputs.data[entries] * weights)
        return {"score": scores, "log_score": np.arcsinh(_LOG_GAIN * scores), "is_target_unmodelled": columns < 0}

    def generate_candidates(self, query: CandidateQuery) -> Iterator[mx.Matrix]:
        if query.are_targets:
            # One target's scores cost a pass over all sources. The inverse relation's extractor covers this query.
            return
        nonempty_rows = np.flatnonzero(mx.count_row_entries(self.inputs)[query.entities])
        sources = query.entities[nonempty_rows]
        scores = self.inputs[sources] @ self.weights
        edge_rows, edge_entries = mx.gather_row_entries(self.adjacency.matrix, sources)
        edge_columns = self.target_to_column[self.adjacency.columns[edge_entries]]
        scores[edge_rows[edge_columns >= 0], edge_columns[edge_columns >= 0]] = 0
        # A threshold relative to the row maximum is faster than top-k selection, which the caller does anyway.
        rows, columns = np.nonzero(scores > scores.max(axis=1, initial=0, keepdims=True) / np.sqrt(query.top_k))
        row_lengths = np.bincount(nonempty_rows[rows], minlength=len(query.entities))
        yield mx.build_from_rows(row_lengths, self.targets[columns], scores[rows, columns], self.graph.entity_count)


def _fit_weights(inputs: mx.Matrix, target_count: int, penalty: float) -> Float[np.ndarray, "inputs targets"]:
    """Inverts the smaller Gram matrix. With fewer sources than inputs, λP = I - Xᵀ (XXᵀ + λI)⁻¹ X."""
    transposed = mx.transpose(inputs)
    if inputs.shape[0] < inputs.shape[1]:
        solved = transposed @ _invert_gram(inputs @ transposed, penalty)
        off_diagonal = transposed @ solved[:target_count].T
        diagonal = 1 - transposed[:target_count].multiply(solved[:target_count]).sum(axis=1)
    else:
        precision = _invert_gram(transposed @ inputs, penalty)
        off_diagonal, diagonal = precision[:, :target_count], -np.diag(precision)[:target_count]
    weights = np.divide(off_diagonal, diagonal[None], order="C")  # For the flat `take` in `compute_features`.
    np.fill_diagonal(weights, 0)
    return weights


def _invert_gram(gram: mx.Matrix, penalty: float) -> Float[np.ndarray, "size size"]:
    regularized = gram.toarray()
    regularized[np.diag_indices_from(regularized)] += penalty
    return invert_positive_definite(regularized)


def _select_most_frequent(
    frequencies: Int[np.ndarray, " attributes"], max_count: int, min_frequency: int
) -> Int[np.ndarray, " selected"]:
    eligible = np.flatnonzero(frequencies >= min_frequency)
    return np.sort(eligible[np.argsort(-frequencies[eligible], kind="stable")[:max_count]])
