"""Scores given triples."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float, Shaped

from crvae_jax.curation.resolution import add_query_entities
from crvae_jax.data.arguments import TableSource, as_facts
from crvae_jax.graph import pair_keys
from crvae_jax.graph.triples import Triples
from crvae_jax.inference.calibration import get_calibrator
from crvae_jax.inference.candidates import Candidate
from crvae_jax.inference.evidence import build_candidates
from crvae_jax.inference.predictor import Predictor, get_predictor
from crvae_jax.inference.statuses import KNOWN, NEGATED, SCORED_STATUSES, UNKNOWN_NAME_WARNING, classify_triples
from crvae_jax.io.facts import Facts, Mention
from crvae_jax.ops.threads import map_in_threads
from crvae_jax.ranker.calibration import Calibrator
from crvae_jax.ranker.scoring import RelationScorer
from crvae_jax.run import Run

_Result = TypeVar("_Result")


class Scores(NamedTuple):
    """The `score` and `status` columns."""

    values: Float[np.ndarray, " triples"]
    statuses: Shaped[np.ndarray, " triples"]


def score(run: Run, pairs: TableSource, *, missing_share: float | None = None, explain: bool = True) -> list[Candidate]:
    """Scores every given pair. A known pair gets 1, and one that is ruled out gets 0.

    Args:
        run: A trained run.
        pairs: (head, relation, tail) rows, a data frame or a table's path. Names may be new to the model.
        missing_share: The fraction of the true pairs that is missing at random, if you know it.
        explain: Whether to fill in `evidence`, `kind` and `reasons`, which takes most of the time.

    Returns:
        One row for each pair, in the given order.

    Example:
        >>> crvae_jax.score(run, [("synovitis", "causes", "joint pain")])[0].score  # doctest: +SKIP
    """
    facts = as_facts(pairs, is_asserted=False)
    for name in facts.relations:
        run.dataset.require_relation(name)
    calibrator = get_calibrator(get_predictor(run), missing_share)
    is_unknown = np.array([not run.dataset.vocabulary.matches(mention) for mention in facts.mentions], bool)
    return isolate_unknown_names(
        run,
        [mention for mention, unknown in zip(facts.mentions, is_unknown, strict=True) if unknown],
        is_unknown[facts.triples[:, ::2]].any(axis=1),
        lambda predictor, rows: _score_rows(predictor, calibrator, facts.select_rows(rows), explain),
    )


def isolate_unknown_names(
    run: Run,
    unknown_names: Sequence[Mention],
    has_unknown_name: np.ndarray,
    answer_rows: Callable[[Predictor, np.ndarray], list[_Result]],
) -> list[_Result]:
    """Calls `answer_rows` on the rows with and without an unknown name apart, so that the latter's scores hold."""
    results: dict[int, _Result] = {}
    for names, rows in (((), np.flatnonzero(~has_unknown_name)), (unknown_names, np.flatnonzero(has_unknown_name))):
        if len(rows):
            extended = add_query_entities(run, names, UNKNOWN_NAME_WARNING)
            results.update(zip(rows.tolist(), answer_rows(get_predictor(extended), rows), strict=True))
    return [results[row] for row in range(len(results))]


def compute_scores(
    predictor: Predictor, scorer: RelationScorer, triples: Triples, is_negated: np.ndarray | bool = False
) -> Scores:
    """Scores triples whose canonical relation is the scorer's. A row that `is_negated` gets 0, unless it is known."""
    statuses = classify_triples(predictor, triples)
    statuses[is_negated & (statuses != KNOWN)] = NEGATED
    values, is_scored = (statuses == KNOWN).astype(np.float64), np.isin(statuses, SCORED_STATUSES)
    if is_scored.any():
        keys = pair_keys.pack(*predictor.dataset.canonicalize(triples[is_scored])[:, ::2].T)
        values[is_scored] = scorer.compute_scores(scorer.compute_log_rates(keys))
    return Scores(values, statuses)


def group_by_canonical_relation(predictor: Predictor, triples: Triples) -> list[tuple[int, np.ndarray]]:
    """Each canonical relation, with the indices of its rows."""
    relations = predictor.dataset.canonicalize(triples)[:, 1]
    return [(relation, np.flatnonzero(relations == relation)) for relation in np.unique(relations).tolist()]


def _score_rows(predictor: Predictor, calibrator: Calibrator, facts: Facts, explain: bool) -> list[Candidate]:
    triples = predictor.dataset.encode(facts)

    def score_group(group: tuple[int, np.ndarray]) -> list[Candidate]:
        relation, rows = group
        scorer = predictor.get_scorer(relation, calibrator)
        scores = compute_scores(predictor, scorer, triples[rows], facts.is_negated[rows])
        return build_candidates(predictor, scorer, triples[rows], *scores, explain)

    groups = group_by_canonical_relation(predictor, triples)
    candidates = [candidate for group in map_in_threads(score_group, groups) for candidate in group]
    return [candidates[index] for index in np.argsort(np.concatenate([rows for _, rows in groups])).tolist()]
