"""Word samplers: where the HDP's words come from.

Each is called as ``sampler(key, documents, params, recipe)`` and returns new words.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm import dbm, random
from jhdbm.compound.recipe import Recipe

Words = Int[Array, "batch draws"]


class Documents(NamedTuple):
    """A batch as a word sampler sees it.

    Attributes:
        v: the visible layer.
        words: the present words; -1 in a document that has had none.
        prior: each document's word distribution under the HDP, theta phi.
        read: the model's function from `v` to expected word counts.
    """

    v: Float[Array, "batch visible"]
    words: Words
    prior: Float[Array, "batch words"]
    read: Callable[[Array], Array]


def _fill(words: Words, draw: Callable[[], Words]) -> Words:
    """Draw words for the documents that have had none. If all have, it costs nothing."""
    return jax.lax.cond(
        (words < 0).any(), lambda: jnp.where(words < 0, draw(), words), lambda: words
    )


@dataclass(frozen=True)
class Encoded:
    """Draw the words from the model's reading of the input, at a document's first visit.

    With `redraw` they are drawn at every visit, as they must be while the reader still learns.
    """

    redraw: bool = False

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: Recipe
    ) -> Words:
        def draw() -> Words:
            return random.categorical(key, documents.read(documents.v), documents.words.shape[1])

        return draw() if self.redraw else _fill(documents.words, draw)


@dataclass(frozen=True)
class BottomUp:
    """Draw the words from the DBM's mean-field top layer. The HDP has no say."""

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: Recipe
    ) -> Words:
        top = recipe.infer(params, documents.v, None).means[-1]
        return random.categorical(key, top, documents.words.shape[1])


@dataclass(frozen=True)
class Joint:
    r"""Draw each word in proportion to :math:`P(h \mid \text{words}) P(\text{word} \mid \theta)`.

    Here h is the layer below the top, and its probability is a product of logistic terms. That is
    the paper's approximation: the exact conditional needs the partition function for each choice
    of words. Words are proposed from the HDP and accepted by Metropolis' rule.
    """

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: Recipe
    ) -> Words:
        first_key, proposal_key, accept_key = jax.random.split(key, 3)
        words = _fill(documents.words, lambda: BottomUp()(first_key, documents, params, recipe))
        counts = random.histogram(words, params.units[-1].size).astype(documents.v.dtype)
        below = recipe.infer(params, documents.v, counts).layers[-2]
        proposals = random.categorical(proposal_key, documents.prior, words.shape[1])
        return metropolis(accept_key, params, below, words, proposals)


def metropolis(
    key: PRNGKeyArray, params: dbm.Params, below: Array, words: Words, proposals: Words
) -> Words:
    """Offer each word its proposal in turn, accepting by the ratio of P(below | words).

    The layer below hears the words, and in place of its other neighbour that one's resting mean.
    """
    index, by_word = params.depth - 1, params.weights[-1].T
    unit = params.units[index]
    counts = random.histogram(words, len(by_word)).astype(below.dtype)
    x = params.total_input((*params.resting[:-1], counts), index)

    def offer(carry: tuple[Array, Array], token: tuple[Array, ...]) -> tuple[tuple, Array]:
        (x, present), (old, new, slack) = carry, token
        moved = x + by_word[new] - by_word[old]
        proposed = unit.log_prob(below, moved)
        accept = proposed - present > -slack
        carry = jnp.where(accept[:, None], moved, x), jnp.where(accept, proposed, present)
        return carry, jnp.where(accept, new, old)

    tokens = words.T, proposals.T, jax.random.exponential(key, words.T.shape)
    return jax.lax.scan(offer, (x, unit.log_prob(below, x)), tokens)[1].T
