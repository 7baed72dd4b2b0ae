"""Sample pairs from the generator, and stream them to a file.

Examples:
  crvae generate --workdir=runs/mine --count=100000 --output=draws.parquet
  crvae generate --workdir=runs/mine --count=200 --like=examples.tsv --output=more.xlsx
"""

from absl import flags

from crvae_jax.cli import cluster, console, options, runs


def define_flags(values: flags.FlagValues) -> None:
    options.define_workdir(values)
    flags.DEFINE_integer("count", None, "The number of pairs per relation.", 1, flag_values=values, required=True)
    flags.DEFINE_string("output", None, "The output file: .tsv, .parquet, .jsonl or .xlsx.", values, required=True)
    flags.DEFINE_multi_string("relation", None, "A relation to sample. Repeatable. Default: all.", values)
    flags.DEFINE_boolean("novel", False, "Write distinct new pairs instead of raw samples.", values)
    flags.DEFINE_integer(
        "reuse",
        None,
        "Tails sampled per head, from 1 to 1024; 1 makes the samples independent, and more is faster. "
        "Default: 1 with --novel, and otherwise 1 to 256, depending on --count.",
        1,
        1024,
        values,
    )
    flags.DEFINE_string(
        "like", None, "A table of example pairs. Samples distinct new pairs near them, in their relations.", values
    )
    flags.DEFINE_float("roam", None, "With --like, the temperature from 0 to 1. Default: 0.6.", 0, 1, values)
    flags.DEFINE_boolean("with_scores", False, "Add the score and status columns of `crvae score`.", values)
    options.define_seed(values)
    cluster.define_flags(values)


def run_command(values: flags.FlagValues) -> None:
    from crvae_jax.inference.generation import open_sample_stream, to_table
    from crvae_jax.io.writers import check_format, write_table

    cluster.join_cluster(values)
    check_format(values.output)
    run = runs.load_run(values)
    stream = open_sample_stream(
        run, values.count, values.relation, values.novel, values.like, values.roam, values.seed, values.reuse
    )
    with console.show_progress("generating", stream.row_count) as advance:
        write_table(values.output, to_table(stream, values.with_scores, advance))
