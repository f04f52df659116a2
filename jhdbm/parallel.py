"""Training on several devices, or several hosts after `jax.distributed.initialize`.

Batches, persistent chains and the HDP's per-document arrays are split by rows. Everything else is
replicated, and the compiler inserts the communication. The step itself does not change.
"""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, PyTree

_AXIS = "rows"


def mesh() -> Mesh:
    """Every device of every host, along one axis."""
    return Mesh(np.array(jax.devices()), (_AXIS,))


def _place(mesh: Any, array: Array, split: bool) -> Array:
    split = split and len(array) % mesh.size == 0
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names) if split else PartitionSpec())
    if isinstance(array, jax.core.Tracer):
        return jax.lax.with_sharding_constraint(array, sharding)
    return jax.device_put(array, sharding)


def replicate(mesh: Mesh | None, tree: PyTree) -> PyTree:
    """A whole copy on each device."""
    return jax.tree.map(
        lambda a: jax.device_put(a) if mesh is None else _place(mesh, a, False), tree
    )


def by_rows(mesh: Mesh | None, batch: PyTree) -> PyTree:
    """Split every leaf's rows among the devices, if their number divides them."""
    return batch if mesh is None else jax.tree.map(lambda a: _place(mesh, a, True), batch)


def shard(mesh: Mesh | None, state: PyTree) -> PyTree:
    """Lay out a training state, inside `jit` or outside it.

    A dataclass or a named tuple has its fields replicated, except those that its class lists in
    ``split_by_rows``.
    """

    def declares(node: object) -> bool:
        return hasattr(node, "split_by_rows")

    def place(node: Any) -> Any:
        if not declares(node):
            return _place(mesh, node, False)
        children, structure = jax.tree.flatten_with_path(node, lambda child: child is not node)
        placed = (
            (by_rows if field.name in node.split_by_rows else shard)(mesh, child)
            for (field,), child in children
        )
        return jax.tree.unflatten(structure, placed)

    return state if mesh is None else jax.tree.map(place, state, is_leaf=declares)


def gathered(array: Array) -> np.ndarray:
    """The whole array on this host. If it spans hosts, every one of them must make the call."""
    if getattr(array, "is_fully_addressable", True):
        return np.asarray(array)
    return np.asarray(multihost_utils.process_allgather(array, tiled=True))
