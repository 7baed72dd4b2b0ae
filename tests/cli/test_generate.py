import re
from collections import Counter

import pytest

from tests import samples

BATCH_SIZE = 6834  # Each batch size is compiled separately, so these tests use the one of test_distributed.py.


@pytest.fixture
def generate(crvae, workdir):
    """Runs `crvae generate` with the given flags, and returns the triples that it wrote to out.tsv."""

    def run_generate(*flags):
        crvae("generate", "--workdir", workdir, "--output", workdir / "out.tsv", *flags)
        return samples.read_triples(workdir / "out.tsv")

    return run_generate


def test_each_relation_gets_count_samples_in_distinct_batches(generate):
    triples = generate(f"--count={2 * BATCH_SIZE - 1}", "--reuse=1")

    counts = Counter(relation for _, relation, _ in triples)
    assert counts == dict.fromkeys(("causes", "is_a", "resembles"), 2 * BATCH_SIZE - 1)
    assert triples[:4000] != triples[BATCH_SIZE : BATCH_SIZE + 4000]


def test_samples_of_a_relation_do_not_depend_on_the_other_relations(generate):
    flags = f"--count={2 * BATCH_SIZE}", "--reuse=1"
    assert generate(*flags, "--relation=is_a") == samples.select_relation(generate(*flags), "is_a")


def test_novel_samples_are_distinct_and_not_in_the_training_set(generate, planted):
    triples = generate("--count=300", "--novel")

    assert len({(relation, frozenset((head, tail))) for head, relation, tail in triples if head != tail}) == 900
    assert not set(triples) & set(planted.train)


def test_exhausted_relation_fails_without_output_and_names_a_count_that_succeeds(crvae, generate, workdir):
    flags = "--novel", "--relation=causes"

    result = crvae(
        "generate", "--workdir", workdir, "--output", workdir / "out.tsv", "--count=999999", *flags, status=2
    )

    assert "causes is exhausted" in result.err
    assert not list(workdir.glob("*out.tsv*"))
    count = int(re.search(r"give at most --count=(\d+)", result.err)[1])
    assert len(set(generate(f"--count={count}", *flags))) == count


def test_like_stops_when_few_samples_are_new(crvae, workdir, planted, tmp_path):
    examples = samples.write_pairs(tmp_path / "like.tsv", planted.train[:1])
    flags = "--like", examples, "--count=10", "--roam=0"

    result = crvae("generate", "--workdir", workdir, "--output", tmp_path / "out.tsv", *flags, status=2)

    assert "fewer than one sample in 1,000 is new. Raise --roam" in result.err


def test_like_samples_new_pairs_from_the_family_of_the_examples(generate, planted, tmp_path):
    stem = planted.train[1][0].split()[1]
    examples = [pair for pair in samples.select_relation(planted.train, "causes") if stem in pair[0]][::6]

    triples = generate("--like", samples.write_pairs(tmp_path / "like.tsv", examples), "--count=10", "--roam=0.3")

    assert len(set(triples) - set(planted.train)) == 10
    assert sum(stem in head for head, _, _ in triples) >= 4  # Without --like, the expected count is 10 / 12.


def test_like_warns_about_a_name_that_the_table_lacks(crvae, workdir, planted, tmp_path):
    head, relation, _ = samples.select_relation(planted.train, "causes")[0]
    examples = samples.write_pairs(tmp_path / "like.tsv", [(head, relation, "misspelled symptom")])

    result = crvae("generate", "--workdir", workdir, "--like", examples, "--count=10", "--output", tmp_path / "out.tsv")

    (warning,) = (line for line in result.err.splitlines() if "Not in the table" in line)
    assert "misspelled symptom" in warning
    assert head not in warning


def test_with_scores_adds_the_columns_of_the_score_command(crvae, generate, workdir, tmp_path):
    triples = generate("--count=100")
    pairs = samples.write_pairs(tmp_path / "pairs.tsv", triples)
    crvae("score", "--workdir", workdir, "--pairs", pairs, "--noexplain", "--output", tmp_path / "scored.tsv")
    expected = samples.read_tsv(tmp_path / "scored.tsv")

    assert generate("--count=100", "--with_scores") == triples

    rows = samples.read_tsv(workdir / "out.tsv")
    assert {"known", "new"} <= {row["status"] for row in rows}
    assert [row["status"] for row in rows] == [row["status"] for row in expected]
    assert [float(row["score"]) for row in rows] == pytest.approx([float(row["score"]) for row in expected], abs=1e-5)
