"""Training a DBM to read by its own mean field, and to draw what it reads."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from jhdbm import checks, dbm
from jhdbm.compound.gradients import from_loss
from jhdbm.compound.model import Model
from jhdbm.compound.scorers import Scorer
from jhdbm.compound.state import State
from jhdbm.compound.supervised import Supervised, noisy, reconstruction_loss
from jhdbm.compound.updates import Diagnostics, Inputs, Update, masked_mean
from jhdbm.dbm.energies import joint_energy
from jhdbm.dbm.inference import relax
from jhdbm.dbm.params import Layers

#: The DBM's usual rate. Shared filters need no lower one as their maps grow.
_RATE = 1 / 800

held = jax.lax.stop_gradient


@dataclass(frozen=True)
class Settle(Update):
    """One gradient step on three terms, which all share the DBM's weights.

    Reading is the `task`'s loss on the words that mean field settles on. The gradient goes through
    the last pass only, after a random number of others, so that stopping early cannot pay.

    Drawing is contrastive divergence in the conditional DBM, with mean field in place of sampling
    (Welling and Hinton, 2002). Its chains start from `dbm.descend`, as those of `generate` do.

    Guessing is minus the log probability of the input under that start. It trains the weights of
    `Recipe.downward`, and keeps the words informative.

    Attributes:
        task: gives the loss with labels, the augmentation, and in `rebuild` the weight of guessing.
        contrast: the weight of drawing, for each of a visible unit's trials.
        passes: the most passes of mean field before the last.
        sweeps: the most sweeps of a chain. The fewest is a fifth of that.
        chains: how many rows of a batch have one.
        steadiness: the cost of the mean square by which the last pass moves the layers.
        predictor: the scoring rule to train with, in place of a recipe's of the same class.
    """

    task: Supervised
    contrast: float = 1e-3
    passes: int = 1
    sweeps: int = 12
    chains: int = 8
    steadiness: float = 3.0
    predictor: Scorer | None = None

    uses = frozenset({"penalty", "optimizer"})

    def __post_init__(self) -> None:
        checks.at_least(0, passes=self.passes)
        checks.at_least(1, sweeps=self.sweeps, chains=self.chains)

    def _read(self, key: PRNGKeyArray, params: dbm.Params, v: Array) -> tuple[Layers, Array]:
        """The layers after the last pass, and how far it moved them."""
        hidden, still = range(1, params.depth + 1), held(params)
        start = dbm.mean_field(still, v, iterations=0).layers
        before = relax(still, start, jax.random.randint(key, (), 0, self.passes + 1), hidden)
        after = relax(params, before, 1, hidden)
        moves = (jnp.mean((a - b) ** 2, 1) for a, b in zip(after[1:-1], before[1:], strict=False))
        return after, sum(moves, jnp.zeros(len(v)))

    def _energy_gap(self, key: PRNGKeyArray, params: dbm.Params, data: Layers) -> tuple[Array, ...]:
        """How much more energy the data has than its chain, and the chain's visible layer."""
        still, data = held(params), held(data)
        sweeps = jax.random.randint(key, (), -(-self.sweeps // 5), self.sweeps + 1)
        order = sorted(range(params.depth), key=lambda index: index % 2)  # That of `dbm.gibbs`.
        chain = relax(still, dbm.descend(still, data[-1]), sweeps, order)
        gap = joint_energy(params, data) - joint_energy(params, chain)
        return gap / params.units[0].peak, chain[0]

    def _loss(
        self, key: PRNGKeyArray, model: Model, own: PyTree, inputs: Inputs
    ) -> tuple[Float[Array, ""], Diagnostics]:
        (key, read_key, noise_key, chain_key), params = jax.random.split(key, 4), model.params
        v = self.task.augmented(key, model, inputs).reshape(len(inputs.v), -1)
        layers, moves = self._read(read_key, params, v)
        recipe, rule = model.recipe, self.predictor
        if rule is not None and type(rule) is type(recipe.predictor):  # They share `tuning`.
            recipe = replace(recipe, predictor=rule)
        reading = self.task.loss(model.replace(recipe=recipe), own, layers[-1], inputs.labels)

        words = noisy(noise_key, layers[-1])
        some = slice(None, None, max(len(v) // self.chains, 1))
        gap, drawn = self._energy_gap(
            chain_key, params, tuple(a[some] for a in (*layers[:-1], words))
        )
        more = slice(None, None, max(some.step // 3, 1))
        guessing = masked_mean(reconstruction_loss(params, words[more], v[more]), inputs.mask[more])
        loss = reading + self.steadiness * inputs.mean(moves)
        loss += self.contrast * masked_mean(gap, inputs.mask[some])
        loss += self.task.rebuild_weight(model) * guessing
        drawing = masked_mean(jnp.mean((drawn - v[some]) ** 2, 1), inputs.mask[some])
        return loss, {"error": reading, "guessing": guessing, "drawing": drawing}

    def _update(self, state: State) -> Update:
        shares = {"params": _RATE / dbm.default_rate(state.params), "tuning": 1.0}
        return from_loss(self._loss, shares, init=self.task.start)

    def init(self, key: PRNGKeyArray, state: State) -> PyTree:
        if state.recipe.encoder is not None:
            raise ValueError(
                "Expected a recipe with no encoder, since Settle trains the DBM to read. Use "
                "its task on its own to train an encoder."
            )
        return self._update(state).init(key, state)

    def step(
        self, key: PRNGKeyArray, state: State, own: PyTree, inputs: Inputs, rate: Array
    ) -> tuple[State, PyTree, Diagnostics]:
        return self._update(state).step(key, state, own, inputs, rate)
