"""Association rules of the form "the source has attribute a ⇒ it has an edge to target t".

Attributes are defined in `EntityAttributes`. A source is *active* if it has an edge in the directed relation.
In every count, an edge counts as its weight.
"""

from collections.abc import Iterator

import numpy as np

from crvae_jax.graph import matrices as mx
from crvae_jax.graph import pair_keys
from crvae_jax.graph.joins import IndexedMatrix, join_rows
from crvae_jax.graph.segments import Segments
from crvae_jax.graph.shapes import PairIndices
from crvae_jax.ranker.features.base import (
    MAX_CITED_ENTITIES,
    Explanation,
    FeatureExtractor,
    Features,
    compute_confidence,
    format_percentage,
    format_relation,
    log_scale,
)
from crvae_jax.ranker.retrieval import CandidateQuery, retrieve_product_rows
from crvae_jax.ranker.specificity import compute_base_rates, exceeds_base_rate, find_hubs, is_significant
from crvae_jax.ranker.training_graph import TrainingGraph

_MAX_MINED_ATTRIBUTES = 128  # For each entity. Mining costs this for each edge.
# Divided by the edge count, these limit each entity's attributes in a large graph.
_MINING_BUDGET = 2**28
_MATCHING_BUDGET = 2**31
_PREFERRED_FREQUENCY = 30  # Rarer attributes give rules of low support, and more frequent ones of low confidence.
_MIN_SUPPORT = 2
_MIN_CONFIDENCE = 0.01
_PSEUDOCOUNT = 2


def _select_attributes(graph: TrainingGraph, max_count: int) -> IndexedMatrix:
    """Returns the incidence matrix, limited to each entity's attributes of the most informative frequencies."""
    incidence = graph.attributes.incidence
    if incidence.degrees.max() <= max_count:
        return incidence
    frequencies = incidence.transposed.degrees
    capped_support = np.minimum(frequencies, _PREFERRED_FREQUENCY)
    priorities = capped_support * (1 + 1 / np.sqrt(np.maximum(frequencies, _PREFERRED_FREQUENCY)))
    weighted = mx.scale_matrix(incidence.matrix, columns=priorities)
    return IndexedMatrix(incidence.matrix.multiply(mx.select_top_k_per_row(weighted, max_count).sign()))


