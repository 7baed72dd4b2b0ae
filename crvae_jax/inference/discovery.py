"""Ranks the best new pairs of each relation."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from crvae_jax.curation.resolution import add_query_entities
from crvae_jax.data.arguments import TableSource, as_entity_table, as_facts
from crvae_jax.data.dataset import HEAD, TAIL, Dataset
from crvae_jax.errors import check_counts
from crvae_jax.graph import hierarchy, pair_keys
from crvae_jax.graph import matrices as mx
from crvae_jax.graph.triples import TripleSet
from crvae_jax.inference.calibration import get_calibrator
from crvae_jax.inference.candidates import Candidate
from crvae_jax.inference.evidence import build_candidates
from crvae_jax.inference.predictor import Predictor, get_predictor
from crvae_jax.inference.statuses import SCORED_STATUSES, UNKNOWN_NAME_WARNING, classify_triples
from crvae_jax.io.facts import Entity
from crvae_jax.ops.threads import map_in_threads
from crvae_jax.progress import Progress, ignore_progress
from crvae_jax.ranker.scoring import RelationScorer
from crvae_jax.ranker.selection import Ranking, rank_pairs
from crvae_jax.run import Run

_MIN_SORTED_FRACTION = 0.98  # A symmetric relation with this many of its pairs in name order was stored sorted.
_log = logging.getLogger(__name__)


def discover(
    run: Run,
    top: int = 1000,
    *,
    relations: Iterable[str] | None = None,
    heads: TableSource | None = None,
    tails: TableSource | None = None,
    exclude: TableSource = (),
    per_head: int | None = None,
    per_tail: int | None = None,
    missing_share: float | None = None,
    explain: bool = True,
    progress: Progress = ignore_progress,
) -> list[Candidate]:
    """Returns the `top` new pairs of each relation, best first. Pairs that known ones imply come after the rest.

    Args:
        run: A trained run.
        top: The number of rows for each relation.
        relations: The relations to rank. By default, all but those that copy or mirror another.
        heads: The only names that may be heads, or a table of them. They may be new to the model.
        tails: The same for tails.
        exclude: Pairs never to propose, or a table of them.
        per_head: The maximum number of rows with one head in a relation.
        per_tail: The same for one tail.
        missing_share: The fraction of the true pairs that is missing at random, if you know it.
            Without it, scores are calibrated on the best basis that the run has.
        explain: Whether to fill in `evidence`, `kind` and `reasons`.
        progress: Displays the progress.

    Example:
        >>> for row in crvae_jax.discover(run, top=3, relations=["causes"]):  # doctest: +SKIP
        ...     print(row.head, row.tail, row.score, row.evidence)
    """
    check_counts(top=top, per_head=per_head, per_tail=per_tail)
    calibrator = get_calibrator(get_predictor(run), missing_share)
    head_list, tail_list = (None if side is None else as_entity_table(side).entities for side in (heads, tails))
    run = add_query_entities(run, [*(head_list or ()), *(tail_list or ())], UNKNOWN_NAME_WARNING)
    predictor, dataset = get_predictor(run), run.dataset
    excluded = TripleSet(dataset.canonicalize(dataset.encode_known(as_facts(exclude, is_asserted=False))))

    def rank_relation(relation: int) -> list[Candidate]:
        canonical, is_mirrored = predictor.get_canonical_relation(relation)
        scorer, base_filter = predictor.get_scorer(canonical, calibrator), predictor.get_filter(canonical)
        sides = [
            (_build_mask(dataset, head_list, relation, HEAD), per_head),
            (_build_mask(dataset, tail_list, relation, TAIL), per_tail),
        ]
        (head_mask, max_per_head), (tail_mask, max_per_tail) = sides[::-1] if is_mirrored else sides
        excluded_keys = np.concatenate(
            [base_filter.excluded_keys, excluded.get_pair_keys(canonical, scorer.is_symmetric)]
        )
        candidate_filter = base_filter._replace(
            head_mask=base_filter.head_mask & head_mask,
            tail_mask=base_filter.tail_mask & tail_mask,
            excluded_keys=np.sort(excluded_keys),
            max_per_head=max_per_head,
            max_per_tail=max_per_tail,
        )
        ranking = rank_pairs(scorer, candidate_filter, top).take(slice(top))
        if scorer.is_symmetric and not (per_head or per_tail):
            oriented = _orient_like_table(dataset, canonical, ranking.keys)
            ranking = ranking._replace(keys=np.where(candidate_filter.is_allowed(oriented), oriented, ranking.keys))
        if not candidate_filter.head_mask.any() or not candidate_filter.tail_mask.any():
            _log.info("%s has no rows: none of the given names has a type that it takes.", run.relations[relation])
        elif len(ranking.keys) < top:
            _log.info("%s has only %d candidates.", run.relations[relation], len(ranking.keys))
        candidates = ranking_to_candidates(predictor, scorer, ranking, relation, explain)
        advance()
        return candidates

    selected = select_relations(predictor, relations)
    with progress("ranking", len(selected)) as advance:
        return [row for rows in map_in_threads(rank_relation, selected) for row in rows]


def ranking_to_candidates(
    predictor: Predictor, scorer: RelationScorer, ranking: Ranking, relation: int, explain: bool
) -> list[Candidate]:
    """The ranking of the scorer's canonical relation, as rows of `relation`."""
    _, is_mirrored = predictor.get_canonical_relation(relation)
    triples = pair_keys.to_triples(pair_keys.reverse(ranking.keys) if is_mirrored else ranking.keys, relation)
    statuses = classify_triples(predictor, triples)
    scores = np.where(np.isin(statuses, SCORED_STATUSES), scorer.compute_scores(ranking.log_rates), 0)
    return build_candidates(predictor, scorer, triples, scores, statuses, explain)


