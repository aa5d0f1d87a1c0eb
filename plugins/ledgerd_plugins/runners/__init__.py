"""Each test's result, from any test command. The runner is hooked where it starts, so wrappers do no harm."""

from ledgerd_plugins.runners.jobs import job_for, watching
from ledgerd_plugins.runners.narrowing import narrowed
from ledgerd_plugins.runners.results import Results, results_of

__all__ = ["Results", "job_for", "narrowed", "results_of", "watching"]
