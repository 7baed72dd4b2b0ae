"""The user's similarity matrices: nearest neighbours for the ranker, and an embedding for the generator."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from crvae_jax.data.vocabulary import Vocabulary
from crvae_jax.errors import InputError
from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.io.similarity import SimilarityTable
from crvae_jax.ops.norms import normalize_rows

EMBEDDING_DIMENSION = 64
_NEIGHBOR_COUNT = 40
_DIAGONAL_TOLERANCE = 1.01


class Similarity(NamedTuple):
    """Entry i says that `neighbors[i]` is among the nearest neighbours of `entities[i]`, with a value in (0, 1]."""

    name: str
    entities: Int[np.ndarray, " entries"]
    neighbors: Int[np.ndarray, " entries"]
    values: Float[np.ndarray, " entries"]

    def build_matrix(self, entity_count: int) -> mx.Matrix:
        return mx.build_square_matrix(self.entities, self.neighbors, entity_count, self.values)


def resolve_similarity(table: SimilarityTable, vocabulary: Vocabulary) -> Similarity:
    """Keeps each entity's nearest neighbours, and divides the values by their maximum if that is above 1.

    An entry also stands for its reverse. One that is not positive means "not similar".
    """
    indices = np.array([*map(vocabulary.require, table.mentions)], np.int32)
    rows, columns = indices[table.rows], indices[table.columns]
    entries = np.flatnonzero((rows != columns) & (table.values > 0))
    if not len(entries):
        raise InputError(f"The similarity {table.name!r} has no positive value between two different entities.")
    _check_diagonal(table, int(entries[table.values[entries].argmax()]), len(entries))
    # Two spellings of one entity would give duplicate entries, which a sparse matrix sums.
    entries = entries[np.unique(pair_keys.pack(rows[entries], columns[entries]), return_index=True)[1]]
    matrix = mx.build_square_matrix(rows[entries], columns[entries], len(vocabulary), table.values[entries])
    nearest = mx.select_top_k_per_row(matrix.maximum(matrix.T), _NEIGHBOR_COUNT)
    values = nearest.data / np.maximum(nearest.data.max(), 1)
    return Similarity(table.name, mx.get_entry_rows(nearest), nearest.indices, values)


def _check_diagonal(table: SimilarityTable, max_entry: int, positive_count: int) -> None:
    """Rejects distances and mistyped values, which exceed the diagonal. A sparse matrix may leave its diagonal at 0."""
    diagonal = table.values[table.rows == table.columns]
    if len(diagonal) < len(table.mentions) or (not diagonal.any() and 2 * positive_count < len(table.values)):
        return
    if table.values[max_entry] > _DIAGONAL_TOLERANCE * diagonal.max():
        first, second = (table.mentions[side[max_entry]].name for side in (table.rows, table.columns))
        raise InputError(
            f"In the similarity {table.name!r}, {first!r} and {second!r} have {table.values[max_entry]:g}, but no "
            f"entity has more than {diagonal.max():g} with itself. Convert distances to similarities, correct that "
            "value, or fill the diagonal with the highest similarity."
        )


def embed_similarity(similarity: Similarity, entity_count: int) -> Float[np.ndarray, "entities dim"]:
    """Returns unit vectors that are close for similar entities, and zeros for an entity outside the matrix.

    They are a random projection of two steps of a random walk, whose transition weights are the squared
    similarities. Each entity's self-loop has the weight of its nearest neighbour.
    """
    weights = similarity.build_matrix(entity_count).power(2)
    weights = weights + sparse.diags_array(mx.compute_row_maxima(weights))
    transitions = mx.scale_matrix(weights, rows=1 / np.maximum(weights.sum(axis=1), 1e-30))
    projection = np.random.default_rng(0).standard_normal((entity_count, EMBEDDING_DIMENSION), np.float32)
    return normalize_rows(transitions @ (transitions @ projection))
