"""Times every command in a new process, beside earlier releases."""

import functools
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import splits
from benchmarks.measuring import RejectedError, Usage, compare_releases, run_crvae
from benchmarks.workloads import Workload, make_words

_SMALL_NETWORK = "--config.model.translated=64 --config.model.hidden=64 --config.train.epochs=1"
# {run} is the trained workdir, {copy} a copy of it, {inputs} its input flags and {new} a path that does not exist.
COMMAND_LINES = {
    "--help": "",
    "inspect": "{inputs}",
    "discover": "--workdir={run} {inputs}",
    "discover --top=50": "--workdir={copy} {inputs}",
    "train --config.ranker.enabled=false": "--workdir={new} {inputs}",
    "generate": "--workdir={run} --count={sample_count} --output={new}.tsv",
    "generate --novel": "--workdir={run} --count=100 --output={new}.tsv",
    "generate --roam=0.6": "--workdir={run} --like={data}/examples.tsv --count=100 --output={new}.tsv",
    "complete": "--workdir={run} --relation={relation} --head={head}",
    "complete --top=10": "--workdir={run} --queries={data}/queries.tsv --output={new}.tsv",
    "score": "--workdir={run} --pairs={data}/new_pairs.tsv --output={new}.tsv",
    "evaluate": "--workdir={run} --heldout={data}/new_pairs.tsv",
    "review": "--workdir={run} --output={new}.xlsx",
    "accepted": "--workdir={run} --output={new}.xlsx",
    "update": "--workdir={copy} --pairs={data}/new_pairs.tsv",
    "neighbors": "--workdir={run} --name={head}",
    "export": "--workdir={run} --output={new}.bin",
    "embed": "--corpus={data}/train.tsv --output={new}.bin",
    "analogy-set": "--pairs={data}/train.tsv --output={new}",
    "analogy": "--vectors={run} --ask={analogy}",
    "sweep": f"--workdir={{new}} {{inputs}} {_SMALL_NETWORK} --grid=model.latent=8|16",
    "reproduce": f"--workdir={{new}} {{inputs}} {_SMALL_NETWORK}",
}
COMMAND_NAMES = list(dict.fromkeys(task.split()[0] for task in COMMAND_LINES))
_QUERY_COUNT = 5000
_NEW_PAIR_COUNT = 1000
_EXAMPLE_COUNT = 5
_BULK_ROW_COUNT = 1_000_000
_BULK_ROWS_PER_RELATION = 125_000
_MAX_REPEATED_SECONDS = 45


def time_discover(workload: Workload) -> Iterator[str]:
    """Trains from scratch: with an empty compilation cache and, on a small table, with a full one too."""
    task = f"crvae discover, {len(workload.pairs):,} pairs"
    yield compare_releases(task, workload.settings.releases, lambda release: workload.runs[release].usage)
    if workload.scale < 1:
        yield _compare_line(workload, f"{task}, cached compilation", "discover --workdir={new} {inputs}", {})


def time_commands(workload: Workload) -> Iterator[str]:
    placeholders = _write_query_tables(workload)
    for task, flags in COMMAND_LINES.items():
        if task.split()[0] in workload.settings.commands:
            yield _compare_line(workload, f"crvae {task}", f"{task} {flags}", placeholders)


def time_bulk_commands(workload: Workload) -> Iterator[str]:
    """At scale 1 and with eight relations, each command writes a million scored rows."""
    count, row_count = workload.scale_count(_BULK_ROWS_PER_RELATION), workload.scale_count(_BULK_ROW_COUNT)
    splits.write_table(workload.directory / "bulk.tsv", sample_new_pairs(workload.pairs, row_count))
    lines = {
        f"generate --novel --with_scores --count={count}": "--workdir={run} --output={new}.tsv",
        f"discover --top={count} --noexplain": "--workdir={copy}",
    }
    for task, flags in lines.items():
        yield _compare_line(workload, f"crvae {task}", f"{task} {flags}", {})
    line = "score --noexplain --workdir={run} --pairs={data}/bulk.tsv --output={new}.tsv"
    yield _compare_line(workload, f"crvae score --noexplain, {row_count:,} rows", line, {})


