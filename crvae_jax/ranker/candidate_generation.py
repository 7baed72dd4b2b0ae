"""Candidate generation: the union of each feature extractor's top-scoring new pairs."""

import collections

import numpy as np

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.segments import argsort_within_segments, expand_ranges
from crvae_jax.graph.shapes import EntityIndices, EntityMask, PairIndices, PairKeys, PairValues
from crvae_jax.ranker.feature_union import FeatureUnion
from crvae_jax.ranker.features.degrees import estimate_missing_degrees
from crvae_jax.ranker.retrieval import CandidateQuery
from crvae_jax.ranker.training_graph import TrainingGraph

_COST_PER_CANDIDATE = 64  # Multiplications.
_MIN_CANDIDATES_PER_HEAD = 16
_QUERY_BATCH_SIZE = 2048
_MIN_TOTAL_CANDIDATES = 12_000  # For each extractor, summed over the relations.
_MIN_CANDIDATES_RANGE = (100, 1500)  # Clips each relation's part of that total.
_MAX_CANDIDATES = 5000
_MAX_EXHAUSTIVE_HEADS = 250_000  # Up to this many entities times relations, every entity is queried as a head.
_MIN_MISSING_DEGREE = 0.01
_LOW_DEGREE = 2  # Up to this total degree, `estimate_missing_degrees` is unreliable.
_LOW_DEGREE_HEAD_FRACTION = 0.2  # Above this fraction of low-degree heads, low-degree entities are queried too.


def get_candidate_count(graph: TrainingGraph, relation: int) -> int:
    """Returns how many pairs each extractor contributes: half the relation's edge count, within limits."""
    min_count = np.clip(_MIN_TOTAL_CANDIDATES // graph.relation_count, *_MIN_CANDIDATES_RANGE)
    return int(np.clip(graph.get_adjacency(relation).matrix.nnz // 2, min_count, _MAX_CANDIDATES))


def select_likely_heads(feature_union: FeatureUnion) -> EntityMask:
    """Returns the entities to query as heads. In a large graph, those are the known heads and the predicted ones."""
    graph = feature_union.graph
    if graph.entity_count * graph.relation_count <= _MAX_EXHAUSTIVE_HEADS:
        return np.ones(graph.entity_count, bool)
    is_head = feature_union.adjacency.degrees > 0
    is_likely = estimate_missing_degrees(graph, feature_union.relation) > _MIN_MISSING_DEGREE
    if np.sum(graph.degrees[is_head] <= _LOW_DEGREE) > _LOW_DEGREE_HEAD_FRACTION * is_head.sum():
        is_likely |= graph.degrees < _LOW_DEGREE
    return is_likely | is_head


def generate_partner_candidates(
    feature_union: FeatureUnion, entities: EntityIndices, are_tails: bool, allowed: EntityMask, top_k: int
) -> PairKeys:
    """Returns the sorted keys of each entity with its `top_k` new `allowed` partners from each extractor."""
    key_chunks = [np.zeros(0, np.int64)]
    for query in _split_into_queries(entities, are_tails, top_k):
        for scores in feature_union.generate_candidates(query, allowed):
            rows = mx.get_entry_rows(scores)
            top_positions = expand_ranges(scores.indptr[:-1], np.minimum(mx.count_row_entries(scores), top_k)).indices
            entries = argsort_within_segments(rows, scores.data)[top_positions]
            entries = entries[scores.data[entries] > 0]
            key_chunks.append(pair_keys.pack(query.entities[rows[entries]], scores.indices[entries]))
    keys = np.concatenate(key_chunks)
    return pair_keys.sort_unique(pair_keys.reverse(keys) if are_tails else keys)


def generate_pair_candidates(
    feature_union: FeatureUnion, top_k: int, head_mask: EntityMask, tail_mask: EntityMask
) -> PairKeys:
    """Returns the sorted keys of each extractor's `top_k` new pairs over all heads and tails in the masks."""
    heads = np.flatnonzero(head_mask).astype(np.int32)
    top_k_per_head = max(_MIN_CANDIDATES_PER_HEAD, top_k // max(len(heads), 1))
    # A head of low degree is the likeliest to have a missing pair, although its scores are the lowest.
    head_weights = (1 + feature_union.adjacency.degrees).astype(np.float32) ** -0.5
    accumulators: dict[int, _TopKAccumulator] = collections.defaultdict(lambda: _TopKAccumulator(top_k))
    for query in _split_into_queries(heads, False, top_k_per_head):
        matrices = feature_union.generate_candidates(query._replace(is_for_relation=True), tail_mask)
        for matrix_index, scores in enumerate(matrices):
            entry_heads = np.repeat(query.entities, mx.count_row_entries(scores))
            weighted_scores = scores.data * head_weights.take(entry_heads)
            accumulators[matrix_index].add_pairs(entry_heads, scores.indices, weighted_scores)
    key_chunks = [np.zeros(0, np.int64), *(accumulator.keys for accumulator in accumulators.values())]
    return pair_keys.sort_unique(np.concatenate(key_chunks))


def _split_into_queries(entities: EntityIndices, are_tails: bool, top_k: int) -> list[CandidateQuery]:
    return [
        CandidateQuery(entities[start : start + _QUERY_BATCH_SIZE], are_tails, top_k, _COST_PER_CANDIDATE * top_k)
        for start in range(0, len(entities), _QUERY_BATCH_SIZE)
    ]


class _TopKAccumulator:
    """Keeps the k pairs with the highest positive scores. Among ties, earlier pairs are kept."""

    def __init__(self, k: int) -> None:
        self.k = k
        self.keys: PairKeys = np.zeros(0, np.int64)
        self.scores: PairValues = np.zeros(0, np.float32)

    def add_pairs(self, heads: PairIndices, tails: PairIndices, scores: PairValues) -> None:
        threshold = self.scores.min() if len(self.scores) == self.k else 0
        added = np.flatnonzero(scores > threshold)
        self.keys = np.concatenate([self.keys, pair_keys.pack(heads[added], tails[added])])
        self.scores = np.concatenate([self.scores, scores[added]])
        if len(self.scores) > self.k:
            kth_score = np.sort(self.scores)[-self.k]  # `np.partition` is slower with this many ties.
            above, tied = np.flatnonzero(self.scores > kth_score), np.flatnonzero(self.scores == kth_score)
            kept = np.concatenate([above, tied])[: self.k]
            self.keys, self.scores = self.keys[kept], self.scores[kept]
