"""The entry point: dispatches to a command, and maps exceptions to messages and exit statuses."""

import contextlib
import difflib
import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType

from absl import flags

from crvae_jax import __version__
from crvae_jax.cli import cluster, console, options
from crvae_jax.cli.compilation_cache import get_cache_directory
from crvae_jax.errors import InputError
from crvae_jax.storage.outputs import protect_output

COMMANDS = (
    *("discover", "train", "generate", "complete", "score", "evaluate", "review", "accepted", "update", "inspect"),
    *("neighbors", "export", "embed", "reproduce", "sweep", "analogy", "analogy-set"),
)
_MEMORY_HINT = "Use fewer pairs or entities, lower-dimensional vectors or a smaller model."
_GC_THRESHOLD = 200_000  # With Python's default, garbage collection takes 10% of a short command's time.
_SWITCH_INTERVAL_SECONDS = 2e-4  # While one thread traces, each NumPy call of another waits this long for the GIL.
_HELP_FLAGS = {"--help", "-h", "-help", "--helpfull", "--helpshort"}


def main() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = execute(sys.argv[1:])
    gc.freeze()  # Skips the collections at exit.
    sys.exit(status)


def execute(arguments: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    try:
        _dispatch_command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit.
        return 141
    except (InputError, flags.Error) as error:
        return _report_failure(str(error), 2)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename and error.strerror else str(error)
        return _report_failure(message, 2)
    except MemoryError:
        return _report_failure(f"Out of memory. {_MEMORY_HINT}", 1)
    except cluster.WorkerFinishedError:
        return 0
    except RuntimeError as error:
        if not re.search(r"RESOURCE_EXHAUSTED|[Oo]ut of memory", str(error)):  # JAX has no exception class for it.
            raise
        return _report_failure(f"The device is out of memory. {_MEMORY_HINT}", 1)
    except KeyboardInterrupt:
        return _report_failure("Interrupted. The same command resumes a training run.", 130)
    return 0


def _report_failure(message: str, status: int) -> int:
    print(f"crvae: {message}", file=sys.stderr)
    return status


def _dispatch_command(arguments: Sequence[str]) -> None:
    name, *flag_arguments = arguments or ["--help"]
    if name == "--version":
        print(f"crvae-jax {__version__}")
    elif name in _HELP_FLAGS or name == "help":
        _print_usage()
    elif name not in COMMANDS:
        hint = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, COMMANDS, 1))
        raise InputError(f"Unknown command {name!r}.{hint} See `crvae --help`.")
    else:
        command, values = _import_command(name), flags.FlagValues()
        command.define_flags(values)
        if _HELP_FLAGS & set(flag_arguments):
            print(f"{command.__doc__}\nFlags:\n{options.format_help(values)}")
            return
        options.parse_flags(values, name, flag_arguments)
        with console.log_to_stderr(), _protect_outputs(values):
            command.run_command(values)


def _print_usage() -> None:
    print("Link prediction: finds the true pairs that are missing from a table of medical pairs.")
    print("\nUsage: crvae COMMAND [--help]\n")
    for command in COMMANDS:
        summary = str(_import_command(command).__doc__).splitlines()[0]
        print(f"  {command:<12} {summary}")


@contextlib.contextmanager
def _protect_outputs(values: flags.FlagValues) -> Iterator[None]:
    inputs, hash_directory = options.list_input_paths(values), get_cache_directory() / "stamps"
    with contextlib.ExitStack() as stack:
        for path in options.list_output_paths(values):
            stack.enter_context(protect_output(path, inputs, hash_directory, "Choose another name, or delete it"))
        yield


def _import_command(command: str) -> ModuleType:
    return importlib.import_module(f"crvae_jax.cli.{command.replace('-', '_')}")
