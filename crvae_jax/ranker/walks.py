"""Each entity's walks of one and two edges. A walk from a head and one from a tail that share an end form a path."""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.joins import IndexedMatrix
from crvae_jax.graph.segments import RaggedIndices, argsort_within_segments, expand_ranges
from crvae_jax.ranker.training_graph import NAME_LINK, TrainingGraph, Triple

ABSENT = -1  # The middle entity, and the second relation, of a walk of one edge.
_MAX_FULL_BUDGET_ENTITIES = 2**17  # With more connected entities, each gets fewer two-edge walks.
_MAX_BRANCHES = 32  # Edges followed from one entity.
_MIN_BRANCHES = 4
_DEGREE_DAMPING = 0.4  # The exponent of the degree-weighted path count (Himmelstein et al. 2017).
_START_DEGREE_DAMPING = 0.2

WalkIndices = Int[np.ndarray, " walks"]


class _WalkEdges(NamedTuple):
    """The graph's edges and name links, sorted by source and then by descending `weights / fan_out`.

    Attributes:
        fan_out: The summed weight of the edges with the same source and directed relation, at least 1.
        fan_in: The same for the target.
        weights: The edge's weight, or 1 for a name link.
    """

    sources: Int[np.ndarray, " edges"]
    directed_relations: Int[np.ndarray, " edges"]
    targets: Int[np.ndarray, " edges"]
    fan_out: Float[np.ndarray, " edges"]
    fan_in: Float[np.ndarray, " edges"]
    weights: Float[np.ndarray, " edges"]


class WalkIndex(NamedTuple):
    """Walks grouped by a (row, column) key.

    Attributes:
        counts: The number of walks of each key. Its entry i is group i.
        offsets, walk_ids: Group i consists of `walk_ids[offsets[i] : offsets[i + 1]]`.
    """

    counts: IndexedMatrix
    offsets: Int[np.ndarray, " groups+1"]
    walk_ids: WalkIndices

    @classmethod
    def build(cls, rows: WalkIndices, columns: WalkIndices, shape: tuple[int, int]) -> "WalkIndex":
        keys = pair_keys.pack(rows, columns)
        walk_ids = np.argsort(keys, kind="stable").astype(np.int32)
        group_starts = np.flatnonzero(np.diff(keys[walk_ids], prepend=-1))
        offsets = np.append(group_starts, len(keys)).astype(np.int32)
        first_walks = walk_ids[group_starts]
        row_lengths = np.bincount(rows[first_walks], minlength=shape[0])
        counts = mx.build_from_rows(row_lengths, columns[first_walks], np.diff(offsets), shape[1])
        return cls(IndexedMatrix(counts), offsets, walk_ids)

    def gather_walks(self, groups: Int[np.ndarray, " segments"], max_per_group: int | None = None) -> RaggedIndices:
        """Segment i holds the walk ids of `groups[i]`, or the first `max_per_group` of them."""
        lengths = self.offsets[groups + 1] - self.offsets[groups]
        if max_per_group is not None:
            lengths = np.minimum(lengths, max_per_group)
        segment_ids, positions = expand_ranges(self.offsets[groups], lengths)
        return RaggedIndices(segment_ids, self.walk_ids[positions])


