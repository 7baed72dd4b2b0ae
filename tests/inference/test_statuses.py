"""Relation properties, entity types and negated pairs determine which triples are new."""

import dataclasses
import functools

import numpy as np
import pytest

import crvae_jax
from crvae_jax import Entity, InputError
from crvae_jax.data.assertions import Assertions
from crvae_jax.inference.predictor import get_predictor
from crvae_jax.inference.statuses import classify_triples
from crvae_jax.io.facts import Facts
from tests import samples

NOVEL_STATUSES = ["new", "implied"]


@pytest.fixture
def leaf_and_root(planted):
    """Two entities that a path of two `is_a` triples connects."""
    parents = {head: tail for head, _, tail in samples.select_relation(planted.train, "is_a")}
    leaf = next(name for name in parents if parents[name] in parents)
    return leaf, parents[parents[leaf]]


def test_relation_properties_are_inferred_from_the_data(run):
    properties = run.dataset.properties

    assert run.relations == ("causes", "is_a", "resembles")
    assert properties.symmetric.tolist() == [False, False, True]
    assert properties.one_way.tolist() == [True, True, False]
    assert properties.transitive.tolist() == [False, True, False]


def test_the_config_can_declare_a_relation_symmetric():
    dataset = samples.build_dataset(Facts.from_pairs([("a", "r", "b")]), symmetric=["r"])
    assert dataset.properties.symmetric.tolist() == [True]


def test_a_transitively_implied_pair_is_ranked_last(run, leaf_and_root):
    leaf, root = leaf_and_root

    *rows, last = crvae_jax.discover(run, relations=["is_a"], heads=[leaf])

    assert (last.tail, last.status, last.kind) == (root, "implied", "implied")
    assert {row.status for row in rows} == {"new"}


def test_a_pair_that_closes_a_cycle_is_trivial(run, leaf_and_root):
    leaf, root = leaf_and_root

    assert leaf not in [row.tail for row in crvae_jax.complete(run, "is_a", head=root, top=1000)]
    assert crvae_jax.score(run, [(root, "is_a", leaf)])[0].status == "trivial"


def test_a_known_pair_implies_the_pair_with_the_parent_of_its_tail(run, planted):
    disease, _, symptom = samples.select_relation(planted.train, "causes")[0]
    _, _, parent = samples.select_relation(planted.train, "is_a")[0]
    added = Assertions.from_triples(samples.encode_pairs(run.dataset, [(symptom, "is_a", parent)]), True)
    modified = dataclasses.replace(run, dataset=run.dataset.add_triples(added))

    (row,) = crvae_jax.score(modified, [(disease, "causes", parent)])

    assert row.status == "implied"
    assert [pair.tail.name for pair in row.reasons[0].pairs] == [symptom, parent]


def test_is_new_agrees_with_the_status_of_every_triple(run):
    entities = range(len(run.names))
    triples = np.stack(np.meshgrid(entities, range(3), entities), axis=-1).reshape(-1, 3)

    expected = np.isin(classify_triples(get_predictor(run), triples), NOVEL_STATUSES)
    np.testing.assert_array_equal(crvae_jax.is_new(run.model, triples), expected)


def test_novel_samples_are_new_or_implied(run):
    pairs = crvae_jax.draw(run, 500, relations="is_a", novel=True)
    assert set(samples.get_statuses(run, pairs)) <= set(NOVEL_STATUSES)


@pytest.mark.parametrize("seed", [-1, 2**32, 1.5, None])
def test_sampling_with_an_invalid_seed_raises_input_error(run, seed):
    with pytest.raises(InputError, match="seed"):
        crvae_jax.draw(run, 5, seed=seed)


@pytest.mark.parametrize("count", [0, 1.5, "3"])
def test_draw_rejects_an_invalid_count(run, count):
    with pytest.raises(crvae_jax.InputError, match="Expected an integer count >= 1"):
        crvae_jax.draw(run, count, novel=True)


@pytest.mark.parametrize("run_name", ["run", "paper_run"])
def test_a_lower_count_gives_the_first_novel_samples_of_a_higher_one(request, run_name):
    sample = functools.partial(crvae_jax.draw, request.getfixturevalue(run_name), relations="causes", novel=True)
    assert sample(1100)[:20] == sample(20)


class TestTypedChineseGraph:
    DISEASES = ("感冒", "流行性感冒", "肺炎")
    SYMPTOMS = ("头疼", "发烧", "咳嗽", "乏力")
    PAIRS = (
        ("感冒", "症状", "头疼"),
        ("感冒", "症状", "发烧"),
        ("流行性感冒", "症状", "发烧"),
        ("肺炎", "症状", "咳嗽"),
    )
    NEGATED = ("肺炎", "症状", "头疼")
    WRONG_TYPE = ("咳嗽", "症状", "感冒")

    @pytest.fixture(scope="class")
    @classmethod
    def typed_run(cls):
        entities = [Entity(name, type="病") for name in cls.DISEASES]
        entities += [Entity(name, type="症") for name in cls.SYMPTOMS]
        config = samples.build_config("default", samples.SMALL_FLAGS)
        return crvae_jax.train(Facts.from_pairs(cls.PAIRS, entities, [cls.NEGATED]), config=config)

    def test_discover_returns_every_new_pair_of_the_allowed_types(self, typed_run):
        allowed = {(head, "症状", tail) for head in self.DISEASES for tail in self.SYMPTOMS}
        assert {row[:3] for row in crvae_jax.discover(typed_run)} == allowed - {*self.PAIRS, self.NEGATED}

    def test_score_flags_a_pair_of_the_wrong_types(self, typed_run):
        assert [row.status for row in crvae_jax.score(typed_run, [self.WRONG_TYPE])] == ["wrong_type"]

    def test_an_accepted_pair_of_the_wrong_types_is_not_added(self, typed_run, tmp_path):
        path = samples.write_marks(tmp_path / "marks.tsv", [(*self.WRONG_TYPE, "Yes")])
        assert len(crvae_jax.with_reviews(typed_run, path).dataset.triples) == len(self.PAIRS)

    def test_novel_samples_reach_every_new_pair_of_the_allowed_types(self, typed_run):
        expected = {row[:3] for row in crvae_jax.discover(typed_run)}
        pairs = crvae_jax.draw(typed_run, len(expected), novel=True)
        assert {(head.name, relation, tail.name) for head, relation, tail in pairs} == expected
        with pytest.raises(crvae_jax.InputError, match="none is left"):
            crvae_jax.draw(typed_run, len(expected) + 1, novel=True)

    def test_samples_have_the_allowed_types(self, typed_run):
        assert {(head.type, tail.type) for head, _, tail in crvae_jax.draw(typed_run, 200)} == {("病", "症")}
