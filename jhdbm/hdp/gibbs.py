"""The two halves of a blocked Gibbs sweep. Each leaves the posterior invariant by itself.

`visit` updates some documents given the shared sites. `refresh` updates the shared sites from
running totals: tables are counted up the tree, and weights are then drawn down it.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jhdbm._numerics.random import dirichlet, histogram, table_counts
from jhdbm.hdp import seating
from jhdbm.hdp.conjugate import Seated, draw_concentrations, log_evidence
from jhdbm.hdp.prior import Level, Prior, base_of, levels, parents_of
from jhdbm.hdp.state import Sites, State, count_tokens
from jhdbm.hdp.tokens import draw_topics

#: New words for some documents, from their word distributions and their present words.
Rewrite = Callable[
    [Float[Array, "batch words"], Int[Array, "batch width"]], Int[Array, "batch width"]
]


def put(array: Array, values: Array, index: Array | None, mask: Array | None) -> Array:
    """`array` with `values` in the rows `index` (all, if None) whose `mask` is not false."""
    values = values.astype(array.dtype)
    if index is None and mask is None:
        return values
    index = jnp.arange(len(array)) if index is None else index
    return array.at[index if mask is None else jnp.where(mask, index, len(array))].set(
        values, mode="drop"
    )


def visit(
    key: PRNGKeyArray,
    state: State,
    prior: Prior,
    index: Int[Array, " batch"] | None = None,
    mask: Bool[Array, " batch"] | None = None,
    rewrite: Rewrite | None = None,
) -> State:
    """Redraw the weights, (optionally) words, topics, tables and missing labels of some documents.

    `index` holds distinct documents, all by default. Those whose `mask` is false stay as they are.
    """
    theta_key, topic_key, table_key, label_key = jax.random.split(key, 4)
    corpus, sites, tree = state.corpus, state.sites, levels(state.corpus, prior)
    everyone = index is None and mask is None
    if corpus.owners is not None and not everyone:
        raise ValueError(
            "Minibatches need one row for each document: from_counts(..., split=False)."
        )
    store = partial(put, index=index, mask=mask)
    docs = slice(None) if index is None else index
    mask = jnp.ones(len(state.lengths[docs]), bool) if mask is None else mask

    def topic_counts(assignments: Array) -> Array:
        return corpus.by_document(histogram(assignments, prior.max_topics))

    labels = parents_of(tree[-1], sites)[docs]
    base = sites["alpha1"] * sites[tree[-2].name][labels]
    old_words, old_topics = corpus.words[docs], state.assignments[docs]
    theta = corpus.by_row(dirichlet(theta_key, base + topic_counts(old_topics)))
    words = old_words if rewrite is None else rewrite(theta @ sites["topics"], old_words)
    topics = draw_topics(topic_key, theta, sites["topics"], words)
    counts = topic_counts(topics)
    tables = table_counts(table_key, counts, base)

    if everyone:
        topic_words = count_tokens(jnp.zeros_like(state.topic_words), topics, words, 1)
    else:
        sign = mask[:, None].astype(jnp.int32)
        kept = count_tokens(state.topic_words, old_topics, old_words, -sign)
        topic_words = count_tokens(kept, topics, words, sign)

    def replaced(array: Array, new: Array) -> Array:
        # Adding the change orders the write after the read, which lets XLA update in place.
        return (
            new.astype(array.dtype)
            if everyone
            else array.at[docs].add(mask[:, None] * (new - array[docs]))
        )

    change = mask[:, None] * (tables - state.tables[docs])
    state = state.replace(
        corpus=corpus.replace(words=replaced(corpus.words, words)),
        assignments=replaced(state.assignments, topics),
        tables=replaced(state.tables, tables),
        lengths=store(state.lengths, counts.sum(-1, dtype=counts.dtype)),
        topic_words=topic_words,
        classes=state.classes._replace(tables=state.classes.tables.at[labels].add(change)),
        due=state.due - mask.sum(dtype=state.due.dtype),
    )
    if not corpus.partly_labelled:
        return state

    # Labels move with the classes' weights summed out, so those must then be drawn afresh.
    seat_key, weight_key = jax.random.split(label_key)
    movable, base = mask & (jnp.asarray(corpus.labels)[docs] < 0), base_of(tree, -2, sites)
    labels, classes = seating.reseat(
        seat_key, labels, tables, movable, state.classes, base, sites["zeta"] / len(base)
    )
    weights = jnp.where(mask.any(), dirichlet(weight_key, base + classes.tables), sites["classes"])
    sites = sites | {"labels": store(sites["labels"], labels), "classes": weights}
    return state.replace(sites=sites, classes=classes)


def _seat_evenly(
    key: PRNGKeyArray, counts: Int[Array, "rows slots"], concentration: Array
) -> Seated:
    """The restaurants of a Dirichlet with a uniform base, from the counts that it gave."""
    return Seated(counts.sum(1), table_counts(key, counts, concentration / counts.shape[1]))


def _move_parents(
    key: PRNGKeyArray, level: Level, tables: Array, base: Array, sites: Sites, proposals: int
) -> Array:
    """Split-merge proposals, then a Gibbs pass, over the classes' super-classes."""
    split_key, seat_key = jax.random.split(key)
    parents, slots, share = sites["parents"], len(base), sites["eta"] / len(base)

    def propose(parents: Array, key: PRNGKeyArray) -> tuple[Array, None]:
        return seating.split_merge(key, parents, tables, slots, base[0], share), None

    if level.given is None and level.size > 1:
        parents, _ = jax.lax.scan(propose, parents, jax.random.split(split_key, proposals))
    movable = jnp.ones(level.size, bool) if level.given is None else level.given < 0
    totals = seating.tally(parents, tables, slots)
    return seating.reseat(seat_key, parents, tables, movable, totals, base, share)[0]


