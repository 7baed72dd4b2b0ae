"""Data parallelism over the devices of all processes."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_AXIS = "devices"


def make_mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), (_AXIS,))


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Copies each leaf of `tree` to every device of `mesh`. Every process must pass the same values."""
    sharding = NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree)


def constrain_sharded(rows: jax.Array, mesh: Mesh) -> jax.Array:
    """Inside `jit`, shards the first axis of `rows` over `mesh`."""
    return rows if mesh.size == 1 else jax.lax.with_sharding_constraint(rows, NamedSharding(mesh, PartitionSpec(_AXIS)))


def constrain_replicated(tree: Any, mesh: Mesh) -> Any:
    """Inside `jit`, replicates `tree` on every device of `mesh`."""
    return tree if mesh.size == 1 else jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))


def map_over_devices(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """Returns `mapped(first_index, *args)`, which runs `function(first_index + i, *args)` on device i of `mesh`.

    The results are stacked along a new first axis and replicated.
    """

    @jax.jit
    @functools.partial(jax.shard_map, mesh=mesh, in_specs=PartitionSpec(), out_specs=PartitionSpec(), check_vma=False)
    def mapped(first_index: jax.Array, *args: Any) -> Any:
        return jax.lax.all_gather(function(first_index + jax.lax.axis_index(_AXIS), *args), _AXIS)

    return mapped


def broadcast_from_first_process(values: np.ndarray) -> np.ndarray:
    return values if jax.process_count() == 1 else np.asarray(multihost_utils.broadcast_one_to_all(values))


def map_in_batches(function: Callable[[np.ndarray], Any], rows: np.ndarray, batch_sizes: Sequence[int]) -> Any:
    """Applies a jitted `function` to `rows` in zero-padded batches, round-robin over the local devices.

    The batch size is one of the ascending `batch_sizes`, which bounds the number of compilations.
    A device gets its next batch only after finishing the last, since dispatch allocates a batch's intermediate arrays.
    """
    batch_size = _select_batch_size(len(rows), batch_sizes)
    local_devices = jax.local_devices()
    results: list[Any] = []
    for start, device in zip(range(0, max(len(rows), 1), batch_size), itertools.cycle(local_devices)):
        batch = rows[start : start + batch_size]
        if len(batch) < batch_size:
            batch = np.concatenate([batch, np.zeros((batch_size - len(batch), *rows.shape[1:]), rows.dtype)])
        if len(results) >= len(local_devices):
            jax.block_until_ready(results[-len(local_devices)])
        with jax.default_device(device):
            results.append(function(batch))
    return jax.tree.map(lambda *batches: np.concatenate(batches)[: len(rows)], *results)


def _select_batch_size(row_count: int, batch_sizes: Sequence[int]) -> int:
    """The smallest size that needs at most two batches, or else the largest. Size 1 is used only for a single row."""
    sufficient = (size for size in batch_sizes if row_count <= 2 * size and (size > 1 or row_count == 1))
    return next(sufficient, batch_sizes[-1])
