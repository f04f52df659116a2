"""Run by test_parallel.py: train with a mesh and without, and write down how far they differ."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

out, devices, *host = sys.argv[1:]
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", int(devices))
jax.config.update("jax_disable_most_optimizations", True)
if host:
    address, process = host
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(process),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )

import jhdbm  # noqa: E402
from jhdbm import Bernoulli, Phase, compound, dbm, hdp, parallel, recipes  # noqa: E402

recipe = replace(
    recipes.paper("binary", hidden=(), words=6, draws=8),
    phases=[Phase("all", 2, compound.Likelihood(), compound.BottomUp())],
    prior=hdp.Prior(max_topics=4, max_superclasses=0),
    batch_size=8,
)
x, labels = np.random.default_rng(0).random((20, 10)) < 0.3, np.arange(20) % 2


states, key, mesh = [], jax.random.key(0), parallel.mesh() if jax.device_count() > 1 else None
jhdbm.fit(key, x, labels, recipe, mesh=mesh, callback=lambda s, _: states.append(s))
state, alone = states[-1], dbm.fit(key, x, [Bernoulli(10), Bernoulli(3)], 2, 8, mesh=mesh)
split = parallel.shard(mesh, state).chain.assignments, state.own(compound.Likelihood()).chains[0]
result = {
    "shards": [len(array) // len(array.addressable_shards[0].data) for array in split],
    "weights": np.asarray(state.params.weights[0]).tolist(),
    "history": alone.history.tolist(),
    "topic_words": np.asarray(state.chain.topic_words).tolist(),
}
jhdbm.save(Path(out).with_name("hosts") if host else Path(out).with_suffix(""), state)
Path(out).write_text(json.dumps(result))
