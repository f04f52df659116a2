"""Training on several devices, or several hosts after `jax.distributed.initialize`.

Batches, persistent chains and the HDP's per-document arrays are split by rows. Everything else is
replicated, and the compiler inserts the communication. The step itself does not change.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

_AXIS = "rows"
#: The fields of a training state whose first axis counts chains or documents.
_BY_ROWS = (
    ".chains[",
    ".chain.corpus.words",
    ".chain.assignments",
    ".chain.tables",
    ".chain.lengths",
)


def mesh() -> Mesh:
    """Every device of every host, along one axis."""
    return Mesh(np.array(jax.devices()), (_AXIS,))


def _place(mesh: Mesh, array: Array, split: bool) -> Array:
    split = split and len(array) % mesh.size == 0
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if split else PartitionSpec())
    if isinstance(array, jax.core.Tracer):
        return jax.lax.with_sharding_constraint(array, sharding)
    return jax.device_put(array, sharding)


def replicate(mesh: Mesh | None, tree: PyTree) -> PyTree:
    """A whole copy on each device."""
    return jax.tree.map(lambda a: jnp.asarray(a) if mesh is None else _place(mesh, a, False), tree)


def by_rows(mesh: Mesh | None, batch: PyTree) -> PyTree:
    """Split every leaf's rows among the devices, if their number divides them."""
    return batch if mesh is None else jax.tree.map(lambda a: _place(mesh, a, True), batch)


def shard(mesh: Mesh | None, state: PyTree) -> PyTree:
    """Lay out a training state, inside `jit` or outside it."""
    if mesh is None:
        return state

    def place(path: tuple, leaf: Array) -> Array:
        return _place(mesh, leaf, any(name in jax.tree_util.keystr(path) for name in _BY_ROWS))

    return jax.tree.map_with_path(place, state)


def gathered(array: Array) -> np.ndarray:
    """The whole array on this host. If it spans hosts, every one of them must make the call."""
    if getattr(array, "is_fully_addressable", True):
        return np.asarray(array)
    return np.asarray(multihost_utils.process_allgather(array, tiled=True))
