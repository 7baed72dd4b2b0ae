"""The graph that feature extractors read, and the data that all relations share."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.joins import IndexedMatrix
from crvae_jax.graph.shapes import RelationMask
from crvae_jax.graph.triples import Triples, TripleSet, pack_triples
from crvae_jax.ranker import similarity
from crvae_jax.ranker.memoization import Memoizing

Triple = tuple[int, int, int]
NAME_LINK = -1  # A pseudo-relation: (h, NAME_LINK, t) means that h's name has every word of t's name.
MAX_MAIN_RELATIONS = 8
_CACHED_ADJACENCY_MATRICES = 64


class NameFeatures(Memoizing):
    """What the entities' names, texts and given similarities say, independently of any triple.

    Attributes:
        spelling_similarity, vector_similarity, containment, text_similarity: The matrices of `NameSimilarity`, indexed.
        words: A binary `[entities, words]` matrix.
        vectors: The name vectors, centred and of unit length.
        text_words: Like `words`, for each entity's synonyms and description. None if training had no such texts.
        given_similarities: Each entity's nearest neighbours in each of the user's similarity matrices, by its name.
        name_links: The entries of `containment` at which the row's name has every word of the column's.
    """

    def __init__(
        self,
        name_similarity: similarity.NameSimilarity,
        words: mx.Matrix,
        vectors: Float[np.ndarray, "entities dim"],
        text_words: mx.Matrix | None = None,
        given_similarities: Mapping[str, mx.Matrix] | None = None,
    ) -> None:
        super().__init__()
        self.spelling_similarity = IndexedMatrix(name_similarity.spelling)
        self.vector_similarity = IndexedMatrix(name_similarity.vectors)
        self.containment = IndexedMatrix(name_similarity.contains)
        self.words = IndexedMatrix(words)
        self.vectors = vectors
        self.text_similarity = IndexedMatrix(name_similarity.texts)
        self.text_words = None if text_words is None else IndexedMatrix(text_words)
        self.given_similarities = {name: IndexedMatrix(x) for name, x in (given_similarities or {}).items()}
        containing, contained = mx.get_entry_rows(self.containment.matrix), self.containment.columns
        word_counts = self.words.degrees[contained]
        is_link = (mx.compute_sparse_dots(words, words, containing, contained) == word_counts) & (word_counts > 0)
        self.name_links = IndexedMatrix(mx.build_square_matrix(containing[is_link], contained[is_link], len(vectors)))


class FeatureBudget(NamedTuple):
    """Limits on the cost of feature extraction. The fields are those of `config.ranker` with the same names.

    Attributes:
        ease_columns: The number of targets that EASE models for each directed relation.
        rules: The number of path rules for each relation.
        answers: The number of candidates that each extractor generates for a query entity.
        walks: The number of two-edge walks from each entity that path rules are matched against.
        diffusion: The dimension of `Diffusion`'s vectors. With 0, that extractor is not used.
        query_negatives: The number of hard negatives that each extractor generates for a sampled entity in training.
    """

    ease_columns: int
    rules: int
    answers: int
    walks: int
    diffusion: int
    query_negatives: int


class Edges(NamedTuple):
    """An edge list, sorted by directed relation, source and target. The weights are in (0, 1]."""

    sources: Int[np.ndarray, " edges"]
    directed_relations: Int[np.ndarray, " edges"]
    targets: Int[np.ndarray, " edges"]
    weights: Float[np.ndarray, " edges"]


class EntityAttributes(NamedTuple):
    """An *attribute* of an entity is the (directed relation, target) of one of its edges, or a word of its name.

    Only attributes that at least two entities have are kept.

    Attributes:
        incidence: An `[entities, attributes]` matrix with the weight of each edge, and 1 for a word.
        directed_relations: Each attribute's directed relation, or -1 for a word.
        targets: Each attribute's target, or -1 for a word.
    """

    incidence: IndexedMatrix
    directed_relations: Int[np.ndarray, " attributes"]
    targets: Int[np.ndarray, " attributes"]


class TrainingGraph(Memoizing):
    """Triples as a directed multigraph, whose *edges* go from a *source* to a *target* entity.

    A triple (h, r, t) gives two edges: h → t in directed relation r, and t → h in the inverse of r. That inverse
    is r + `relation_count`, or r itself if r is symmetric.

    Args:
        triples: The triples that features may read.
        symmetric: Whether each relation is symmetric.
        names: The features of the entities' names.
        main_relations: The relations in which an entity's degrees are features. They act as its type.
        budget: Limits on the cost of feature extraction.
        weights: The weight of each of `triples`, in (0, 1]. By default, 1.
        negated: The triples that are known to be false. None if training had none.

    Attributes:
        inverse_relations: The inverse of each directed relation.
        degrees: Each entity's number of outgoing edges, in all directed relations.
    """

    def __init__(
        self,
        triples: TripleSet,
        symmetric: RelationMask,
        names: NameFeatures,
        main_relations: Int[np.ndarray, " main_relations"],
        budget: FeatureBudget,
        weights: Float[np.ndarray, " triples"] | None = None,
        negated: TripleSet | None = None,
    ) -> None:
        super().__init__()
        self.names = names
        self.main_relations = main_relations
        self.budget = budget
        self.entity_count = len(names.vectors)
        self.relation_count = len(symmetric)
        relations = np.arange(self.relation_count)
        inverses = np.where(symmetric, relations, relations + self.relation_count)
        self.inverse_relations: Int[np.ndarray, " directed_relations"] = np.concatenate([inverses, relations])
        self.edges = _build_edges(triples.array, weights, self.inverse_relations)
        self.negated_edges = None if negated is None else _build_edges(negated.array, None, self.inverse_relations)
        self.degrees: Int[np.ndarray, " entities"] = np.bincount(self.edges.sources, minlength=self.entity_count)
        # Caching a bound method would create a reference cycle, which delays freeing the graph.
        build_adjacency = functools.partial(_build_adjacency, self.edges, self.entity_count)
        self._get_cached_adjacency = functools.lru_cache(_CACHED_ADJACENCY_MATRICES)(build_adjacency)

    def get_adjacency(self, directed_relation: int) -> IndexedMatrix:
        """Returns the `[sources, targets]` matrix of one directed relation's edge weights."""
        return self._get_cached_adjacency(directed_relation)

    def build_negated_adjacency(self, directed_relation: int) -> IndexedMatrix:
        """Returns the binary `[sources, targets]` matrix of one directed relation's negated edges."""
        assert self.negated_edges is not None
        return _build_adjacency(self.negated_edges, self.entity_count, directed_relation)

    def get_inverse_adjacency(self, directed_relation: int) -> IndexedMatrix:
        """Returns the transpose of `get_adjacency(directed_relation)`."""
        return self.get_adjacency(int(self.inverse_relations[directed_relation]))

    def is_symmetric(self, relation: int) -> bool:
        return bool(self.inverse_relations[relation] == relation)

    def edge_to_triple(self, source: int, directed_relation: int, target: int) -> Triple:
        if directed_relation < self.relation_count:
            return source, directed_relation, target
        return target, directed_relation - self.relation_count, source

    def attribute_to_triple(self, entity: int, attribute: int) -> Triple:
        """Returns the triple that gives `entity` the `attribute`, which must not be a word."""
        attributes = self.attributes
        directed_relation = int(attributes.directed_relations[attribute])
        return self.edge_to_triple(entity, directed_relation, int(attributes.targets[attribute]))

    @functools.cached_property
    def attributes(self) -> EntityAttributes:
        edge_keys = pair_keys.pack(self.edges.directed_relations, self.edges.targets)
        keys, columns, counts = np.unique(edge_keys, return_inverse=True, return_counts=True)
        shape = self.entity_count, len(keys)
        edge_incidence = mx.build_matrix(self.edges.sources, columns, shape, self.edges.weights)[:, counts > 1]
        word_incidence = self.names.words.matrix[:, self.names.words.transposed.degrees > 1]
        directed_relations, targets = pair_keys.unpack(keys[counts > 1])
        word_padding = np.full(word_incidence.shape[1], -1)
        return EntityAttributes(
            incidence=IndexedMatrix(sparse.hstack([edge_incidence, word_incidence], format="csr")),
            directed_relations=np.append(directed_relations, word_padding),
            targets=np.append(targets, word_padding),
        )

    @functools.cached_property
    def neighbor_similarity(self) -> IndexedMatrix:
        """Each entity's nearest entities, by the TF-IDF cosine of their edges' (directed relation, target)."""
        _, columns = np.unique(pair_keys.pack(self.edges.directed_relations, self.edges.targets), return_inverse=True)
        shape = self.entity_count, int(columns.max(initial=0)) + 1
        incidence = mx.build_matrix(self.edges.sources, columns, shape, self.edges.weights)
        return IndexedMatrix(similarity.compute_neighbor_similarity(incidence))


