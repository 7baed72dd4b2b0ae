"""Combines all feature extractors of one relation into the networks' input matrix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.shapes import EntityMask, PairIndices, PairKeys
from crvae_jax.ranker import features
from crvae_jax.ranker.features.base import FeatureExtractor
from crvae_jax.ranker.retrieval import CandidateQuery
from crvae_jax.ranker.training_graph import TrainingGraph

_CHUNK_SIZE = 8000  # Pairs whose joins fit the CPU cache. With a power of two, transposing a chunk thrashes it.

FeatureMatrix = Float[np.ndarray, "pairs features"]


class FeatureBlock(NamedTuple):
    """One extractor, applied in one direction, and its columns in the feature matrix.

    Attributes:
        is_inverse: Whether the extractor's sources are the tails, and its targets the heads.
        evidence_columns: The columns of `extractor.evidence_features`.
        columns: Those columns, followed by the columns of `extractor.context_features`.
    """

    extractor: FeatureExtractor
    is_inverse: bool
    evidence_columns: slice
    columns: slice

    def orient_pairs(self, heads: PairIndices, tails: PairIndices) -> tuple[PairIndices, PairIndices]:
        """Returns the extractor's sources and targets."""
        return (tails, heads) if self.is_inverse else (heads, tails)


class _CachedFeatures(NamedTuple):
    sorted_keys: PairKeys
    features: FeatureMatrix


def get_feature_schema() -> list[tuple[str, int, bool, list[str]]]:
    """Returns what a fitted ranker depends on: each extractor's name, version, directionality and feature names."""
    return [
        (extractor.name, extractor.version, extractor.is_bidirectional, list(extractor.get_feature_names()))
        for extractor in features.FEATURE_EXTRACTORS
    ]


class FeatureUnion:
    """The feature extractors of one relation. Its methods may be called from several threads."""

    def __init__(self, graph: TrainingGraph, relation: int) -> None:
        self.graph = graph
        self.relation = relation
        self.adjacency = graph.get_adjacency(relation)
        self.inverse_adjacency = graph.get_inverse_adjacency(relation)
        self.blocks: list[FeatureBlock] = []
        self.feature_count = 0
        inverse_relation = int(graph.inverse_relations[relation])
        for extractor_class in features.FEATURE_EXTRACTORS:
            extractors = extractor_class.create_all(graph, relation)
            for extractor in extractors:
                self._append_block(extractor, is_inverse=False)
            if extractor_class.is_bidirectional:
                if not graph.is_symmetric(relation):
                    extractors = extractor_class.create_all(graph, inverse_relation)
                for extractor in extractors:
                    self._append_block(extractor, is_inverse=True)
        self._cache = _CachedFeatures(np.zeros(0, np.int64), np.zeros((0, self.feature_count), np.float32))

    def _append_block(self, extractor: FeatureExtractor, is_inverse: bool) -> None:
        start = self.feature_count
        self.feature_count += len(extractor.get_feature_names())
        evidence_columns = slice(start, start + len(extractor.evidence_features))
        self.blocks.append(FeatureBlock(extractor, is_inverse, evidence_columns, slice(start, self.feature_count)))

    def compute_features(self, keys: PairKeys) -> FeatureMatrix:
        """Returns a new array with a row for each key.

        The latest result of at most `_CHUNK_SIZE` rows is cached, because a ranking's top pairs are requested again
        for their explanations. The cache needs no lock: it is read once per call and replaced in one assignment,
        its arrays are private copies that are never modified, and a row depends only on its key.
        """
        cache = self._cache
        if len(keys) <= len(cache.sorted_keys) and pair_keys.isin_sorted(keys, cache.sorted_keys).all():
            return cache.features[cache.sorted_keys.searchsorted(keys)]
        result = np.empty((len(keys), self.feature_count), np.float32)
        for start in range(0, len(keys), _CHUNK_SIZE):
            result[start : start + _CHUNK_SIZE] = self._compute_chunk(keys[start : start + _CHUNK_SIZE])
        if len(keys) <= _CHUNK_SIZE:
            order = keys.argsort()
            self._cache = _CachedFeatures(keys[order], result[order])
        return result

    def _compute_chunk(self, keys: PairKeys) -> FeatureMatrix:
        heads, tails = pair_keys.unpack(keys)
        result = np.empty((len(keys), self.feature_count), np.float32, order="F")  # Each column is contiguous.
        for block in self.blocks:
            values = block.extractor.compute_features(*block.orient_pairs(heads, tails))
            for column, name in enumerate(block.extractor.get_feature_names(), block.columns.start):
                result[:, column] = values[name]
        return result

    def generate_candidates(self, query: CandidateQuery, allowed: EntityMask) -> Iterator[mx.Matrix]:
        """Yields each extractor's `[query entities, partners]` score matrices. Targets are the relation's tails.

        Known pairs, self-pairs and partners outside `allowed` get the score 0.
        """
        adjacency = self.inverse_adjacency if query.are_targets else self.adjacency
        for block in self.blocks:
            block_query = query._replace(are_targets=query.are_targets != block.is_inverse)
            for scores in block.extractor.generate_candidates(block_query):
                entities = np.repeat(query.entities, mx.count_row_entries(scores))
                scores.data = np.where(allowed.take(scores.indices) & (entities != scores.indices), scores.data, 0)
                scores.data[adjacency.find_entries(entities, scores.indices).segment_ids] = 0
                yield scores
