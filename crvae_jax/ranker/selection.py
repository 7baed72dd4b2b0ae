"""Ranks one relation's new pairs: generates candidates, filters them, scores them and sorts them."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from crvae_jax.graph import pair_keys
from crvae_jax.graph.segments import expand_ranges, number_within_segments
from crvae_jax.graph.shapes import EntityIndices, EntityMask, PairIndices, PairKeys, PairMask, PairValues
from crvae_jax.ranker import candidate_generation
from crvae_jax.ranker.logic import Reasoner
from crvae_jax.ranker.scoring import RelationScorer

_RETRY_GROWTH_FACTOR = 4
_MAX_CANDIDATE_COUNT = 200_000
_MAX_EXTRACTED_COUNT = 10_000  # From each extractor at first. The generator fills a longer ranking at a lower cost.
_MAX_EXHAUSTIVE_PAIRS = 50_000  # Up to this many allowed pairs, all may be scored.
_MAX_EXHAUSTIVE_PARTNERS = 600  # Up to this many allowed partners of an entity, all are scored.
_MAX_QUERY_ENTITIES = 500  # Up to this many allowed heads or tails, each one gets candidates of its own.
_RESCORED_PER_ROW = 2.5  # The generator rescores this many top candidates for each requested row.
_MIN_RESCORED = 32


class CandidateFilter(NamedTuple):
    """Constraints on one relation's candidates.

    Attributes:
        head_mask: The allowed heads.
        tail_mask: The allowed tails.
        has_allowed_types: Tests the combination of head type and tail type in triples.
        excluded_keys: The sorted keys of pairs that are not new, or that the user has excluded.
        single_direction: Whether a ranking may hold only one of a pair and its reverse.
        reasoner: Detects implied pairs.
        relation: The relation's index.
        max_per_head: The maximum number of rows with the same head.
        max_per_tail: The maximum number of rows with the same tail.
    """

    head_mask: EntityMask
    tail_mask: EntityMask
    has_allowed_types: Callable[[np.ndarray], PairMask]
    excluded_keys: PairKeys
    single_direction: bool
    reasoner: Reasoner
    relation: int
    max_per_head: int | None = None
    max_per_tail: int | None = None

    def is_allowed(self, keys: PairKeys) -> PairMask:
        """Tests the constraints that apply to each pair on its own."""
        heads, tails = pair_keys.unpack(keys)
        is_new = (heads != tails) & ~pair_keys.isin_sorted(keys, self.excluded_keys)
        has_allowed_types = self.has_allowed_types(pair_keys.to_triples(keys, self.relation))
        return self.head_mask[heads] & self.tail_mask[tails] & has_allowed_types & is_new


class Ranking(NamedTuple):
    """Pair keys in rank order, with their log rates."""

    keys: PairKeys
    log_rates: PairValues

    def take(self, rows: np.ndarray | slice) -> "Ranking":
        return Ranking(self.keys[rows], self.log_rates[rows])


class _Candidates(NamedTuple):
    """Sorted pair keys, and the heads whose softmax was evaluated to propose them, which makes them cheap to rescore.

    That mask must not come from the proposer's cache, or a ranking would depend on earlier queries.
    """

    keys: PairKeys
    is_evaluated: EntityMask


def rank_pairs(scorer: RelationScorer, candidate_filter: CandidateFilter, top: int) -> Ranking:
    """Ranks the relation's candidates. If they give fewer than `top` rows, it retries with more candidates.

    Implied pairs come after all others. The order after the first `top` rows is approximate.
    """
    requested_count = 2 * top if scorer.ranker is None else min(2 * top, _MAX_EXTRACTED_COUNT)
    candidate_count = max(candidate_generation.get_candidate_count(scorer.graph, scorer.relation), requested_count)
    proposal_count = max(2 * candidate_count, 2 * top if scorer.is_symmetric else top)
    previous_row_count = -1
    while True:
        candidates = _generate_pair_candidates(scorer, candidate_filter, candidate_count, proposal_count)
        ranking = _rank_candidates(scorer, candidates, candidate_filter, top)
        row_count = len(ranking.keys)
        if row_count >= top or row_count == previous_row_count or candidate_count >= _MAX_CANDIDATE_COUNT:
            return ranking
        candidate_count *= _RETRY_GROWTH_FACTOR
        proposal_count = max(2 * candidate_count, 2 * proposal_count)
        previous_row_count = row_count


def rank_partners(
    scorer: RelationScorer, candidate_filter: CandidateFilter, entities: EntityIndices, are_tails: bool, top: int
) -> tuple[Ranking, PairIndices]:
    """Ranks the new tails of each of the sorted `entities` or, if they `are_tails`, their new heads.

    Returns:
        The ranking, sorted by query entity and then by descending log rate, and each row's query entity.
        The order after an entity's first `top` rows is approximate.
    """
    partner_mask = candidate_filter.head_mask if are_tails else candidate_filter.tail_mask
    partners = np.flatnonzero(partner_mask)
    query_mask = np.zeros(len(partner_mask), bool)
    query_mask[entities] = True
    if are_tails:
        candidate_filter = candidate_filter._replace(tail_mask=query_mask)
    else:
        candidate_filter = candidate_filter._replace(head_mask=query_mask)

    def get_query_entities(keys: PairKeys) -> PairIndices:
        heads, tails = pair_keys.unpack(keys)
        return tails if are_tails else heads

    def pair_with_all_partners(subset: EntityIndices) -> PairKeys:
        return _build_all_pairs(partners, subset) if are_tails else _build_all_pairs(subset, partners)

    if len(partners) <= max(_MAX_EXHAUSTIVE_PARTNERS, top):
        keys = pair_with_all_partners(entities)
    else:
        top_k = max(scorer.graph.budget.answers, top)
        keys = _generate_partner_candidates(scorer, candidate_filter, entities, are_tails, top_k)
        # An entity with fewer than `top` allowed candidates falls back to all partners.
        query_indices = np.searchsorted(entities, get_query_entities(keys[candidate_filter.is_allowed(keys)]))
        candidate_counts = np.bincount(query_indices, minlength=len(entities))
        keys = pair_keys.sort_unique(np.concatenate([keys, pair_with_all_partners(entities[candidate_counts < top])]))
    keys = keys[candidate_filter.is_allowed(keys)]
    query_entities = get_query_entities(keys)

    def select_for_rescoring(log_rates: PairValues) -> PairMask:
        order = np.argsort(-log_rates, kind="stable")
        is_selected = np.empty(len(keys), bool)
        is_selected[order] = number_within_segments(query_entities[order]) < max(_RESCORED_PER_ROW * top, _MIN_RESCORED)
        return is_selected

    # One softmax of the generator covers all tails of a head, but each candidate head of a tail needs its own.
    log_rates = scorer.compute_log_rates(keys, select_for_rescoring if are_tails or scorer.is_symmetric else None)
    order = np.lexsort((-log_rates, query_entities))
    return Ranking(keys, log_rates).take(order), query_entities[order]


def rank_by_degree_product(scorer: RelationScorer, candidate_filter: CandidateFilter, top: int) -> PairKeys:
    """The baseline: returns the `top` new pairs in descending order of head degree times tail degree."""
    head_degrees = scorer.graph.get_adjacency(scorer.relation).degrees
    tail_degrees = scorer.graph.get_inverse_adjacency(scorer.relation).degrees
    sorted_heads = np.argsort(-head_degrees, kind="stable")[: np.count_nonzero(head_degrees)]
    sorted_tails = np.argsort(-tail_degrees, kind="stable")[: np.count_nonzero(tail_degrees)]
    pair_count = 2 * top + len(candidate_filter.excluded_keys)
    # At least i * j pairs have a product as high as that of the i-th head and the j-th tail, so i * j ≤ pair_count.
    tails_per_head = np.minimum(pair_count // np.arange(1, len(sorted_heads) + 1), len(sorted_tails))
    head_ranks, tail_ranks = expand_ranges(np.zeros(len(sorted_heads), int), tails_per_head)
    heads, tails = sorted_heads[head_ranks], sorted_tails[tail_ranks]
    order = np.argsort(-head_degrees[heads].astype(np.int64) * tail_degrees[tails], kind="stable")[:pair_count]
    keys = pair_keys.pack(heads[order], tails[order])
    keys = keys[candidate_filter.is_allowed(keys)]
    if candidate_filter.single_direction:
        keys = keys[_is_first_direction(keys)]
    return keys[:top]


def _build_all_pairs(heads: EntityIndices, tails: EntityIndices) -> PairKeys:
    return pair_keys.pack(heads[:, None], tails[None]).ravel()


def _is_first_direction(keys: PairKeys) -> PairMask:
    """Tests whether neither the pair nor its reverse occurs earlier in `keys`."""
    return number_within_segments(pair_keys.drop_direction(keys)) == 0


def _generate_partner_candidates(
    scorer: RelationScorer, candidate_filter: CandidateFilter, entities: EntityIndices, are_tails: bool, top_k: int
) -> PairKeys:
    """Returns sorted candidates for each entity, which do not depend on the other `entities`."""
    partner_mask = candidate_filter.head_mask if are_tails else candidate_filter.tail_mask
    if scorer.ranker is None:
        # The generator is the only source, so it proposes more.
        if are_tails:
            return pair_keys.sort_unique(scorer.get_proposer().propose_heads(entities, partner_mask, 32 * top_k))
        return pair_keys.sort_unique(scorer.get_proposer().propose_tails(entities, partner_mask, 8 * top_k))

    def propose_partners() -> PairKeys:
        proposer = scorer.get_proposer()  # Rescoring needs it, even if it proposes nothing.
        return np.zeros(0, np.int64) if are_tails else proposer.propose_tails(entities, partner_mask, top_k)

    # In a first query, tracing the generator's programs takes as long as building the features.
    with ThreadPoolExecutor(1) as pool:
        proposed = pool.submit(propose_partners)
        features = scorer.get_features()
        keys = candidate_generation.generate_partner_candidates(features, entities, are_tails, partner_mask, top_k)
    return pair_keys.sort_unique(np.concatenate([keys, proposed.result()]))


def _generate_pair_candidates(
    scorer: RelationScorer, candidate_filter: CandidateFilter, count: int, proposal_count: int
) -> _Candidates:
    """Returns the sorted union of the generator's `proposal_count` top pairs and each extractor's `count` top pairs."""
    head_mask, tail_mask = candidate_filter.head_mask, candidate_filter.tail_mask
    heads = np.flatnonzero(head_mask).astype(np.int32)
    tails = np.flatnonzero(tail_mask).astype(np.int32)
    if len(heads) * len(tails) <= min(_MAX_EXHAUSTIVE_PAIRS, 8 * count):
        return _Candidates(_build_all_pairs(heads, tails), np.zeros_like(head_mask))

    max_heads = count if scorer.ranker is None else proposal_count // 16
    key_chunks = [
        scorer.get_proposer().propose_pairs(proposal_count, head_mask, tail_mask, scorer.adjacency, max_heads)
    ]
    is_evaluated = scorer.get_proposer().get_evaluated_heads(head_mask, max_heads)
    if scorer.ranker is not None:
        if len(heads) > _MAX_QUERY_ENTITIES:
            head_mask = head_mask & candidate_generation.select_likely_heads(scorer.get_features())
        key_chunks.append(
            candidate_generation.generate_pair_candidates(scorer.get_features(), count, head_mask, tail_mask)
        )

    def add_partner_candidates(entities: EntityIndices, are_tails: bool, max_rows: int | None) -> None:
        if 0 < len(entities) <= _MAX_QUERY_ENTITIES:
            top_k = max(max_rows or 0, math.ceil(count / 4 / len(entities)))
            key_chunks.append(_generate_partner_candidates(scorer, candidate_filter, entities, are_tails, top_k))

    if candidate_filter.max_per_head:
        add_partner_candidates(heads, are_tails=False, max_rows=candidate_filter.max_per_head)
        if len(heads) <= _MAX_QUERY_ENTITIES:
            is_evaluated[heads] = True
    add_partner_candidates(tails, are_tails=True, max_rows=candidate_filter.max_per_tail)
    return _Candidates(pair_keys.sort_unique(np.concatenate(key_chunks)), is_evaluated)


def _rank_candidates(
    scorer: RelationScorer, candidates: _Candidates, candidate_filter: CandidateFilter, top: int
) -> Ranking:
    keys = candidates.keys[candidate_filter.is_allowed(candidates.keys)]
    if scorer.is_symmetric:
        _, first_indices = np.unique(pair_keys.drop_direction(keys), return_index=True)
        keys = keys[first_indices]
    is_implied = candidate_filter.reasoner.is_implied(candidate_filter.relation, keys)

    def sort_and_limit(log_rates: PairValues, limit_factor: float = 1) -> PairIndices:
        rows = np.lexsort((-log_rates, is_implied))
        if candidate_filter.single_direction:
            rows = rows[_is_first_direction(keys[rows])]
        return rows[_is_within_row_limits(keys[rows], candidate_filter, limit_factor)]

    def select_for_rescoring(log_rates: PairValues) -> PairMask:
        is_selected = candidates.is_evaluated[pair_keys.unpack(scorer.expand_directions(keys))[0]].all(axis=0)
        rescored_count = max(int(_RESCORED_PER_ROW * top), _MIN_RESCORED)
        is_selected[sort_and_limit(log_rates, _RESCORED_PER_ROW)[:rescored_count]] = True
        return is_selected

    log_rates = scorer.compute_log_rates(keys, select_for_rescoring)
    return Ranking(keys, log_rates).take(sort_and_limit(log_rates))


def _is_within_row_limits(keys: PairKeys, candidate_filter: CandidateFilter, limit_factor: float) -> PairMask:
    """Greedily keeps each pair, in order, unless its head or tail has reached `limit_factor` times its row limit."""
    heads, tails = pair_keys.unpack(keys)
    head_limit = limit_factor * (candidate_filter.max_per_head or 0)
    tail_limit = limit_factor * (candidate_filter.max_per_tail or 0)
    if not head_limit and not tail_limit:
        return np.ones(len(keys), bool)
    if not tail_limit:
        return number_within_segments(heads) < head_limit
    if not head_limit:
        return number_within_segments(tails) < tail_limit
    # With both limits, a pair that one of them rejects must not count towards the other, which needs a loop.
    is_kept = np.zeros(len(keys), bool)
    head_counts = [0] * len(candidate_filter.head_mask)
    tail_counts = [0] * len(candidate_filter.tail_mask)
    for row, (head, tail) in enumerate(zip(heads.tolist(), tails.tolist(), strict=True)):
        if head_counts[head] < head_limit and tail_counts[tail] < tail_limit:
            is_kept[row] = True
            head_counts[head] += 1
            tail_counts[tail] += 1
    return is_kept
