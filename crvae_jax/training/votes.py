"""Finds each entity's nearest neighbors, and fits the weights of their votes on the validation triples."""

import jax
import numpy as np
from ml_collections import ConfigDict

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.segments import argsort_within_segments, number_within_segments
from crvae_jax.models.likelihoods import get_likelihood
from crvae_jax.models.likelihoods.softmax.vote_fitting import fit_vote_params
from crvae_jax.models.neighbors import NeighborGraph, NeighborTable
from crvae_jax.ops import devices
from crvae_jax.ranker.training_graph import NameFeatures, TrainingGraph
from crvae_jax.run import TrainingData, Weights, assemble_model
from crvae_jax.training.ranker import build_graph

_NEIGHBOR_COUNT = 32
_COUNTS_BY_SIMILARITY = (12, 4, 16, 6)  # In the order of `NeighborTable.similarities`.
_MIN_TRIPLES = 1000  # For a smaller table, compiling the fit would be a large part of the training time.
_MAX_TRIPLES = 4096
_MAX_LOGITS = 2**30  # Each triple costs a softmax over all entities.


def can_fit_votes(training: TrainingData, config: ConfigDict) -> bool:
    has_density = get_likelihood(config.model.likelihood).has_closed_form_density
    is_shared_network = config.model.conditional and not config.model.per_relation
    return has_density and is_shared_network and len(training.validation) >= _MIN_TRIPLES


def add_votes(weights: Weights, training: TrainingData, names: NameFeatures, config: ConfigDict) -> Weights:
    """The network's `weights` with a neighbor table, which no validation triple affects, and `params["votes"]`."""
    dataset, entity_count = training.dataset, len(training.vectors)
    remaining = dataset.remove_facts(training.validation.array)
    table = build_neighbor_table(build_graph(dataset, remaining.canonical_triples, names, np.arange(0), config, False))
    visible = dataset.oriented_triples - training.validation
    model = assemble_model(config, weights, dataset, training.vectors, visible)
    graph = NeighborGraph.from_triples(table, visible.array, dataset.properties.symmetric, entity_count)
    rng = np.random.default_rng(config.seed)
    triples = rng.permutation(training.validation.array)[: min(_MAX_TRIPLES, _MAX_LOGITS // entity_count)]
    params = jax.tree.map(devices.broadcast_from_first_process, fit_vote_params(model, graph, triples, rng))
    return weights._replace(params=weights.params | {"votes": params}, neighbors=table)


def build_neighbor_table(graph: TrainingGraph) -> NeighborTable:
    """Merges the rankings by spelling, containment, shared edges and links through reciprocal rank fusion."""
    edges, entity_count = graph.edges, graph.entity_count
    # A link is more specific if its source has few others in that directed relation.
    _, groups, group_sizes = np.unique(
        pair_keys.pack(edges.directed_relations, edges.sources), return_inverse=True, return_counts=True
    )
    links = mx.build_square_matrix(edges.sources, edges.targets, entity_count, 1 / group_sizes[groups])
    similarities = [
        x.matrix for x in (graph.names.spelling_similarity, graph.names.containment, graph.neighbor_similarity)
    ]
    scores = map(_compute_reciprocal_ranks, [*similarities, links], _COUNTS_BY_SIMILARITY)
    fused = mx.select_top_k_per_row(sum(scores, start=mx.Matrix(links.shape, dtype=np.float32)), _NEIGHBOR_COUNT)

    rows, ranks = mx.get_entry_rows(fused), _rank_row_entries(fused)
    shape = entity_count, _NEIGHBOR_COUNT
    table = NeighborTable(np.full(shape, -1, np.int32), np.zeros((*shape, len(_COUNTS_BY_SIMILARITY)), np.float16))
    table.indices[rows, ranks] = fused.indices
    for kind, matrix in enumerate([*similarities, links > 0]):
        table.similarities[rows, ranks, kind] = mx.get_values(matrix, rows, fused.indices)
    return jax.device_put(table)  # Each `NeighborGraph` then shares it, instead of holding a copy.


def _compute_reciprocal_ranks(similarity: mx.Matrix, count: int) -> mx.Matrix:
    """Gives each row's `count` largest entries a score that falls from 1 to about 1 / 4 with their rank."""
    top = mx.select_top_k_per_row(similarity, count)
    top.data = (count / (count + 3 * _rank_row_entries(top))).astype(np.float32)
    return top


def _rank_row_entries(matrix: mx.Matrix) -> np.ndarray:
    """Each stored entry's rank within its row, where the largest has rank 0."""
    rows, ranks = mx.get_entry_rows(matrix), np.empty(matrix.nnz, np.int32)
    ranks[argsort_within_segments(rows, matrix.data)] = number_within_segments(rows)
    return ranks
