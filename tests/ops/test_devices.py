import jax
import numpy as np
import pytest

from crvae_jax.ops.devices import map_in_batches


@pytest.mark.parametrize("row_count", [0, 1, 7, 100])
def test_batched_results_equal_one_calls(row_count):
    rows = np.arange(2 * row_count, dtype=np.float32).reshape(row_count, 2)
    sums, doubled = map_in_batches(jax.jit(lambda x: (x.sum(axis=1), 2 * x)), rows, (1, 4, 8))
    np.testing.assert_array_equal(sums, rows.sum(axis=1))
    np.testing.assert_array_equal(doubled, 2 * rows)


def test_a_device_has_one_unfinished_batch_at_most():
    results, pending_counts = [], []
    multiply = jax.jit(lambda x: x @ x.T @ x)

    def dispatch_batch(batch):
        results.append(multiply(batch))
        pending_counts.append(sum(not result.is_ready() for result in results))
        return results[-1]

    map_in_batches(dispatch_batch, np.ones((24 * 256, 256), np.float32), (256,))
    assert max(pending_counts) <= jax.local_device_count()
