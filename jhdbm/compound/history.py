"""A temporal DBM, which predicts a frame from those before it, and each class's style in it.

The visible layer is one frame, centred and scaled by its class. The frames before it are the
context, and the top layer is held at the class's words. What the shared machine then leaves
unexplained is fitted by weights of the class's own, from the first hidden layer and the context.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jhdbm import checks, dbm
from jhdbm.dbm.inference import relax

#: What the context is divided by. Its weights then learn about as fast as the others.
_CONTEXT_SCALE = 4.0
#: What it is multiplied by for a class's own weights, to be on the scale of a hidden unit.
_DIRECT = 0.3
#: The root mean square of a class's centred frames.
SWING = 0.7

Windows = Float[Array, "*batch frames channels"]


class Bearing(NamedTuple):
    """Means over a class's frames: of each channel, its square, and its squared acceleration."""

    posture: Float[Array, "*classes channels"]
    square: Float[Array, "*classes channels"]
    acceleration: Float[Array, "*classes channels"]

    @classmethod
    def of(cls, windows: Windows) -> "Bearing":
        """Each window's."""
        bends = jnp.diff(windows, 2, axis=-2)
        acceleration = jnp.sum(bends**2, -2) / max(bends.shape[-2], 1)
        return cls(windows.mean(-2), jnp.mean(windows**2, -2), acceleration)

    @property
    def spread(self) -> Float[Array, "*classes channels"]:
        """Each channel's deviation."""
        return jnp.sqrt(jnp.maximum(self.square - self.posture**2, 0))

    @property
    def unit(self) -> Float[Array, "*classes 1"]:
        """What the class's frames are divided by, so that a shuffle counts as much as a stride."""
        return jnp.sqrt(jnp.mean(self.spread**2, -1, keepdims=True) + 1e-6) / SWING

    def centred(self, windows: Windows) -> Windows:
        """The class's windows as the DBM sees them."""
        return (windows - self.posture[..., None, :]) / self.unit[..., None]


class Style(NamedTuple):
    """How a class moves, in the front end's units.

    Attributes:
        bearing: its posture, and how far and how sharply it moves about that.
        weights: its own, from the first hidden layer, the context and a constant to the frame.
        opening: one of its windows, from which a rollout with no examples starts.
    """

    bearing: Bearing
    weights: Float[Array, "*classes features channels"]
    opening: Float[Array, "*classes frames channels"]


@dataclass(frozen=True)
class History:
    """The part of a recipe that makes its DBM temporal.

    Attributes:
        lags: the context is the mean frame of each stretch between these numbers of frames back.
            They shrink to fit a shorter window. The latest frames are left out, or the machine
            would learn to copy them.
        noise: the deviation of what is added to the context in training. It teaches the machine to
            recover from its own errors (Taylor, Hinton and Roweis, 2011).
        gains: in training the context is also multiplied by a number between these. That teaches
            the machine to restore a swing that has faded.
        ridge: the pull of a class's own weights towards zero.
        passes: of mean field for each frame.
    """

    lags: tuple[int, ...] = (2, 5, 9, 15)
    noise: float = 0.4
    gains: tuple[float, float] = (0.6, 1.15)
    ridge: float = 0.5
    passes: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "lags", tuple(self.lags))
        checks.at_least(1, passes=self.passes)
        if len(self.lags) < 2 or min(np.diff((-1, *self.lags))) < 1:
            raise ValueError(f"Expected two or more rising lags from 0 up, got {self.lags}.")

    def start(self, params: dbm.Params) -> dbm.Params:
        """`params` with context weights of zero."""
        size = (len(self.lags) - 1) * params.units[0].width
        params = dbm.with_context(
            params, weights=[jnp.zeros((size, u.width)) for u in params.units]
        )
        return params.replace(context=params.context._replace(scale=jnp.full(size, _CONTEXT_SCALE)))  # type: ignore[union-attr]

    def context(self, past: Windows, key: PRNGKeyArray | None = None) -> Float[Array, "*batch _"]:
        """The context of the frame after these; with a key, the noisy one of training."""
        back = np.arange(past.shape[-2])[::-1]
        lags = np.array(self.lags)[:, None] * min(len(back), self.lags[-1]) // self.lags[-1]
        inside = (lags[:-1] <= back) & (back < lags[1:])
        means = inside / np.maximum(inside.sum(1, keepdims=True), 1) @ past
        context = jax.lax.collapse(means, means.ndim - 2)
        if key is None:
            return context
        gain_key, noise_key = jax.random.split(key)
        gain = jax.random.uniform(gain_key, (*context.shape[:-1], 1), float, *self.gains)
        return gain * context + self.noise * jax.random.normal(noise_key, context.shape)

    def predict(
        self, params: dbm.Params, context: Array, top: Float[Array, "*#batch words"]
    ) -> tuple[Float[Array, "*batch channels"], Float[Array, "*batch features"]]:
        """The shared machine's mean frame, and what a class's own weights multiply."""
        given, last = dbm.condition(params, context), context[..., : params.units[0].width]
        layers = given.as_layers((last, *given.resting[1:-1], top))
        layers = relax(given, layers, jnp.asarray(self.passes), (*range(1, params.depth), 0))
        features = *layers[1:-1][:1], _DIRECT * context, jnp.ones_like(last[..., :1])
        return layers[0], jnp.concatenate(features, -1)

    def residuals(
        self, key: PRNGKeyArray, params: dbm.Params, centred: Windows, top: Array
    ) -> tuple[Float[Array, "*batch features"], Float[Array, "*batch both"]]:
        """For each window's last frame: the features, and those with the shared machine's error."""
        mean, features = self.predict(params, self.context(centred[..., :-1, :], key), top)
        return features, jnp.concatenate([features, centred[..., -1, :] - mean], -1)

    def own_weights(
        self, products: Float[Array, "features both"], windows: Float[Array, ""]
    ) -> Float[Array, "features channels"]:
        """Ridge regression, from the mean outer product of `residuals` over this many windows."""
        gram, targets = jnp.split(products, [len(products)], 1)
        # The second term keeps the system well conditioned however many windows there are.
        pull = self.ridge * (1 / jnp.maximum(windows, 1) + 1 / 200)
        return jax.scipy.linalg.solve(gram + pull * jnp.eye(len(gram)), targets, assume_a="pos")
