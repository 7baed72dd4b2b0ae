"""Each feature extractor, on a graph whose expected values can be computed by hand."""

from typing import NamedTuple

import numpy as np
import pytest

from crvae_jax.graph import matrices as mx
from crvae_jax.graph.triples import TripleSet
from crvae_jax.ranker import features, rule_mining
from crvae_jax.ranker.features import associations, ease
from crvae_jax.ranker.retrieval import CandidateQuery
from crvae_jax.ranker.training_graph import NAME_LINK
from crvae_jax.ranker.walks import Walks
from tests.ranker import graphs


class Extraction(NamedTuple):
    """An extractor's outputs for one pair. `cited` is None if there is no explanation."""

    features: dict
    is_candidate: bool
    cited: list | None


class NamedGraph:
    """A graph from one string of "head > tail, head > tail" for each relation."""

    def __init__(self, *edge_lists, isolated=(), vectors=None):
        rows = [(*edge.split(" > "), relation) for relation, text in enumerate(edge_lists) for edge in text.split(", ")]
        self.names = sorted({name for row in rows for name in row[:2]} | set(isolated))
        triples = [(self.names.index(head), relation, self.names.index(tail)) for head, tail, relation in rows]
        if vectors is not None:
            vectors = np.array([vectors[name] for name in self.names], np.float32)
        name_features = graphs.build_name_features(self.names, vectors)
        self.graph = graphs.build_graph(TripleSet(np.array(triples)), name_features, len(edge_lists))

    def run_extractor(self, extractor_class, head, tail):
        """Applies the extractor to (head, relation 0, tail)."""
        extractor = extractor_class(self.graph, 0)
        sources, targets = (np.array([self.names.index(name)], np.int32) for name in (head, tail))
        values = extractor.compute_features(sources, targets)
        assert set(values) == set(extractor.get_feature_names())
        candidate_scores = extractor.generate_candidates(CandidateQuery(sources, False, top_k=8, max_cost=1000))
        (explanation,) = extractor.explain_pairs(sources, targets)
        return Extraction(
            features={name: pytest.approx(float(value[0]), abs=2e-3) for name, value in values.items()},
            is_candidate=any(scores[0, targets[0]] > 0 for scores in candidate_scores),
            cited=explanation and [(self.names[h], r, self.names[t]) for h, r, t in explanation.triples],
        )

    def has_no_evidence(self, extractor_class, head, tail):
        result = self.run_extractor(extractor_class, head, tail)
        return not result.is_candidate and result.cited is None


def test_name_overlap_cites_a_name_link_only_if_all_words_match():
    graph = NamedGraph("x > y", isolated=["lung cancer", "lung", "microcephaly 10", "microcephaly 3"])
    result = graph.run_extractor(features.NameOverlap, "lung cancer", "lung")
    assert result.features["containment"] == 1
    assert result.features["shared_word_fraction"] == 0.5
    assert result.is_candidate
    assert result.cited == [("lung cancer", NAME_LINK, "lung")]
    assert graph.run_extractor(features.NameOverlap, "microcephaly 10", "microcephaly 3").cited is None


def test_rewrite_rules_generalize_a_dropped_word():
    isolated = ["wheat allergy", "wheat", "wheat rust"]
    graph = NamedGraph("milk allergy > milk, peanut allergy > peanut", isolated=isolated)
    result = graph.run_extractor(features.RewriteRules, "wheat allergy", "wheat")
    assert result.features["max_confidence"] == 1.5 / (3 + 2)
    assert result.is_candidate
    assert result.cited == [("wheat allergy", NAME_LINK, "wheat"), ("milk allergy", 0, "milk")]
    assert graph.has_no_evidence(features.RewriteRules, "wheat rust", "wheat")


def test_spelling_knn_transfers_the_edges_of_a_similar_name():
    graph = NamedGraph("enalapril > a, insulin > b", isolated=["enalaprilat", "enalapril maleate"])
    result = graph.run_extractor(features.SpellingKnn, "enalaprilat", "a")
    assert result.features["normalized_max_similarity"] == 0.998
    assert result.is_candidate
    assert result.cited is None  # They share no word.
    assert graph.run_extractor(features.SpellingKnn, "enalapril maleate", "a").cited == [("enalapril", 0, "a")]
    assert graph.has_no_evidence(features.SpellingKnn, "enalaprilat", "b")


def test_vector_knn_applies_only_with_user_vectors():
    vectors = {"p": [1, 0], "q": [0.8, 0.6], "a": [-0.8, -0.6], "b": [-1, 0]}
    result = NamedGraph("p > a", isolated=["q", "b"], vectors=vectors).run_extractor(features.VectorKnn, "q", "a")
    assert result.features["max_similarity"] == 0.8
    assert result.is_candidate
    assert result.cited == [("p", 0, "a")]
    assert not features.VectorKnn.is_applicable(NamedGraph("p > a").graph)


def test_neighbor_knn_cites_the_rarest_shared_edge():
    graph = NamedGraph("p > a", "p > rare, q > rare, p > common, q > common, s > common")
    result = graph.run_extractor(features.NeighborKnn, "q", "a")
    assert result.is_candidate
    assert result.cited == [*((name, 1, shared) for name in "qp" for shared in ("rare", "common")), ("p", 0, "a")]


def test_similar_pairs_require_similarity_at_both_ends():
    graph = NamedGraph("left kidney > nephritis", isolated=["right kidney", "nephritic", "b"])
    assert graph.run_extractor(features.SimilarPairs, "right kidney", "nephritic").is_candidate
    assert not graph.run_extractor(features.SimilarPairs, "right kidney", "b").is_candidate