def select_relations(predictor: Predictor, names: Iterable[str] | None) -> list[int]:
    """The requested relations, without any that copies or mirrors an earlier one of them."""
    dataset = predictor.dataset
    requested = range(len(dataset.relations)) if names is None else dataset.require_relations(names)
    first_by_canonical: dict[int, int] = {}
    for relation in requested:
        first = first_by_canonical.setdefault(predictor.get_canonical_relation(relation)[0], relation)
        if first != relation:
            _log.info(
                "%s restates %s, so its pairs are proposed there.",
                dataset.relations[relation],
                dataset.relations[first],
            )
    return list(first_by_canonical.values())


def _build_mask(dataset: Dataset, mentions: Sequence[Entity] | None, relation: int, column: int) -> np.ndarray:
    """All entities, or the listed ones. A name that several entities of one type share selects them all."""
    mask, has_allowed_type = (
        np.full(len(dataset.vocabulary), mentions is None),
        dataset.make_type_test(relation, column),
    )
    for mention in mentions or ():
        mask[dataset.vocabulary.find_best_matches(mention, has_allowed_type)] = True
    return mask


def _orient_like_table(dataset: Dataset, relation: int, keys: np.ndarray) -> np.ndarray:
    """Gives a symmetric relation's pairs the direction in which its table would most likely state them."""
    stated, entity_count = pair_keys.unpack(dataset.triples.get_pair_keys(relation)), len(dataset.vocabulary)
    ascending_fraction = np.mean(np.less(*stated))
    if max(ascending_fraction, 1 - ascending_fraction) >= _MIN_SORTED_FRACTION:
        positions = np.arange(entity_count) * (ascending_fraction - 0.5)
    else:
        positions = hierarchy.compute_spring_rank(mx.build_square_matrix(*stated, entity_count))
    heads, tails = pair_keys.unpack(keys)
    return np.where(positions[heads] <= positions[tails], keys, pair_keys.reverse(keys))
