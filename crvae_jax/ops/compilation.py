"""`compiler_options` for programs whose compile time is a large part of their cost."""

import jax

_LEVEL = "xla_backend_optimization_level"
# JAX 0.10's older CPU emitters compile in half the time, but their scatters and in-place updates are slow.
_FAST_EMITTERS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}

LOW_OPTIMIZATION = {_LEVEL: 0 if jax.config.read("jax_disable_most_optimizations") else 1}
"""Compiles about 20% faster than the default, and runs about 5% slower. A lower global level applies."""

FAST_COMPILATION = LOW_OPTIMIZATION | _FAST_EMITTERS
"""For programs that run for a few seconds in all, or mostly in matrix products."""

NO_OPTIMIZATION = {_LEVEL: 0} | _FAST_EMITTERS
"""For programs that take longer to optimize than to run."""
