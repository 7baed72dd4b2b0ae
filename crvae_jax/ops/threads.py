"""Thread-level parallelism on the host."""

import collections
import contextlib
import ctypes
import os
import platform
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _SharedBlasLimit:
    """A reference-counted context that limits BLAS to one thread.

    The limit is process-wide. With one `threadpool_limits` per call, overlapping calls would restore each other's.
    threadpoolctl lets only the thread that set a limit restore it, so a dedicated thread does both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._exit_stack = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                owner = self._exit_stack.enter_context(ThreadPoolExecutor(1))
                limiter = owner.submit(threadpool_limits, 1, "blas").result()
                self._exit_stack.callback(owner.submit, limiter.restore_original_limits)
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._exit_stack.close()


_single_threaded_blas = _SharedBlasLimit()


def count_available_cpus() -> int:
    """The size of the process's CPU affinity set, on platforms that have one, and otherwise the CPU count."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], max_workers: int | None = None
) -> list[_Result]:
    """`map` on one thread per available CPU, but at most `max_workers`, with single-threaded BLAS.

    An exception or interrupt cancels the items that have not started.
    """
    items = list(items)
    if len(items) < 2:
        return [*map(function, items)]
    with _single_threaded_blas, ThreadPoolExecutor(min(count_available_cpus(), max_workers or len(items))) as pool:
        results = list(pool.map(function, items))
    trim_malloc_arenas()
    return results


def prefetch_in_thread(items: Iterator[_Item], depth: int) -> Iterator[_Item]:
    """Yields `items`, which must not be None, while another thread computes up to `depth` further ones."""
    with _single_threaded_blas, ThreadPoolExecutor(1) as pool:
        futures = collections.deque(pool.submit(next, items, None) for _ in range(depth))
        try:
            while (item := futures.popleft().result()) is not None:
                futures.append(pool.submit(next, items, None))
                yield item
        finally:
            pool.shutdown(cancel_futures=True)


def trim_malloc_arenas() -> None:
    """Returns freed memory to the operating system. glibc's per-thread arenas can retain gigabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
