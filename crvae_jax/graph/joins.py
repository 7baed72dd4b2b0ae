"""Batched intersection of sparse rows, at a cost proportional to the shorter row of each pair."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.matrices import Matrix
from crvae_jax.graph.segments import RaggedIndices, Segments
from crvae_jax.graph.shapes import PairIndices, PairKeys, PairMask, PairValues

_HASH_MULTIPLIER = np.int32(40_503_001)  # Odd, so that multiplying by it permutes the slots.
_FILTER_SLOTS_PER_ENTRY = 8  # Gives a false-positive rate of about 10%.
_MAX_FILTER_SLOTS = 2**25

MatchIndices = Int[np.ndarray, " matches"]


class IndexedMatrix:
    """A CSR matrix with fast lookup by (row, column). Derived arrays are cached, so it must not be modified.

    Attributes:
        degrees: The number of entries in each row.
        columns: Each entry's column, ascending within a row.
        values: Each entry's value.
    """

    def __init__(self, matrix: Matrix) -> None:
        matrix.sort_indices()
        self.matrix = matrix
        self.degrees: Int[np.ndarray, " rows"] = mx.count_row_entries(matrix)
        self.columns: Int[np.ndarray, " entries"] = matrix.indices
        self.values: Float[np.ndarray, " entries"] = matrix.data

    @functools.cached_property
    def transposed(self) -> "IndexedMatrix":
        return IndexedMatrix(mx.transpose(self.matrix))

    @functools.cached_property
    def row_maxima(self) -> Float[np.ndarray, " rows"]:
        return mx.compute_row_maxima(self.matrix)

    @functools.cached_property
    def row_sums(self) -> Float[np.ndarray, " rows"]:
        return self.matrix.sum(axis=1)

    def get_row_columns(self, row: int) -> Int[np.ndarray, " degree"]:
        return self.columns[self.matrix.indptr[row] : self.matrix.indptr[row + 1]]

    def find_entries(self, rows: PairIndices, columns: PairIndices) -> RaggedIndices:
        """Segment i holds the entry index of (rows[i], columns[i]), or is empty if that entry is not stored."""
        entry_keys, bloom_filter = self._lookup_tables
        (candidates,) = bloom_filter.take(_hash_coordinates(rows, columns, len(bloom_filter))).nonzero()
        query_keys = pair_keys.pack(rows.take(candidates), columns.take(candidates))
        entries = entry_keys.searchsorted(query_keys)
        is_stored = entry_keys.take(entries, mode="clip") == query_keys
        return RaggedIndices(candidates[is_stored], entries[is_stored])

    def get_values(self, rows: PairIndices, columns: PairIndices) -> PairValues:
        """Returns `matrix[rows, columns]`."""
        stored, entries = self.find_entries(rows, columns)
        values = np.zeros(len(rows), np.float32)
        values[stored] = self.values[entries]
        return values

    @functools.cached_property
    def _lookup_tables(self) -> tuple[PairKeys, Bool[np.ndarray, " slots"]]:
        """The entries' sorted pair keys, and a Bloom filter with one hash that rejects most absent coordinates."""
        rows = mx.get_entry_rows(self.matrix)
        slot_count = min(2 ** (_FILTER_SLOTS_PER_ENTRY * len(rows)).bit_length(), _MAX_FILTER_SLOTS)
        bloom_filter = np.zeros(slot_count, bool)
        bloom_filter[_hash_coordinates(rows, self.columns, slot_count)] = True
        return pair_keys.pack(rows, self.columns), bloom_filter


def _hash_coordinates(rows: PairIndices, columns: PairIndices, slot_count: int) -> PairIndices:
    """`slot_count` must be a power of two."""
    return (rows * _HASH_MULTIPLIER + columns) & (slot_count - 1)


class Matches(NamedTuple):
    """The result of `join_rows`. A match is a column in which both rows of a pair have an entry.

    Attributes:
        by_pair: Assigns each match to its pair of rows.
        left_entries: Each match's entry index in the left matrix.
        right_entries: Each match's entry index in the right matrix.
    """

    by_pair: Segments
    left_entries: MatchIndices
    right_entries: MatchIndices


def join_rows(left: IndexedMatrix, right: IndexedMatrix, left_rows: PairIndices, right_rows: PairIndices) -> Matches:
    """Intersects row `left_rows[i]` of `left` with row `right_rows[i]` of `right`, for each pair i.

    The matches of one pair are contiguous and sorted by column. The pairs are in no particular order.
    """
    is_left_shorter = left.degrees.take(left_rows) <= right.degrees.take(right_rows)
    direct = _scan_left_rows(left, right, left_rows, right_rows, is_left_shorter)
    swapped = _scan_left_rows(right, left, right_rows, left_rows, ~is_left_shorter)
    return Matches(
        by_pair=Segments(np.concatenate([direct.by_pair.ids, swapped.by_pair.ids]), len(left_rows)),
        left_entries=np.concatenate([direct.left_entries, swapped.right_entries]),
        right_entries=np.concatenate([direct.right_entries, swapped.left_entries]),
    )


def _scan_left_rows(
    left: IndexedMatrix, right: IndexedMatrix, left_rows: PairIndices, right_rows: PairIndices, mask: PairMask
) -> Matches:
    """Joins the pairs in `mask` by looking up each column of the left row in the right row."""
    (pair_ids,) = mask.nonzero()
    if not len(pair_ids):
        return Matches(Segments(pair_ids, len(mask)), pair_ids, pair_ids)
    segment_ids, left_entries = mx.gather_row_entries(left.matrix, left_rows.take(pair_ids))
    probed_rows = right_rows.take(pair_ids).take(segment_ids)
    matched, right_entries = right.find_entries(probed_rows, left.columns.take(left_entries))
    by_pair = Segments(pair_ids.take(segment_ids.take(matched)), len(mask))
    return Matches(by_pair, left_entries.take(matched), right_entries)
