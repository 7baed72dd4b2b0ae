"""Splits the training table into folds, and fits the ranker on them. It does not depend on the generator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from ml_collections import ConfigDict

from crvae_jax.data.dataset import Dataset
from crvae_jax.graph.folds import assign_folds
from crvae_jax.graph.triples import TripleSet
from crvae_jax.ranker.calibration import GROWTH_FRACTION
from crvae_jax.ranker.fitting import Fold, TrainingBudget, count_steps, fit_ensemble
from crvae_jax.ranker.network import Ensemble
from crvae_jax.ranker.scoring import Ranker
from crvae_jax.ranker.training_graph import FeatureBudget, NameFeatures, TrainingGraph, select_main_relations
from crvae_jax.run import TrainingData
from crvae_jax.training.metrics import MetricsCallback

_MIN_TRIPLES = 50
_MAX_DENSITY = 0.9  # A denser graph has too few unknown pairs to serve as negatives.
_SMALL_TABLE_SIZE = 50_000  # Triples times relations. A smaller table gets twice the folds, each closer to the whole.
_TRIPLES_PER_POSITIVE = 100  # Limits the total size of the folds' graphs that small relations may add.
_MIN_NEWEST_TRIPLES = 100
_PERIOD_COUNT = 2
_GROWTH_PSEUDOCOUNT = 10.0


class RankerFolds(NamedTuple):
    """Folds that mask random triples and, with dates, folds that mask the newest ones."""

    random: list[Fold]
    temporal: list[Fold]

    @property
    def step_count(self) -> int:
        """How often `fit_ranker` calls `on_progress`."""
        return sum(count_steps(folds) for folds in self if folds)


def can_fit_ranker(dataset: Dataset, config: ConfigDict) -> bool:
    entity_count = len(dataset.vocabulary)
    density = len(dataset.triples) / (entity_count * (entity_count - 1) * len(dataset.relations))
    is_enabled = config.ranker.enabled and config.model.conditional
    return is_enabled and len(dataset.canonical_triples) >= _MIN_TRIPLES and density <= _MAX_DENSITY


def build_graph(
    dataset: Dataset,
    visible: TripleSet,
    names: NameFeatures,
    main_relations: np.ndarray,
    config: ConfigDict,
    with_negations: bool,
) -> TrainingGraph:
    """`with_negations` must be as in training, since negated triples have features of their own."""
    budget = FeatureBudget._make(config.ranker[field] for field in FeatureBudget._fields)
    weights, negated = dataset.get_relative_weights(visible), dataset.canonical_negated if with_negations else None
    return TrainingGraph(visible, dataset.properties.symmetric, names, main_relations, budget, weights, negated)


def make_folds(training: TrainingData, config: ConfigDict) -> RankerFolds:
    """No fold masks a validation triple, so the ranker never learns to predict one."""
    dataset, triples = training.dataset, training.dataset.canonical_triples
    is_maskable = ~TripleSet(dataset.canonicalize(training.validation.array)).contains(triples.array)
    fold_count = config.ranker.folds * (2 if len(triples) * len(dataset.relations) < _SMALL_TABLE_SIZE else 1)
    fold_indices = np.full(len(triples), -1)
    fold_indices[is_maskable] = assign_folds(
        triples.select(is_maskable), dataset.properties, 1 / fold_count, config.seed + 1
    )
    random_folds = _make_random_folds(dataset, fold_indices, config.ranker.hidden_pairs)
    return RankerFolds(random_folds, _make_temporal_folds(dataset, is_maskable))


def _make_random_folds(dataset: Dataset, fold_indices: Int[np.ndarray, " triples"], positive_count: int) -> list[Fold]:
    """Masks folds in turn until there are `positive_count` positives.

    Further folds give positives only for the relations that have less than an equal part of that count.
    """
    triples, relation_count = dataset.canonical_triples, len(dataset.relations)
    folds: list[Fold] = []
    counts = np.zeros(relation_count, int)
    for index in range(fold_indices.max() + 1):
        is_masked = fold_indices == index
        is_affordable = (len(folds) + 1) * len(triples) <= _TRIPLES_PER_POSITIVE * positive_count
        is_needed = (counts.sum() < positive_count) | (is_affordable & (counts < positive_count / relation_count))
        masked = triples.select(is_masked & is_needed[triples.array[:, 1]])
        if len(masked):
            relations, weights = np.unique(masked.array[:, 1]), dataset.get_relative_weights(masked)
            folds.append(Fold(triples.select(~is_masked), masked, relations, is_masked.mean(), weights))
            counts += masked.count_by_relation(relation_count)
    return folds


def fit_ranker(
    dataset: Dataset,
    folds: RankerFolds,
    names: NameFeatures,
    config: ConfigDict,
    on_progress: Callable[[], object],
    report_metrics: MetricsCallback,
) -> Ranker:
    main_relations = select_main_relations(dataset.canonical_triples, len(dataset.relations))

    def fit_folds(some_folds: list[Fold], metric_name: str) -> Ensemble:
        return fit_ensemble(
            some_folds,
            lambda visible: build_graph(dataset, visible, names, main_relations, config, len(dataset.negated) > 0),
            config.seed,
            TrainingBudget(config.ranker.members, config.ranker.steps, 2 * config.ranker.hidden_pairs),
            on_progress,
            on_loss=lambda step, loss: report_metrics(step, {metric_name: loss}),
        )

    # Shared networks would carry what is easy to find at random over to what curators add.
    temporal_ensemble = fit_folds(folds.temporal, "ranker/temporal_loss") if folds.temporal else None
    is_temporal = np.isin(np.arange(len(dataset.relations)), [x for fold in folds.temporal for x in fold.relations])
    relative_growth = _compute_relative_growth(folds.temporal, len(dataset.relations))
    return Ranker(
        fit_folds(folds.random, "ranker/loss"), temporal_ensemble, main_relations, is_temporal, relative_growth
    )


def _compute_relative_growth(folds: list[Fold], relation_count: int) -> Float[np.ndarray, " relations"]:
    """Each relation's added triples, divided by the number that it would have if all relations grew at one rate."""
    added, expected = np.full((2, relation_count), _GROWTH_PSEUDOCOUNT)
    for fold in folds:
        added += fold.masked.count_by_relation(relation_count)
        expected += fold.visible.count_by_relation(relation_count) * len(fold.masked) / len(fold.visible)
    return added / expected


