"""A query for candidates, and two ways for a feature extractor to answer it from sparse matrices."""

from typing import NamedTuple

import numpy as np

from crvae_jax.graph import matrices as mx
from crvae_jax.graph.joins import IndexedMatrix
from crvae_jax.graph.segments import argsort_within_segments
from crvae_jax.graph.shapes import EntityIndices


class CandidateQuery(NamedTuple):
    """A request for each entity's likely *partners*: the entities at the other end of a new edge.

    Attributes:
        entities: The query entities.
        are_targets: If true, `entities` are targets and their partners are sources. Otherwise the reverse.
        top_k: About how many partners of each entity the caller keeps.
        max_cost: About how many multiplications may be spent on each entity.
        is_for_relation: Whether the caller keeps only the top pairs over all of a relation's likely heads.
    """

    entities: EntityIndices
    are_targets: bool
    top_k: int
    max_cost: int
    is_for_relation: bool = False


def retrieve_product_rows(
    source_factors: IndexedMatrix, target_factors: IndexedMatrix, query: CandidateQuery, exponent: int = 1
) -> mx.Matrix:
    """Returns the query's rows of `source_factors**exponent @ (target_factors**exponent).T`, or of its transpose.

    A row that would exceed `query.max_cost` is approximated from the terms with the largest bound per √cost.
    """
    if query.are_targets:
        left, right = target_factors, source_factors.transposed
    else:
        left, right = source_factors, target_factors.transposed
    rows, entries = mx.gather_row_entries(left.matrix, query.entities)
    costs = right.degrees[left.columns[entries]]
    is_within_budget = (costs > 0) & (costs <= query.max_cost)
    rows, entries, costs = rows[is_within_budget], entries[is_within_budget], costs[is_within_budget]
    row_costs = np.bincount(rows, costs, len(query.entities))
    if row_costs.max(initial=0) > query.max_cost:
        upper_bounds = (left.values[entries] * right.row_maxima[left.columns[entries]]) ** exponent
        order = argsort_within_segments(rows, upper_bounds / np.sqrt(costs))
        cost_before_row = np.cumsum(row_costs) - row_costs
        kept = order[np.cumsum(costs[order]) - cost_before_row[rows] <= query.max_cost]
        rows, entries = rows[kept], entries[kept]
    row_lengths = np.bincount(rows, minlength=len(query.entities))
    columns, right_rows = left.columns[entries], right.matrix
    if exponent != 1:
        # Only the rows in use are copied, since the whole matrix can take hundreds of megabytes.
        columns, right_rows = np.arange(len(columns)), right_rows[columns]
        right_rows.data **= exponent
    return mx.build_from_rows(row_lengths, columns, left.values[entries] ** exponent, right_rows.shape[0]) @ right_rows


def retrieve_rows(scores: IndexedMatrix, query: CandidateQuery) -> mx.Matrix:
    """Returns a copy of the query's rows of the `[sources, targets]` matrix `scores`, or of its transpose."""
    if query.are_targets:
        scores = scores.transposed
    entries = mx.gather_row_entries(scores.matrix, query.entities).indices
    row_lengths = scores.degrees[query.entities]
    return mx.build_from_rows(row_lengths, scores.columns[entries], scores.values[entries], scores.matrix.shape[1])
