"""Times rivals side by side: interleaved, on one thread. Import it before numpy."""

import gc
import math
import os
import statistics
import time

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"


def race(*rivals, seconds=1.0, rounds=7):
    """Each function's median CPU seconds a call. They take turns, so that a noisy moment slows them alike.

    Quick functions are called many times a round; slow ones get fewer rounds, but at least three.
    """
    gc.freeze()  # Each round begins with a collection, which then need not look at the older objects.
    first = [_timed(rival, 1) for rival in rivals]
    if sum(first) < seconds / 4:  # a first call pays for caches, so it says little about the rest
        first = [_timed(rival, 1) for rival in rivals]
    rounds = max(3, min(rounds, int(seconds / sum(first))))
    repeats = [max(1, int(seconds / len(rivals) / rounds / once)) for once in first]
    laps = [[_timed(rival, count) for rival, count in zip(rivals, repeats, strict=True)] for _ in range(rounds)]
    gc.unfreeze()
    return [statistics.median(times) for times in zip(*laps, strict=True)]


def _timed(function, count):
    gc.collect()  # so that no rival pays for another's garbage
    start = time.process_time()
    for _ in range(count):
        function()
    return (time.process_time() - start) / count


def geometric_mean(ratios):
    return math.exp(statistics.fmean(map(math.log, ratios)))