def _build_edges(
    triples: Triples,
    weights: Float[np.ndarray, " triples"] | None,
    inverse_relations: Int[np.ndarray, " directed_relations"],
) -> Edges:
    """`triples` must hold at most one direction of a symmetric relation's pair."""
    inverses = triples[:, ::-1].copy()
    inverses[:, 1] = inverse_relations[triples[:, 1]]
    edges = np.concatenate([triples, inverses])
    order = np.argsort(pack_triples(edges), kind="stable")
    edge_weights = np.ones(len(edges), np.float32) if weights is None else np.tile(weights, 2)[order]
    return Edges(edges[order, 0], edges[order, 1], edges[order, 2], edge_weights)


def _build_adjacency(edges: Edges, entity_count: int, directed_relation: int) -> IndexedMatrix:
    bounds = np.array([directed_relation, directed_relation + 1], edges.directed_relations.dtype)
    start, end = edges.directed_relations.searchsorted(bounds)
    degrees = np.bincount(edges.sources[start:end], minlength=entity_count)
    return IndexedMatrix(mx.build_from_rows(degrees, edges.targets[start:end], edges.weights[start:end], entity_count))


def select_main_relations(triples: TripleSet, relation_count: int) -> Int[np.ndarray, " main_relations"]:
    """Returns the `MAX_MAIN_RELATIONS` relations with the most triples."""
    return np.argsort(-triples.count_by_relation(relation_count), kind="stable")[:MAX_MAIN_RELATIONS]
