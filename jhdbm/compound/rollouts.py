"""Running a temporal DBM forwards: new motion, and the gaps of a recording."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.signal import lfilter

from jhdbm import checks, limits
from jhdbm._numerics.precision import full_precision
from jhdbm._numerics.shapes import bucket, padded
from jhdbm.compound.history import SWING, Style
from jhdbm.compound.model import Model, visible
from jhdbm.compound.scoring import class_row, new_class
from jhdbm.compound.styles import every_window, new_style
from jhdbm.keys import fast_key

#: The deviation of the noise in a channel, as a share of that of the style itself.
_NOISE = 0.27
#: The noise forgets at most this share of itself in a frame.
_FORGETTING = 0.1
#: A change of style gives up this share of the old one in a frame, in each of two stages.
_BLENDING = 0.15
#: A predicted channel stays within this many of the style's deviations from its posture.
_REACH = 5.0
#: The mean of the last few seconds follows at this rate, in each of two stages. It is taken out
#: of the context, so that a pose that the style holds for a moment cannot last for ever.
_FADING = 0.012
#: What the DBM could not explain of the last real frame fades by this share in each frame.
_LEAD = 0.04

Chosen = tuple[Style, Float[Array, "styles words"]]


def _styles(model: Model, names: Sequence, windows: np.ndarray | None) -> Chosen:
    """The styles and the expected words of these classes. None names that of `windows`."""
    found = []
    for name in names:
        if name is not None:
            one, style = class_row(model, name, (model.posteriors, model.styles))
        elif windows is None:
            raise ValueError("Expected examples of a new style, or label= of a known one.")
        else:
            one = new_class(model, windows)[0]
            style = new_style(model, one, windows)
        found.append((style, _top(model.anonymous, one)))
    return jax.tree.map(lambda *rows: np.concatenate(rows), *found)


@jax.jit
def _top(model: Model, one: Any) -> Array:
    return model.draws * model.recipe.predictor.predictive(model).sharp_words(one)


class _Course(NamedTuple):
    """What a rollout carries from frame to frame, in the DBM's units.

    Attributes:
        past: the frames so far, as many as the context needs.
        push, noise: white noise smoothed once, and twice.
        lead: what the DBM could not explain of the last real frame, fading.
        recent, drift: the frames smoothed once, and twice.
        energy: their recent mean square, as a multiple of the style's. Past 1 the context shrinks,
            so that the swing cannot grow.
    """

    past: Array
    push: Array
    noise: Array
    lead: Array
    recent: Array
    drift: Array
    energy: Array


@jax.jit
@full_precision
def _run(
    key: PRNGKeyArray,
    model: Model,
    chosen: Chosen,
    shares: Float[Array, "frames styles"],
    first: Float[Array, "window channels"],
    given: Float[Array, "frames channels"],
    variety: Float[Array, ""],
) -> Float[Array, "frames channels"]:
    """The frames after `first`, in a mixture of styles. `given` is NaN where they are free."""
    history: Any = model.recipe.history
    (bearing, weights, _), top = chosen
    # Twice smoothed noise with this memory accelerates less than half as much as the style does.
    roughness = bearing.acceleration.sum(1) / (jnp.sum(bearing.spread**2, 1) + 1e-12)
    forgetting = jnp.minimum(roughness ** (1 / 3), _FORGETTING)
    spreads = bearing.spread / bearing.unit

    def predict(past: Array, share: Array) -> Array:
        mean, features = history.predict(model.params, history.context(past), share @ top)
        reach = _REACH * share @ spreads
        return jnp.clip(mean + share @ (features @ weights), -reach, reach)

    def step(old: _Course, frame: tuple) -> tuple[_Course, Array]:
        share, seen, white = frame
        posture, unit, lost = share @ bearing.posture, share @ bearing.unit, share @ forgetting
        mean = predict((old.past - old.drift) / jnp.sqrt(jnp.maximum(old.energy, 1)), share)
        push = (1 - lost) * old.push + 2 * jnp.sqrt(lost) * white
        noise = old.noise + lost * (variety * _NOISE * (share @ spreads) * push - old.noise)
        new = jnp.where(jnp.isnan(seen), mean + noise + old.lead, (seen - posture) / unit)
        latest = new, old.recent, jnp.mean((mean / SWING) ** 2)
        slow = optax.incremental_update(latest, (old.recent, old.drift, old.energy), _FADING)
        past, lead = jnp.vstack([old.past, new])[1:], (1 - _LEAD) * (new - mean - noise)
        return _Course(past, push, noise, lead, *slow), posture + unit * new

    first = (first - shares[0] @ bearing.posture) / (shares[0] @ bearing.unit)
    zero, lead = jnp.zeros_like(first[0]), first[-1] - predict(first[:-1], shares[0])
    start = _Course(first[1:], zero, zero, lead, zero, zero, jnp.ones(()))
    return jax.lax.scan(step, start, (shares, given, jax.random.normal(key, given.shape)))[1]


def _standard(model: Model, frames: np.ndarray) -> Float[np.ndarray, "frames channels"]:
    """Any number of raw frames in the front end's units."""
    whole = np.resize(frames, (-(-len(frames) // model.window), model.window, frames.shape[1]))
    standard = np.asarray(model.frames(visible(model, whole, "the frames")))
    return standard.reshape(-1, standard.shape[-1])[: len(frames)]


def _continued(
    key: PRNGKeyArray,
    model: Model,
    chosen: Chosen,
    shares: Any,
    first: Any,
    given: Any,
    variety: float,
) -> Float[np.ndarray, "frames channels"]:
    """`_run` for any number of frames with few compilations, in the terms of raw inputs."""
    count, size = len(shares), bucket(len(shares))
    rows = padded(shares, size), first, padded(given, size, np.nan)
    frames = _run(fast_key(key), model.anonymous, chosen, *rows, np.float32(variety))
    return np.asarray(model.restore_frames(frames[None]))[0, :count]


def _require_styles(model: Model) -> None:
    if not isinstance(model, Model) or model.styles is None:
        raise ValueError(
            "Expected a temporal model, as recipes.motion() trains, got one with no styles. A "
            "motion model of version 0.1.0 has no dynamics: fit it again."
        )


def rollout(
    key: PRNGKeyArray,
    model: Model,
    examples: Any = None,
    frames: int = 300,
    label: Any = None,
    *,
    variety: float = 1.0,
) -> Float[np.ndarray, "frames channels"]:
    """Go on from a recording, in its own style or in a known one.

    Each frame is the DBM's mean given those before it, plus noise that changes smoothly. Fresh
    noise at each frame, as Gibbs sampling gives, would make the limbs tremble.

    Args:
        key: the source of randomness.
        model: one that `recipes.motion` trained.
        examples: one style's windows in time order, or a recording ``[frames, channels]``. The
            result follows their last frame. To teach a style they should cover a whole stride.
        frames: how many to make.
        label: one of ``model.classes``, in place of the examples' style. To change styles on the
            way, give a list with an entry for each frame, in which None is the examples' style.
        variety: scales the noise. With 0 the result is a forecast.
    """
    _require_styles(model)
    checks.at_least(1, frames=frames)
    if not 0 <= variety < np.inf:
        raise ValueError(f"Expected variety to be 0 or more, got {variety}.")
    channels = model.params.units[0].width
    limits.require(limits.TOKENS, frames=frames, channels=channels)
    labels = list(label) if np.ndim(label) else [label] * frames
    if len(labels) != frames:
        raise ValueError(
            f"Expected one label, or one for each of {frames} frames, got {len(labels)}."
        )
    places = {name: place for place, name in enumerate(dict.fromkeys(labels))}
    windows = None if examples is None else every_window(model, examples)
    chosen = _styles(model, list(places), windows)
    shares = np.eye(len(places))[[places[name] for name in labels]]
    for _ in range(2):
        shares = shares[0] + lfilter([_BLENDING], [1, _BLENDING - 1], shares - shares[0], axis=0)
    first = chosen[0].opening[0] if windows is None else _standard(model, windows[-1])
    return _continued(
        key, model, chosen, shares, first, np.full((frames, channels), np.nan), variety
    )


def _likeliest(model: Model, given: np.ndarray) -> Any:
    """The class whose posture and spread best explain the entries that are not NaN."""
    bearing = jax.device_get(model.styles.bearing)  # type: ignore[union-attr]
    seen, spread = np.ma.masked_invalid(given), np.asarray(bearing.spread) + 0.3
    squares = (seen.var(0) + (seen.mean(0) - bearing.posture) ** 2) / spread**2
    costs = (squares / 2 + np.log(spread)).filled(0) @ seen.count(0)
    return model.classes[costs.argmin()]


def fill_gaps(
    model: Model, x: np.ndarray, known: np.ndarray, label: Any, examples: Any
) -> Float[np.ndarray, "recordings frames channels"]:
    """`complete` for a temporal model: a forecast that is held to the known entries."""
    _require_styles(model)
    if x.ndim != 3:
        raise ValueError(f"Expected x of shape [n, frames, channels], got {x.shape}. Use x[None].")
    if label is not None and examples is not None:
        raise ValueError("Expected either examples of a new class or label= of a known one.")
    windows = None if examples is None else every_window(model, examples)
    asked = None if label is None and windows is None else _styles(model, [label], windows)

    def fill(frames: np.ndarray, seen: np.ndarray) -> np.ndarray:
        given = np.where(seen, _standard(model, frames), np.nan)
        chosen = asked or _styles(model, [_likeliest(model, given)], None)
        still = np.where(seen[0], given[0], chosen[0].bearing.posture[0])
        first, shares = np.tile(still, (model.window, 1)), np.ones((len(frames), 1))
        return _continued(jax.random.key(0), model, chosen, shares, first, given, 0.0)

    return np.where(known, x, [fill(*each) for each in zip(x, known, strict=True)])