def time_extreme_shapes(workload: Workload) -> Iterator[str]:
    """Times `discover` with many relations, and with many entities."""
    rng, pairs, entities = np.random.default_rng(0), workload.original_pairs, workload.original_entities
    sample = pairs.take(rng.permutation(len(pairs))[: workload.scale_count(2000)])
    sample = sample.set_column(1, "relation", pa.array([f"r{row % 200}" for row in range(len(sample))]))
    words, entity_count = make_words(20_000), workload.scale_count(500_000)
    names = pc.binary_join_element_wise(*map(words.take, rng.integers(len(words), size=(2, entity_count))), " ")
    cases = {
        f"{len(sample):,} pairs in 200 relations": {"train": sample},
        f"{entity_count:,} entities": {
            "train": pairs,
            "entities": pa.concat_tables([entities, pa.table({"name": names})])[:entity_count],
        },
    }
    for task, tables in cases.items():
        directory = workload.directory / task
        for name, table in tables.items():
            splits.write_table(directory / f"{name}.tsv", table)
        flags = [*splits.get_input_flags(directory), *workload.settings.config_flags, f"--workdir={directory}/run"]
        try:
            yield f"crvae discover, {task}: {run_crvae('discover', *flags, cache_directory=directory)}"
        except RejectedError as error:
            yield f"crvae discover, {task}: refused ({error})"


def sample_new_pairs(pairs: pa.Table, count: int) -> pa.Table:
    """Samples rows, and gives each the tail of another row of its relation. Few of the results are known."""
    rng, relations = np.random.default_rng(0), pairs["relation"].combine_chunks().dictionary_encode().indices.to_numpy()
    rows = rng.integers(len(pairs), size=count)
    return pairs.take(rows).set_column(2, "tail", pairs["tail"].take(splits.sample_same_group(rng, relations, rows)))


def _write_query_tables(workload: Workload) -> dict[str, object]:
    """Returns the values of the placeholders in `COMMAND_LINES` that depend on the table."""
    pairs = workload.pairs
    sample = pairs.take(np.random.default_rng(0).permutation(len(pairs))[: workload.scale_count(_QUERY_COUNT)])
    rows = sample.to_pylist()
    queries = [row | {"tail" if index % 2 else "head": ""} for index, row in enumerate(rows)]
    tables = {
        "new_pairs": sample_new_pairs(pairs, workload.scale_count(_NEW_PAIR_COUNT)),
        "queries": pa.Table.from_pylist(queries),
        "examples": sample.filter(pc.field("relation") == rows[0]["relation"])[:_EXAMPLE_COUNT],
    }
    for name, table in tables.items():
        splits.write_table(workload.directory / f"{name}.tsv", table)
    return rows[0] | {
        "analogy": f"{rows[0]['head']} : {rows[0]['tail']} :: {rows[1]['head']}",
        "sample_count": workload.scale_count(_BULK_ROW_COUNT) // len(pairs["relation"].unique()),
    }


def _compare_line(workload: Workload, task: str, line: str, placeholders: Mapping[str, object]) -> str:
    measure = functools.partial(_time_line, workload, line, placeholders)
    try:
        return compare_releases(task, workload.settings.releases, measure)
    except RejectedError as error:
        return f"{task}: FAILED ({error})"


def _time_line(workload: Workload, line: str, placeholders: Mapping[str, object], release: Path) -> Usage:
    """A short command that does not train runs twice, so that the measured run finds its programs in the cache."""
    directory = workload.runs[release].directory
    outputs = directory / "outputs"
    paths = {"data": workload.directory, "run": directory / "run", "copy": outputs / "copy", "new": outputs / "new"}
    arguments = []
    for word in line.split():
        arguments += workload.input_flags if word == "{inputs}" else [word.format(**paths, **placeholders)]
    for _ in range(1 if "--workdir={new}" in line else 2):
        shutil.rmtree(outputs, ignore_errors=True)
        if "{copy}" in line:
            shutil.copytree(paths["run"], paths["copy"])
        usage = run_crvae(*arguments, release=release, cache_directory=directory)
        if usage.seconds > _MAX_REPEATED_SECONDS:
            break
    return usage
