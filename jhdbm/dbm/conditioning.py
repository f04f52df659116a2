r"""Conditional machines, in which a context such as past frames shifts every layer's bias.

.. math:: E(s \mid c) = E(s) - \sum_l c^\top A_l s_l

This is the conditional RBM of Taylor, Hinton and Roweis (2011), at any depth. Given a context it is
an ordinary machine, so `condition` is all that inference and sampling need.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import ArrayLike, Float

from jhdbm import checks
from jhdbm.dbm.params import Context, Params


def with_context(
    params: Params,
    examples: Float[ArrayLike, "rows context"] | None = None,
    *,
    weights: Sequence[ArrayLike] | None = None,
) -> Params:
    """`params` with weights from a context to each layer. Give one of the two arguments.

    Args:
        params: the model.
        examples: rows of contexts, by which later ones are standardised. The weights start at zero.
        weights: the matrices A, each ``[context, layer]``, for contexts as they are.
    """
    if (examples is None) == (weights is None):
        raise ValueError("Expected either examples of the context or weights=, and not both.")
    dtype, widths = params.biases[0].dtype, [unit.width for unit in params.units]
    if weights is None:
        rows = jnp.asarray(examples, dtype)
        # The root of their number keeps the sum over many inputs from outpacing the other weights.
        scale = jnp.where(jnp.ptp(rows, axis=0) > 0, rows.std(0), 1) * math.sqrt(rows.shape[1])
        zeros = tuple(jnp.zeros((len(scale), width), dtype) for width in widths)
        return params.replace(context=Context(zeros, rows.mean(0), scale))
    matrices = tuple(jnp.asarray(each, dtype) for each in weights)
    size, found = len(matrices[0]), [each.shape for each in matrices]
    if found != (expected := [(size, width) for width in widths]):
        raise ValueError(f"Expected context weights of shapes {expected}, got {found}.")
    return params.replace(context=Context(matrices, jnp.zeros(size, dtype), jnp.ones(size, dtype)))


def condition(params: Params, context: Float[ArrayLike, "*batch context"]) -> Params:
    """The machine given a context, or one machine for each of a batch of them.

    A batch gives biases with a row for each context, which `energy`, `free_energy`, `mean_field`
    and `gibbs` pair with the rows of their states. `ais` and `exact_log_partition` take one
    machine, so use `jax.vmap` for several.

    >>> from jhdbm import Bernoulli, dbm
    >>> plain = dbm.from_arrays([Bernoulli(1), Bernoulli(1)], [[[0.0]]], [[0.0], [0.0]])
    >>> params = dbm.with_context(plain, weights=[[[2.0]], [[0.0]]])
    >>> dbm.energy(dbm.condition(params, [[1.0], [3.0]]), [[1], [0]]).tolist()
    [-2.0, -6.0]
    """
    if params.context is None:
        raise ValueError("Expected a model with context weights. Add them with dbm.with_context.")
    weights, mean, scale = params.context
    if not checks.traced(context):
        context = checks.numbers(context, "context")
    context = jnp.asarray(context, mean.dtype)
    if context.shape[-1:] != mean.shape:
        raise ValueError(f"Expected a context of shape [..., {len(mean)}], got {context.shape}.")
    standard = (context - mean) / scale
    biases = (bias + standard @ each for bias, each in zip(params.biases, weights, strict=True))
    return params.replace(biases=tuple(biases), offsets=params.resting, context=None)
