"""Each entity's nearest neighbors, and the candidate tails that they give a head."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from crvae_jax.graph import matrices as mx
from crvae_jax.ops.tiling import map_tiles, select_by_backend

SPELLING, CONTAINMENT, SHARED_EDGES, LINK = range(4)  # Indices into the last axis of `NeighborTable.similarities`.
_MAX_EDGES = 512  # The number of edges that are gathered for one head.


class NeighborTable(NamedTuple):
    """Each entity's neighbors, the nearest first. It is computed once, in training, and stored with the weights.

    Attributes:
        indices: Entity indices, padded with -1.
        similarities: Four values in [0, 1], or zeros for padding: the cosine of the two names' spelling, the fraction
            of the neighbor's name that the entity's contains, the cosine of their edges, and 1 if an edge joins them.
    """

    indices: Int[np.ndarray | Array, "entities neighbors"]
    similarities: Float[np.ndarray | Array, "entities neighbors 4"]


class Candidates(NamedTuple):
    """A head's candidate tails: its own tails, then its neighbors' tails, then the neighbors themselves.

    Attributes:
        tails: Entity indices with repeats, padded with the entity count.
        sources: For each candidate that an edge gives, 0 if the edge is the head's, and 1 + k if it is neighbor k's.
        first_positions: The position at which each candidate first occurs in `tails`.
        is_new: Whether this is a candidate's first occurrence, and the head has no edge to it.
    """

    tails: Int[Array, "*batch candidates"]
    sources: Int[Array, "*batch edges"]
    first_positions: Int[Array, "*batch candidates"]
    is_new: Bool[Array, "*batch candidates"]

    def gather(self, values: Float[Array, "batch entities"]) -> Float[Array, "batch candidates"]:
        """Each head's `values` at its candidates. Padding gets the last entity's."""
        return jnp.take_along_axis(values, self.tails, axis=1, mode="clip")


class NeighborGraph(NamedTuple):
    """A `NeighborTable` with the known triples as a CSR matrix, whose row is relation * entities + head.

    A symmetric relation's triples appear in both directions.
    """

    table: NeighborTable
    row_starts: Int[Array, " rows_plus_1"]
    tails: Int[Array, " edges"]

    @classmethod
    def from_triples(
        cls, table: NeighborTable, triples: Int[np.ndarray, "triples 3"], symmetric: np.ndarray, entity_count: int
    ) -> "NeighborGraph":
        """An entity that was added after training has no neighbors."""
        if added_count := entity_count - len(table.indices):
            padding = (0, added_count), (0, 0)
            table = NeighborTable(
                np.pad(table.indices, padding, constant_values=-1), np.pad(table.similarities, (*padding, (0, 0)))
            )
        heads, relations, tails = np.concatenate([triples, triples[symmetric[triples[:, 1]], ::-1]]).T
        shape = len(symmetric) * entity_count, entity_count
        adjacency = mx.build_matrix(relations * entity_count + heads, tails, shape)
        padded_tails = np.append(adjacency.indices, np.int32(entity_count))  # JAX cannot index an empty array.
        return jax.device_put(cls._make([table, adjacency.indptr, padded_tails]))

    @property
    def entity_count(self) -> int:
        return len(self.table.indices)

    def count_tails(
        self, heads: Int[np.ndarray | Array, "*batch"], relation: Int[ArrayLike, ""]
    ) -> Int[Array, "*batch"]:
        """Each head's degree in `relation`. A head of -1 gives 0."""
        rows = relation * self.entity_count + heads
        return jnp.where(heads >= 0, self.row_starts[rows + 1] - self.row_starts[rows], 0)

    def collect_candidates(self, heads: Int[Array, " batch"], relations: Int[Array, " batch"]) -> Candidates:
        """Gathers the first `_MAX_EDGES` edges of each head and its neighbors, so a hub costs no more than others."""
        tile_size = select_by_backend(cpu=1, accelerator=2**17)  # Each head needs a buffer over all entities.
        return map_tiles(lambda tile: jax.vmap(self._collect_for_head)(*tile), (heads, relations), tile_size)

    def _collect_for_head(self, head: Int[Array, ""], relation: Int[Array, ""]) -> Candidates:
        neighbors, padding = self.table.indices[head], self.entity_count
        source_entities = jnp.append(head, neighbors)
        degrees = self.count_tails(source_entities, relation)
        ends, edges = jnp.cumsum(degrees), jnp.arange(_MAX_EDGES)
        sources = jnp.searchsorted(ends[:-1], edges, side="right", method="compare_all")
        offsets = self.row_starts[relation * self.entity_count + source_entities] - (ends - degrees)
        edge_tails = jnp.where(edges < ends[-1], self.tails[offsets[sources] + edges], padding)
        tails = jnp.concatenate([edge_tails, jnp.where(neighbors >= 0, neighbors, padding)])

        positions = jnp.arange(len(tails))
        first_positions = jnp.full(padding + 1, len(tails)).at[tails].min(positions)[tails]
        is_new = (first_positions == positions) & (positions >= degrees[0]) & (tails != padding) & (tails != head)
        return Candidates(tails, sources, first_positions, is_new)