def test_association_rules_require_a_support_of_two():
    graph = NamedGraph("p > a, q > a, r > b", "p > g, q > g, r > g, s > g")
    result = graph.run_extractor(features.AssociationRules, "s", "a")
    assert result.features["max_confidence"] == 1.5 / (3 + 2)
    assert result.is_candidate
    assert result.cited is None  # 2 of 3 is also the base rate.
    assert graph.has_no_evidence(features.AssociationRules, "s", "b")


def test_ease_is_a_ridge_regression_on_the_other_columns():
    adjacency = np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1], [1, 0, 1], [0, 1, 0]])
    graph = NamedGraph(", ".join(f"{'pqrst'[row]} > {'abc'[column]}" for row, column in np.argwhere(adjacency)))
    inputs = adjacency[:, 1:]
    gram = inputs.T @ inputs + ease.compute_ridge_penalty(mean_degree=2) * np.eye(2)
    weights = np.linalg.solve(gram, inputs.T @ adjacency[:, 0])
    result = graph.run_extractor(features.Ease, "r", "a")
    assert result.features["score"] == weights.sum()
    assert result.is_candidate


@pytest.fixture(scope="module")
def composition():
    """Relation 0 is the composition of relations 1 and 2. Relation 3 is noise."""
    return NamedGraph(
        "d1 > s1, d2 > s2, d3 > s3, d4 > s4",
        "d1 > g1, d2 > g2, d3 > g3, d4 > g4, d5 > specific, d5 > a hub, x > a hub, y > a hub, z > a hub",
        "g1 > s1, g2 > s2, g3 > s3, g4 > s4, specific > s5, a hub > s5, a hub > u, a hub > v",
        "d1 > s2, d2 > s3",
    )


def test_mine_rules_finds_only_the_composition(composition):
    walks = composition.graph.compute_once(Walks)
    rules = rule_mining.mine_rules(walks, composition.graph.get_adjacency(0), max_rules=16)
    assert walks.first_relations[rules.head_metapaths].tolist() == [1]
    assert walks.first_relations[rules.tail_metapaths].tolist() == [2 + 4]  # The inverse of relation 2.
    assert rules.confidence == pytest.approx([4 / (17 + 10) * (1 - 1.5 / 4)])  # 4 of its 17 paths join known pairs.


def test_path_rules_cite_the_path_of_lowest_degree_first(composition):
    result = composition.run_extractor(features.PathRules, "d5", "s5")
    assert result.features["log_count_2"] == np.log1p(2)
    assert result.features["log_count_3"] == 0
    assert result.is_candidate
    assert result.cited == [("d5", 1, "specific"), ("d5", 1, "a hub"), ("specific", 2, "s5"), ("a hub", 2, "s5")]


def test_parallel_edges_count_only_relations_that_co_occur():
    graph = NamedGraph("p > a, q > b", "p > a, q > b, r > c", "s > d")
    result = graph.run_extractor(features.ParallelEdges, "r", "c")
    assert result.features["max_confidence"] == 1.5 / (3 + 3)
    assert result.is_candidate
    assert result.cited == [("r", 1, "c")]
    assert graph.has_no_evidence(features.ParallelEdges, "s", "d")


def test_degrees_count_each_direction_and_all_relations():
    result = NamedGraph("p > a, p > b, c > p", "p > d").run_extractor(features.Degrees, "p", "d")
    assert result.features["log_degree"] == np.log1p(2)
    assert result.features["log_inverse_degree"] == np.log1p(1)
    assert result.features["log_total_degree"] == np.log1p(4)


@pytest.mark.parametrize("source_count", [15, 60])
def test_ease_weights_equal_the_closed_form_with_fewer_or_more_sources_than_inputs(source_count):
    inputs = (np.random.default_rng(0).random((source_count, 30)) < 0.3).astype(np.float32)
    precision = np.linalg.inv(inputs.T @ inputs + 6 * np.eye(30))
    expected = (np.eye(30) - precision / np.diag(precision))[:, :20]
    weights = ease._fit_weights(mx.Matrix(inputs), target_count=20, penalty=6.0)
    assert weights.dtype == np.float32
    np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_diffusion_measures_proximity_beyond_path_rules_and_ignores_isolated_entities():
    chains = [f"{chain}{index} > {chain}{index + 1}" for chain in "abcdefgh" for index in range(7)]
    graph = NamedGraph(", ".join(chains))
    near, far, apart = (graph.run_extractor(features.Diffusion, "a0", tail) for tail in ("a2", "a5", "b0"))
    assert near.features["cosine_12"].expected > far.features["cosine_12"].expected > 0.2
    assert apart.features["cosine_12"].expected < 0.1
    assert near.is_candidate
    with_isolated = NamedGraph(", ".join(chains), isolated=["z"])
    assert with_isolated.run_extractor(features.Diffusion, "a0", "a5").features == {
        name: value.expected for name, value in far.features.items()
    }
    assert with_isolated.run_extractor(features.Diffusion, "a0", "z").features["cosine_12"] == 0


def test_association_rules_limit_each_entitys_attributes_by_the_edge_count(clustered, monkeypatch):
    edge_count = len(clustered.graph.edges.sources)
    monkeypatch.setattr(associations, "_MINING_BUDGET", 3 * (edge_count + 1))
    monkeypatch.setattr(associations, "_MATCHING_BUDGET", 4 * (edge_count + 1))
    graph = graphs.build_graph(clustered.triples, clustered.graph.names, 2)
    heads, _, tails = clustered.heldout.array.T

    extractor = features.AssociationRules(graph, 0)

    assert extractor.incidence.degrees.max() == 4 < graph.attributes.incidence.degrees.max()
    assert np.mean(extractor.compute_features(heads, tails)["max_confidence"] > 0) > 0.5
    assert any(extractor.explain_pairs(heads, tails))
