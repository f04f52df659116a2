"""Mean-field inference of the hidden layers, and the free energy that it gives."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jhdbm import checks
from jhdbm._numerics.blocks import over_rows
from jhdbm._numerics.precision import full_precision
from jhdbm.dbm.boundary import evaluator
from jhdbm.dbm.energies import joint_energy, marginal_energy
from jhdbm.dbm.params import Layers, Params, known_entries
from jhdbm.dbm.units import Layer, PerRow

ITERATIONS = 50
TOLERANCE = 1e-4
#: Passes that cool the hidden layers of a model that does not know their usual means.
_COOLING = 15


class MeanField(NamedTuple):
    """A factorised posterior Q(h | v).

    Attributes:
        visible: v, with any unknown units replaced by their means.
        means: the expected state of each hidden layer; M q for a multinomial.
        inputs: the natural parameters of each hidden layer, which give those means.
        residual: the most that one more pass would move any mean (any q for a multinomial).
        iterations: the passes that each row took.
    """

    visible: Layer
    means: Layers
    inputs: Layers
    residual: PerRow
    iterations: Int[Array, "*batch"]

    @property
    def layers(self) -> Layers:
        """Every layer, visible first."""
        return self.visible, *self.means


@jax.custom_batching.custom_vmap
def _any(flags: Array) -> Bool[Array, ""]:
    """`any`, over vmapped axes too. A `cond` on a vmapped flag copies the weights for each row."""
    return flags.any()


_any.def_vmap(lambda size, batched, flags: (_any(flags), False))


def _first_guess(params: Params, layers: Layers, free: Collection[int]) -> tuple[Layers, Layers]:
    """One pass upwards, each layer seeing the one above at rest, plus any learned correction."""
    means, inputs = list(layers), []
    corrections = None
    if params.recognition is not None:
        signal = params.units[0].signal
        corrections = params.recognition(signal(layers[0]) - signal(params.resting[0]))
    for index in range(1, len(layers)):
        x = params.total_input(means, index) + (corrections[index - 1] if corrections else 0)
        inputs.append(x)
        if index in free:
            means[index] = params.units[index].mean(x)
    return params.as_layers(means), tuple(inputs)


def relax(
    params: Params,
    layers: Sequence[Layer],
    passes: ArrayLike,
    order: Sequence[int],
    cooling: bool = False,
) -> Layers:
    """Set the layers in `order` to their means, `passes` times, with no test of convergence.

    With `cooling`, the inputs grow in even steps from nearly nothing to their full size.
    A traced number of passes has no reverse gradient.
    """
    total_input = params.inputs_given(layers, order)

    def sweep(turn: Array, state: Layers) -> Layers:
        layers, beta = list(state), (turn + 1) / passes if cooling else 1
        for index in order:
            layers[index] = params.units[index].mean(beta * total_input(layers, index))
        return tuple(layers)

    return jax.lax.fori_loop(
        0, passes, sweep, tuple(layers), unroll=(isinstance(passes, int) and not cooling) or None
    )


def _settle(
    iterations: int,
    params: Params,
    tolerance: float,
    v: Float[Array, "*#batch visible"],
    top: Float[Array, "*#batch top"] | None,
    known: Array | None,
    biases: Layers | None,
) -> MeanField:
    params = params.replace(biases=biases or params.biases)
    start = [v, *params.resting[1:]]
    free = list(range(1, len(start)))
    if top is not None:
        start[free.pop()] = top
    if known is not None:
        start[0] = jnp.where(known, start[0], params.resting[0])
    if params.offsets is None and len(free) > 1:
        # Biases alone say little of where a deep model's layers usually are.
        start = list(relax(params, params.as_layers(start), _COOLING, free, cooling=True))
    if known is not None:
        free = [*free, 0]
    guess = _first_guess(params, tuple(start), free)
    total_input = params.inputs_given(start, free)
    batch = guess[0][0].shape[:-1]

    def sweep(layers: Sequence[Layer], inputs: Sequence[Layer]) -> tuple[tuple, PerRow]:
        layers, inputs, change = list(layers), list(inputs), jnp.zeros(batch, layers[0].dtype)
        for index in free:
            unit, x = params.units[index], total_input(layers, index)
            if index:
                inputs[index - 1], mean = x, unit.mean(x)
            else:
                mean = jnp.where(jnp.asarray(known), layers[0], unit.mean(x))
            moved = jnp.abs(unit.signal(mean) - unit.signal(layers[index])).max(-1) / unit.peak
            layers[index], change = mean, jnp.maximum(change, jax.lax.stop_gradient(moved))
        return (tuple(layers), tuple(inputs)), change

    def advance(current: tuple, passes: Array) -> tuple:
        proposed, change = sweep(*current)
        moving = change > tolerance
        current = jax.tree.map(partial(jnp.where, moving[..., None]), proposed, current)
        return current, passes + moving, _any(moving)

    def body(carry: tuple, _: None) -> tuple[tuple, None]:
        # A scan that skips its remaining work, since `while_loop` has no reverse gradient.
        return jax.lax.cond(carry[2], advance, lambda *_: carry, *carry[:2]), None

    inputs = tuple(jnp.broadcast_to(x, (*batch, x.shape[-1])) for x in guess[1])
    carry = (guess[0], inputs), jnp.zeros(batch, jnp.int32), jnp.array(True)
    if len(free) > 1 or params.recognition:  # A lone free layer is exact at the first guess.
        carry, _ = jax.lax.scan(body, carry, length=iterations)
    (layers, inputs), passes, _ = carry
    return MeanField(layers[0], layers[1:], inputs, sweep(layers, inputs)[1], passes)


@evaluator
@partial(jax.jit, static_argnames="iterations")
def mean_field(
    params: Params,
    v: Float[ArrayLike, "*#batch visible"],
    *,
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
    top: Float[ArrayLike, "*#batch top"] | None = None,
    known: Bool[ArrayLike, "*#batch sites"] | None = None,
) -> MeanField:
    """Set each layer in turn to its mean given its neighbours' means, until none moves.

    No pass lowers the bound on log P(v). Each row stops on its own, so that it does not depend on
    its batch, and the result is differentiable in `params` and `v`.

    Args:
        params: the model.
        v: visible states.
        iterations: the cap on passes after the first guess.
        tolerance: a row stops once its residual is no more than this.
        top: a state to clamp the top layer to, which gives the conditional DBM.
        known: which visible sites are observed. The others are inferred, and may hold anything.
    """
    checks.at_least(0, iterations=iterations)
    rows = (
        params.as_layer(0, v),
        None if top is None else params.as_layer(params.depth, top),
        None if known is None else known_entries(params, known),
        params.biases if params.by_row else None,
    )
    # However wide the layers, a block keeps enough rows for quick matrix products. A convolution
    # has those with a few images, and then a row that is slow to converge holds up few others.
    entries = min(sum(unit.width for unit in params.units), 4096)
    if params.weights[0].ndim > 2:
        entries = 40 * params.units[1].width
    return over_rows(partial(_settle, iterations), (params, tolerance), rows, entries)


@evaluator
@partial(jax.jit, static_argnames="iterations")
@full_precision
def free_energy(
    params: Params,
    v: Float[ArrayLike, "*batch visible"],
    *,
    iterations: int = ITERATIONS,
    tolerance: float = TOLERANCE,
) -> PerRow:
    r"""The free energy :math:`F(v) = -\log \sum_h e^{-E(v, h)}`.

    It is exact with one hidden layer. Deeper, it is the mean-field value :math:`E_Q[E] - H(Q)`,
    an upper bound, and the keywords are those of `mean_field`.
    """
    if params.depth == 1:
        return marginal_energy(params, [params.as_layer(0, v), params.resting[1]], kept=0)
    posterior = mean_field(params, v, iterations=iterations, tolerance=tolerance)
    total = joint_energy(params, posterior.layers)
    # Each term is minus the entropy, and the part of E[self energy] that the means leave out.
    for unit, x, mean in zip(params.units[1:], posterior.inputs, posterior.means, strict=True):
        total += unit.log_prob(mean, x)
    return total
