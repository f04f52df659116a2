"""The time that a step of NUTS and a sweep of Gibbs take as a problem grows."""

import time

import jax
import numpy as np

from benchmarks.planted import plant
from jhdbm import hdp

WARMUP, TIMED = 100, 30

if __name__ == "__main__":
    for topics, classes in ((4, 4), (12, 12), (30, 60)):
        counts, labels, _ = plant(0, topics, classes, superclasses=2)
        for kernel in (hdp.Gibbs(), hdp.NUTS(warmup=WARMUP)):
            times = []
            hdp.fit(
                jax.random.key(0),
                counts,
                labels,
                WARMUP + TIMED,
                prior=hdp.Prior(2 * topics, 4),
                kernel=kernel,
                callback=lambda *_, times=times: times.append(time.perf_counter()),
                progress=False,
            )
            seconds = np.mean(np.diff(times[-TIMED:]))
            size = f"{counts.sum():,} tokens, {2 * topics} slots"
            print(f"{size}, {type(kernel).__name__}: {1000 * seconds:.1f} ms", flush=True)
