"""Each feature's work on a workload, as each of its interfaces is asked to do it."""