def _make_temporal_folds(dataset: Dataset, is_maskable: Bool[np.ndarray, " triples"]) -> list[Fold]:
    """Each fold masks one period's new triples between existing entities, and shows only the older triples."""
    if dataset.dates is None:
        return []
    triples = dataset.canonical_triples
    heads, relations, tails = triples.array.T
    dates = np.full(len(triples), np.iinfo(np.int32).max)
    np.minimum.at(dates, triples.find(dataset.canonicalize(dataset.triples.array)), dataset.dates)
    growing_relations = np.array([x for x in np.unique(relations) if np.ptp(dates[relations == x]) > 0], int)
    folds, end = [], dates.max() + 1
    for _ in range(_PERIOD_COUNT):
        start = _find_period_start(dates[dates < end])
        visible, in_period = triples.select(dates < start), (dates >= start) & (dates < end)
        existed = np.bincount(visible.array[:, ::2].ravel(), minlength=len(dataset.vocabulary)) > 0
        is_added = in_period & existed[heads] & existed[tails] & np.isin(relations, growing_relations)
        # A period that doubles the table is not representative of its current growth.
        if is_added.sum() < _MIN_NEWEST_TRIPLES or len(visible) < in_period.sum():
            break
        masked = triples.select(is_added & is_maskable)
        exposure = len(masked) / len(visible) / GROWTH_FRACTION
        folds.append(
            Fold(visible, masked, growing_relations, exposure, dataset.get_relative_weights(masked), is_temporal=True)
        )
        end = start
    return folds


def _find_period_start(dates: Int[np.ndarray, " triples"]) -> int:
    """The day from which the table grew by its last tenth. A day with most of the triples is its initial import."""
    start = np.sort(dates)[int((1 - GROWTH_FRACTION) * len(dates))]
    later = dates[dates > start]
    return int(later.min() if np.mean(dates >= start) > 1 / 2 and len(later) else start)