class Walks:
    """A table of walks. The *metapath* of a walk is its sequence of directed relations.

    Name links count as two further directed relations: `name_relation` leads from a name to one whose every word
    it has, and `name_relation + 1` leads back.

    Attributes:
        starts, middles, ends: Each walk's entities.
        metapaths: Each walk's metapath id.
        edge_weights: The product of the weights of each walk's edges.
        weights: That product · (the fan-out at its start)^-0.2 · (the product of its other fan-ins and fan-outs)^-0.4.
        first_relations, second_relations: Each metapath's directed relations.
        metapath_sizes: The number of walks of each metapath.
    """

    def __init__(self, graph: TrainingGraph) -> None:
        self.entity_count = graph.entity_count
        self.name_relation = 2 * graph.relation_count
        edges = _collect_edges(graph, self.name_relation)
        connected_count = int(np.count_nonzero(graph.degrees))
        budget_fraction = _MAX_FULL_BUDGET_ENTITIES / max(connected_count, _MAX_FULL_BUDGET_ENTITIES)
        max_count = math.ceil(budget_fraction * graph.budget.walks)
        first, second = _select_two_edge_walks(edges, graph.entity_count, max_count)

        self.starts: WalkIndices = np.concatenate([edges.sources, edges.sources[first]])
        no_middles = np.full(len(edges.sources), ABSENT, np.int32)
        self.middles: WalkIndices = np.concatenate([no_middles, edges.targets[first]])
        self.ends: WalkIndices = np.concatenate([edges.targets, edges.targets[second]])

        start_degrees = np.concatenate([edges.fan_out, edges.fan_out[first]])
        two_edge_products = edges.fan_in[first] * edges.fan_out[second] * edges.fan_in[second]
        degree_products = np.concatenate([edges.fan_in, two_edge_products])
        self.edge_weights = np.concatenate([edges.weights, edges.weights[first] * edges.weights[second]])
        self.weights = self.edge_weights * degree_products**-_DEGREE_DAMPING * start_degrees**-_START_DEGREE_DAMPING

        # A metapath's key is (second relation + 1) * radix + first relation.
        radix = np.int64(self.name_relation + 2)
        two_edge_keys = (edges.directed_relations[second] + 1) * radix + edges.directed_relations[first]
        walk_keys = np.concatenate([edges.directed_relations, two_edge_keys])
        metapath_keys, metapaths, self.metapath_sizes = np.unique(walk_keys, return_inverse=True, return_counts=True)
        self.metapaths: WalkIndices = metapaths.astype(np.int32)
        self.first_relations: Int[np.ndarray, " metapaths"] = metapath_keys % radix
        self.second_relations: Int[np.ndarray, " metapaths"] = metapath_keys // radix - 1

    @functools.cached_property
    def by_start(self) -> WalkIndex:
        """Grouped by (start, end). Within a group, walks of one edge come first."""
        return WalkIndex.build(self.starts, self.ends, (self.entity_count, self.entity_count))

    @functools.cached_property
    def by_metapath(self) -> WalkIndex:
        """Grouped by (metapath, end)."""
        return WalkIndex.build(self.metapaths, self.ends, (len(self.metapath_sizes), self.entity_count))

    @functools.cached_property
    def group_weights(self) -> Float[np.ndarray, " groups"]:
        """The sum of `weights` in each group of `by_metapath`."""
        cumulative = np.concatenate([[0], np.cumsum(self.weights[self.by_metapath.walk_ids], dtype=np.float64)])
        return np.diff(cumulative[self.by_metapath.offsets])

    def get_triples(self, graph: TrainingGraph, walk: int) -> list[Triple]:
        """Returns the triples and name links that `walk` traverses, in order."""

        def edge_to_triple(source: int, directed_relation: int, target: int) -> Triple:
            if directed_relation == self.name_relation:
                return source, NAME_LINK, target
            if directed_relation == self.name_relation + 1:
                return target, NAME_LINK, source
            return graph.edge_to_triple(source, directed_relation, target)

        start, middle, end = int(self.starts[walk]), int(self.middles[walk]), int(self.ends[walk])
        first_relation = int(self.first_relations[self.metapaths[walk]])
        if middle == ABSENT:
            return [edge_to_triple(start, first_relation, end)]
        second_relation = int(self.second_relations[self.metapaths[walk]])
        return [edge_to_triple(start, first_relation, middle), edge_to_triple(middle, second_relation, end)]


def _collect_edges(graph: TrainingGraph, name_relation: int) -> _WalkEdges:
    """Name links between two isolated entities are left out."""
    containing, contained = mx.get_entry_rows(graph.names.name_links.matrix), graph.names.name_links.columns
    is_connected = graph.degrees[containing] + graph.degrees[contained] > 0
    containing, contained = containing[is_connected], contained[is_connected]
    name_relations = np.repeat(name_relation + np.arange(2, dtype=np.int32), len(containing))
    sources = np.concatenate([graph.edges.sources, containing, contained])
    targets = np.concatenate([graph.edges.targets, contained, containing])
    directed_relations = np.concatenate([graph.edges.directed_relations, name_relations])
    weights = np.concatenate([graph.edges.weights, np.ones(len(name_relations), np.float32)])

    def count_edges_at(endpoints: Int[np.ndarray, " edges"]) -> Float[np.ndarray, " edges"]:
        keys = pair_keys.pack(endpoints, directed_relations)
        _, group_ids = np.unique(keys, return_inverse=True)
        return np.maximum(np.bincount(group_ids, weights), 1).astype(np.float32)[group_ids]

    edges = _WalkEdges(sources, directed_relations, targets, count_edges_at(sources), count_edges_at(targets), weights)
    order = argsort_within_segments(sources, weights / edges.fan_out)
    return _WalkEdges(*(column[order] for column in edges))


def _select_two_edge_walks(edges: _WalkEdges, entity_count: int, max_count: int) -> tuple[WalkIndices, WalkIndices]:
    """Returns the first and second edge of each entity's `max_count` non-backtracking walks of lowest fan-out."""
    degrees = np.bincount(edges.sources, minlength=entity_count)
    edge_offsets = np.cumsum(degrees) - degrees
    first_branches = np.minimum(degrees, _MAX_BRANCHES)
    first = expand_ranges(edge_offsets, first_branches).indices
    middles = edges.targets[first]
    # Enumerate about four times the walks that are kept: the more first edges, the fewer second edges after each.
    branch_limits = 4 * max_count // first_branches[edges.sources[first]]
    second_branches = np.minimum(degrees[middles], branch_limits.clip(_MIN_BRANCHES, _MAX_BRANCHES))
    segment_ids, second = expand_ranges(edge_offsets[middles], second_branches)
    first = first[segment_ids]
    is_non_backtracking = edges.targets[second] != edges.sources[first]
    first, second = first[is_non_backtracking], second[is_non_backtracking]

    priorities = edges.weights[first] * edges.weights[second] / (edges.fan_out[first] * edges.fan_out[second])
    order = argsort_within_segments(edges.sources[first], priorities)
    walk_counts = np.bincount(edges.sources[first], minlength=entity_count)
    walk_offsets = np.cumsum(walk_counts) - walk_counts
    kept = order[expand_ranges(walk_offsets, np.minimum(walk_counts, max_count)).indices]
    return first[kept], second[kept]
