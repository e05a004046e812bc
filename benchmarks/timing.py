"""Timing and reporting, shared by the benchmarks."""

import time

import numpy as np


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work, runs):
    """After one run to warm up."""
    work()
    return np.median([seconds(work) for _ in range(runs)])


def compare(name, ours, peer_name, peer):
    print(f"{name}: {ours:.3g} s; {peer_name}: {peer:.3g} s; {peer / ours:.1f}×", flush=True)