def _select_mined_attributes(graph: TrainingGraph) -> mx.Matrix:
    max_count = min(_MINING_BUDGET // (1 + len(graph.edges.sources)), _MAX_MINED_ATTRIBUTES)
    return _select_attributes(graph, max_count).matrix


def _select_matched_attributes(graph: TrainingGraph) -> IndexedMatrix:
    return _select_attributes(graph, _MATCHING_BUDGET // (1 + len(graph.edges.sources)))


class AssociationRules(FeatureExtractor):
    """Aggregates the confidences of the rules that predict a pair.

    Attributes:
        incidence: The `[entities, attributes]` matrix that the rules' bodies are matched against.
        attribute_entities: The `[attributes, entities]` matrix, without a limit for each entity.
        rules: The `[targets, attributes]` confidences, measured among the active sources.
        body_counts: The number of active sources with each attribute.
    """

    name = "association"
    evidence_features = (
        "max_confidence",
        "log_max_confidence",
        "max_unconditional_confidence",  # Measured among all entities, not only the active sources.
        "max_same_relation_confidence",  # Of rules whose attribute is an edge of this directed relation.
        "log_confidence_sum",
        "log_squared_confidence_sum",
        "mean_confidence",
        "log_lift_sum",
    )
    context_features = ("log_supported_attribute_count",)

    def __init__(self, graph: TrainingGraph, directed_relation: int) -> None:
        super().__init__(graph, directed_relation)
        attributes = graph.attributes
        mined = graph.compute_once(_select_mined_attributes)
        active_sources = np.flatnonzero(self.adjacency.degrees)
        active_entries = mx.gather_row_entries(mined, active_sources).indices
        body_counts = np.bincount(mined.indices[active_entries], mined.data[active_entries], mined.shape[1])

        rules = self.inverse_adjacency.matrix @ mined
        support, rule_attributes = rules.data, rules.indices
        confidence = compute_confidence(support, body_counts[rule_attributes], _PSEUDOCOUNT)
        is_same_relation = attributes.directed_relations[rule_attributes] == directed_relation
        is_tautology = is_same_relation & (attributes.targets[rule_attributes] == mx.get_entry_rows(rules))
        is_kept = (support > _MIN_SUPPORT - 1) & (confidence >= _MIN_CONFIDENCE) & ~is_tautology
        rules.data = np.where(is_kept, confidence, 0).astype(np.float32)
        rules.eliminate_zeros()

        self.incidence = graph.compute_once(_select_matched_attributes)
        self.attribute_entities = attributes.incidence.transposed
        self.rules = IndexedMatrix(rules)
        self.body_counts = body_counts.astype(np.float32)
        self.active_source_count = max(len(active_sources), 1)

    def compute_features(self, sources: PairIndices, targets: PairIndices) -> Features:
        by_pair, attribute_entries, rule_entries = join_rows(self.incidence, self.rules, sources, targets)
        confidence = self.rules.values[rule_entries] * self.incidence.values[attribute_entries]
        attributes = self.rules.columns[rule_entries]
        unconditional = confidence * self.body_counts[attributes] / self.attribute_entities.row_sums[attributes]
        is_same_relation = self.graph.attributes.directed_relations[attributes] == self.directed_relation
        base_rates = self.inverse_adjacency.row_sums[targets[by_pair.ids]] / np.float32(self.active_source_count)
        max_confidence = by_pair.max(confidence)
        confidence_sum = by_pair.sum(confidence)
        supported_counts = self._count_supported_attributes(sources)
        return {
            "max_confidence": max_confidence,
            "log_max_confidence": log_scale(max_confidence, 50),
            "max_unconditional_confidence": by_pair.max(unconditional),
            "max_same_relation_confidence": by_pair.max(np.where(is_same_relation, confidence, 0)),
            "log_confidence_sum": log_scale(confidence_sum, 5),
            "log_squared_confidence_sum": log_scale(by_pair.sum(confidence * confidence)),
            "mean_confidence": confidence_sum / (supported_counts + 1),
            "log_lift_sum": np.log1p(by_pair.sum(np.log(np.maximum(confidence / base_rates, 1)))),
            "log_supported_attribute_count": np.log1p(supported_counts),
        }

    def _count_supported_attributes(self, sources: PairIndices) -> PairIndices:
        """Counts each source's attributes that are frequent enough to be the body of a rule."""
        unique_sources, source_ids = np.unique(sources, return_inverse=True)
        segment_ids, entries = mx.gather_row_entries(self.incidence.matrix, unique_sources)
        is_supported = self.body_counts[self.incidence.columns[entries]] > _MIN_SUPPORT - 1
        return np.bincount(segment_ids[is_supported], minlength=len(unique_sources))[source_ids]

    def generate_candidates(self, query: CandidateQuery) -> Iterator[mx.Matrix]:
        yield retrieve_product_rows(self.incidence, self.rules, query, exponent=2)

    def explain_pairs(self, sources: PairIndices, targets: PairIndices) -> list[Explanation | None]:
        """Cites the most confident rule that is specific. `SpellingKnn` explains what words predict."""
        by_pair, _, rule_entries = join_rows(self.incidence, self.rules, sources, targets)
        attributes, confidence = self.rules.columns[rule_entries], self.rules.values[rule_entries]
        linked_entities = self.graph.attributes.targets[attributes]
        body_counts = np.ceil(self.body_counts[attributes]).astype(int)
        support = np.ceil(confidence * (body_counts + _PSEUDOCOUNT)).astype(int)  # Inverts `compute_confidence`.
        base_rates = compute_base_rates(self.graph, self.directed_relation, targets)
        test_counts = self.incidence.degrees[sources]
        is_citable = (
            (linked_entities >= 0)
            & ~self.graph.compute_once(find_hubs)[linked_entities]
            & exceeds_base_rate(support, body_counts, base_rates[by_pair.ids])
            & is_significant(support, body_counts, base_rates[by_pair.ids], test_counts[by_pair.ids])
        )
        citable_attributes = attributes[is_citable]
        top_matches = Segments(by_pair.ids[is_citable], len(sources)).find_top_k(confidence[is_citable], 1)
        return [
            self._explain_pair(int(sources[row]), int(targets[row]), citable_attributes[matches[0]], base_rates[row])
            if matches
            else None
            for row, matches in enumerate(top_matches)
        ]

    def _explain_pair(self, source: int, target: int, attribute: int, base_rate: float) -> Explanation:
        """Counts the rule's cases again, since mining skips some attributes of an entity that has many."""
        graph = self.graph
        peers = self.attribute_entities.get_row_columns(attribute)
        peers = peers[peers != source]
        active_count = np.count_nonzero(self.adjacency.degrees[peers])
        matching = peers[pair_keys.isin_sorted(peers, self.inverse_adjacency.get_row_columns(target))]
        relation = format_relation(self.directed_relation % graph.relation_count)
        context = f"{format_percentage(base_rate)} overall"
        if active_count < len(peers):
            context += f"; no {relation} is known for {len(peers) - active_count} more"
        template = f"{len(matching)} of {active_count} {{peers}} linked to {{1}} {{have_target}} ({context})"
        if graph.attributes.directed_relations[attribute] == self.directed_relation >= graph.relation_count:
            # The rule compares two heads by their tails, which reads better from the heads' side.
            template = f"Known for {{1}}, which shares {len(matching)} of its {active_count} other {relation} links"
            template += " with {2}"
        cited = matching[:MAX_CITED_ENTITIES].tolist()
        chain = (
            (graph.attribute_to_triple(source, attribute),),
            tuple(graph.attribute_to_triple(peer, attribute) for peer in cited),
            tuple(graph.edge_to_triple(peer, self.directed_relation, target) for peer in cited),
        )
        entities = source, int(graph.attributes.targets[attribute]), target
        return Explanation(self.name, template, entities, chain, case_count=len(matching))
