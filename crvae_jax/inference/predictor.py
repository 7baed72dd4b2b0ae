"""The `Predictor` holds what has been computed for a run, so that only the first query of a kind is slow."""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool

from crvae_jax.data.dataset import Dataset
from crvae_jax.inference.artifacts import Artifacts
from crvae_jax.ranker.calibration import Calibrator
from crvae_jax.ranker.feature_union import FeatureUnion
from crvae_jax.ranker.logic import Reasoner
from crvae_jax.ranker.memoization import Memoizing
from crvae_jax.ranker.proposals import ProposerFactory
from crvae_jax.ranker.scoring import Ranker, RelationScorer
from crvae_jax.ranker.selection import CandidateFilter
from crvae_jax.ranker.training_graph import TrainingGraph, select_main_relations
from crvae_jax.run import Run, require_conditional
from crvae_jax.training.ranker import build_graph

_MAX_CACHED_RELATIONS = 16
_MAX_CACHED_BYTES = 2**30
_BYTES_PER_ENTITY, _BYTES_PER_TRIPLE = 500, 50  # Roughly, in one relation's features and proposer.
_predictors: "weakref.WeakKeyDictionary[Run, Predictor]" = weakref.WeakKeyDictionary()


def get_predictor(run: Run) -> "Predictor":
    """The run's predictor, which lives for as long as the run does."""
    if run not in _predictors:
        _predictors[run] = Predictor(run, is_owned_by_run=True)
    return _predictors[run]


class Predictor(Memoizing):
    """Builds each relation's scorer and candidate filter. It is safe to use from several threads.

    Args:
        run: The run.
        entity_mask: The entities that may be proposed. By default, all.
        is_owned_by_run: Whether to refer to `run` weakly, so that the two are freed together.
    """

    def __init__(
        self, run: Run, entity_mask: Bool[np.ndarray, " entities"] | None = None, is_owned_by_run: bool = False
    ) -> None:
        super().__init__()
        require_conditional(run.config)
        self._get_run: Callable[[], Any] = weakref.ref(run) if is_owned_by_run else lambda: run
        self.dataset = run.dataset
        self.entity_mask = np.ones(len(run.vectors), bool) if entity_mask is None else entity_mask
        self.artifacts = Artifacts(run.training, run.config, run.model_directory)
        self._canonical_relations = run.dataset.properties.get_canonical_relations()
        # The proxy avoids a reference cycle, so that the memory is freed with the run and not at a later collection.
        proxy = weakref.proxy(self)
        relation_bytes = _BYTES_PER_ENTITY * len(run.vectors) + _BYTES_PER_TRIPLE * len(run.dataset.triples)
        cache = functools.lru_cache(int(np.clip(_MAX_CACHED_BYTES // relation_bytes, 1, _MAX_CACHED_RELATIONS)))
        self._get_features = cache(lambda relation: FeatureUnion(proxy.graph, relation))
        self._get_proposer = cache(lambda relation: proxy.compute_once(_build_proposer_factory)(relation))
        self.get_filter = cache(lambda relation: proxy._build_filter(relation))

    @property
    def run(self) -> Run:
        return self._get_run()

    @property
    def ranker(self) -> Ranker | None:
        return self.compute_once(_load_ranker)

    @property
    def graph(self) -> TrainingGraph:
        return self.compute_once(_build_graph)

    @property
    def reasoner(self) -> Reasoner:
        return self.compute_once(_build_reasoner)

    def replace_dataset(self, dataset: Dataset, entity_mask: np.ndarray | None = None) -> "Predictor":
        """A predictor with the same weights and ranker that reads another graph on the first of the entities."""
        vectors = self.run.vectors[: len(dataset.vocabulary)]
        return Predictor(dataclasses.replace(self.run, dataset=dataset, vectors=vectors), entity_mask)

    def get_canonical_relation(self, relation: int) -> tuple[int, bool]:
        """The relation that this one copies or mirrors, or else itself, and whether heads and tails are swapped."""
        is_mirrored, canonical = divmod(int(self._canonical_relations[relation]), len(self._canonical_relations))
        return canonical, bool(is_mirrored)

    def get_scorer(self, relation: int, calibrator: Calibrator) -> RelationScorer:
        """The scorer of a canonical relation. It keeps its features even if other threads evict them from the cache."""
        get_features = functools.cache(functools.partial(self._get_features, relation))
        get_proposer = functools.cache(functools.partial(self._get_proposer, relation))
        has_votes = "votes" in self.run.weights.params
        return RelationScorer(self.graph, relation, get_features, get_proposer, self.ranker, calibrator, has_votes)

    def _build_filter(self, relation: int) -> CandidateFilter:
        properties, masks = self.dataset.properties, self.dataset.types.get_masks(relation)
        return CandidateFilter(
            head_mask=masks.heads & self.entity_mask,
            tail_mask=masks.tails & self.entity_mask,
            has_allowed_types=self.dataset.types.is_allowed,
            excluded_keys=self.dataset.settled_triples.get_pair_keys(relation),
            single_direction=bool(properties.symmetric[relation] or properties.one_way[relation]),
            reasoner=self.reasoner,
            relation=relation,
        )


def _load_ranker(predictor: Predictor) -> Ranker | None:
    return predictor.artifacts.get_ranker()


def _build_graph(predictor: Predictor) -> TrainingGraph:
    run, ranker, triples = predictor.run, predictor.ranker, predictor.dataset.canonical_triples
    main_relations = select_main_relations(triples, len(run.relations)) if ranker is None else ranker.main_relations
    names = predictor.artifacts.get_name_features(run.dataset.vocabulary, run.vectors)
    return build_graph(run.dataset, triples, names, main_relations, run.config, len(run.training.dataset.negated) > 0)


def _build_reasoner(predictor: Predictor) -> Reasoner:
    return Reasoner(predictor.graph, predictor.dataset.properties)


def _build_proposer_factory(predictor: Predictor) -> ProposerFactory:
    return ProposerFactory(predictor.run.model)