def redraw_parents(key: PRNGKeyArray, state: State, prior: Prior) -> State:
    """Redraw all classes' parents at once given the super-classes' weights, if none is given.

    A class's own tables were drawn to suit its present parent, and hold it there. This move sums
    them out, with the class's weights, so `refresh` must follow it.
    """
    sites, classes = state.sites, levels(state.corpus, prior)[-2]
    if classes.seating is None or classes.given is not None:
        return state
    share_key, key = jax.random.split(key)
    slots = len(sites["superclasses"])
    shares = dirichlet(share_key, sites["eta"] / slots + histogram(sites["parents"], slots))
    fits = log_evidence(state.classes.tables[:, None], sites["alpha2"] * sites["superclasses"])
    parents = jax.random.categorical(key, jnp.log(shares) + fits).astype(jnp.int32)
    return state.replace(sites=sites | {"parents": parents})


def refresh(key: PRNGKeyArray, state: State, prior: Prior, split_merges: int) -> Sites:
    """Redraw every shared site given the documents' topics and tables.

    The order matters. A level's parents move after its own tables are drawn and before those of
    the level above, which depend on who its children are.
    """
    sites, tree = dict(state.sites), levels(state.corpus, prior)
    keys = iter(jax.random.split(key, 5 * len(tree)))
    seated = {
        "alpha1": Seated(state.lengths, state.classes.tables),
        "beta": _seat_evenly(next(keys), state.topic_words, sites["beta"]),
    }
    if state.corpus.partly_labelled:
        seated["zeta"] = _seat_evenly(next(keys), state.classes.sizes[None], sites["zeta"])

    customers = {len(tree) - 2: state.classes.tables}
    for depth in reversed(range(len(tree) - 1)):
        level, counts = tree[depth], customers[depth]
        tables = table_counts(next(keys), counts, base_of(tree, depth, sites))
        seated[level.concentration] = Seated(counts.sum(1), tables)
        if level.seating is not None:
            base = base_of(tree, depth - 1, sites)
            sites["parents"] = _move_parents(next(keys), level, tables, base, sites, split_merges)
            sizes = histogram(sites["parents"][None], len(base))
            seated["eta"] = _seat_evenly(next(keys), sizes, sites["eta"])
        if depth:
            above = seating.tally(parents_of(level, sites), tables, tree[depth - 1].size)
            customers[depth - 1] = above.tables

    sites |= draw_concentrations(next(keys), prior, sites, seated)
    for depth, level in enumerate(tree[:-1]):
        sites[level.name] = dirichlet(next(keys), base_of(tree, depth, sites) + customers[depth])
    smoothing = sites["beta"] / state.corpus.vocabulary
    return sites | {"topics": dirichlet(next(keys), smoothing + state.topic_words)}
