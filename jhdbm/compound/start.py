"""The start of training: from checked data and a recipe to the first state."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from jhdbm import checks, dbm, hdp, limits, loop, tables
from jhdbm._numerics.shapes import bucket
from jhdbm.compound.model import Model, checked_inputs, lengths, transform
from jhdbm.compound.recipe import Recipe
from jhdbm.compound.state import State
from jhdbm.hdp.prior import check_sizes
from jhdbm.keys import fast_key


def blank_corpus(rows: int, recipe: Recipe) -> hdp.Corpus:
    """One document for each input, with no words yet."""
    top: Any = recipe.hidden[-1]
    limits.require(limits.TOKENS, rows=rows, draws=top.draws)
    check_sizes(recipe.prior, rows, top.size)
    words: Any = np.broadcast_to(np.int32(-1), (rows, top.draws))
    return hdp.Corpus(words, rows, top.size)


def fresh(
    key: PRNGKeyArray, v: Array, corpus: hdp.Corpus, start: tuple | None, recipe: Recipe
) -> State:
    """The pure part of `init`, given some of the front end's output and any DBM and encoder."""
    keys = iter(jax.random.split(fast_key(key), 5 + len(recipe.owners)))
    if start is None:
        rows = v.reshape(len(v), -1) if recipe.history is None else jnp.zeros_like(v[:, 0])
        units = [recipe.visible(rows.shape[1]), *recipe.hidden]
        options: dict = {"couplings": recipe.couplings, "activities": recipe.activities}
        params = dbm.init(next(keys), units, rows, **options)
        if recipe.history is not None:
            params = recipe.history.start(params)
        if recipe.downward:
            params = dbm.with_downward(jax.random.fold_in(key, 0), params)
        if recipe.recognition is not None:
            network = recipe.recognition(tuple(unit.width for unit in recipe.hidden))
            params = dbm.with_recognition(next(keys), params, network)
        start = params, {} if recipe.network is None else recipe.network.init(next(keys), v)
    state = State(
        fitted=None,
        params=start[0],
        encoder=start[1],
        tuning=recipe.predictor.init(next(keys), recipe.prior.max_topics, corpus.vocabulary),
        chain=recipe.kernel.start(next(keys), corpus, recipe.prior),
        class_words=jnp.zeros((corpus.classes, corpus.vocabulary), jnp.int32),
        radius=jnp.asarray(jnp.inf, float),
        updates=(),
        step=jnp.zeros((), jnp.int32),
        learning_rate=jnp.asarray(dbm.default_rate(start[0]), float),
        penalty_weight=jnp.ones(()),
        fingerprint=jnp.zeros((), jnp.uint32),
        recipe=recipe,
        classes=(),
        visible_shape=v.shape[1:],
    )
    updates = tuple(update.init(next(keys), state) for update in recipe.owners.values())
    # A Python number would change its type at the first step, and everything would compile again.
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state.replace(updates=updates)
    )


_fresh = jax.jit(fresh, static_argnames="recipe")


def labelled_corpus(
    rows: int, labels: Any, recipe: Recipe, labelled: Any, parents: Mapping | None
) -> tuple[hdp.Corpus, tuple]:
    """A blank corpus with the labels and any given super-classes, and the classes in order."""
    corpus, classes = blank_corpus(rows, recipe).labelled(labels, labelled)
    if parents is None:
        return corpus, classes
    if missing := [name for name in classes if name not in dict(parents)]:
        raise ValueError(
            f"Expected parents to map every class to a super-class, not {missing[:5]}."
        )
    given = [parents[name] for name in classes]
    if len(set(given)) >= (slots := recipe.prior.max_superclasses):
        raise ValueError(
            f"Expected fewer than {slots} super-classes, got {len(set(given))}. Raise "
            "max_superclasses in the recipe's prior."
        )
    return corpus.labelled(labels, labelled, given)


def _require_same_layers(start: Model, recipe: Recipe) -> None:
    layers = "front_end", "visible", "hidden", "couplings", "encoder", "recognition", "downward"
    for name in (*layers, "history"):
        if (old := getattr(start.recipe, name)) != (new := getattr(recipe, name)):
            raise ValueError(
                f"Expected the recipe's {name} to be that of the model to start from, {old}, got "
                f"{new}. Make the recipe with dataclasses.replace(start.recipe, ...)."
            )


def prepare(
    key: PRNGKeyArray, x: np.ndarray, corpus: hdp.Corpus, recipe: Recipe, start: Model | None
) -> tuple[State, Float[np.ndarray, "rows ..."]]:
    """The work of `init` on checked inputs, and the front end's output for every row."""
    recipe.check()
    front_key, key = jax.random.split(key)
    if start is None:
        fitted = recipe.front_end.fit(front_key, x, np.asarray(corpus.labels)[: len(x)])
        with np.errstate(over="ignore"):
            fitted = jax.tree.map(jnp.asarray, fitted)
    else:
        _require_same_layers(start, recipe)
        fitted = start.fitted
    v = transform(recipe, fitted, x)
    if start is not None and v.shape[1:] != start.visible_shape:
        raise ValueError(f"Expected rows of shape {start.visible_shape}, got {v.shape[1:]}.")
    recipe.visible(v[0].size).check(checks.numbers(v, "the front end's output").reshape(len(v), -1))
    some = loop.sample(v)
    some = some[np.linspace(0, len(some) - 1, bucket(len(some))).round().astype(int)]
    arguments = key, some, corpus, start and (start.params, start.encoder), recipe.structure
    sizes = [leaf.size for leaf in jax.tree.leaves(_fresh.eval_shape(*arguments))]
    limits.require(4 * limits.ENTRIES, entries=sum(sizes))
    limits.require(limits.ENTRIES, batch_size=recipe.batch_size, units=v[0].size)
    found = jax.device_put({"fingerprint": checks.fingerprint(x), "radius": lengths(v).max()})
    return _fresh(*arguments).replace(fitted=fitted, recipe=recipe, **found), v


def init(
    key: PRNGKeyArray,
    x: Any,
    labels: Any,
    recipe: Recipe,
    *,
    labelled: Any = None,
    parents: Mapping | None = None,
    start: Model | None = None,
    learning_rate: ArrayLike | None = None,
    penalty_weight: ArrayLike = 1.0,
) -> State:
    """Check the data, fit the front end, and start a model.

    Args:
        key: the source of randomness.
        x: the training inputs, one for each row.
        labels: each row's class, as numbers or strings.
        recipe: the model and its training.
        labelled: false for rows whose label is missing; the HDP infers those.
        parents: a super-class for each class, as a mapping. They are learned if left out.
        start: a model whose front end, DBM and encoder to start from. Its HDP is not kept.
        learning_rate: by default `jhdbm.dbm.default_rate`. Every other rate is in proportion.
        penalty_weight: multiplies the recipe's penalty.
    """
    columns = start.columns if start and start.columns else tables.column_names(x)
    x = checked_inputs(recipe, x, "x", columns)
    corpus, classes = labelled_corpus(len(x), labels, recipe, labelled, parents)
    state = prepare(key, x, corpus, recipe, start)[0].replace(classes=classes, columns=columns)
    rate = state.learning_rate if learning_rate is None else learning_rate
    return state.replace(
        learning_rate=jnp.asarray(rate, float), penalty_weight=jnp.asarray(penalty_weight, float)
    )
