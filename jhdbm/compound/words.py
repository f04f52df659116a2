"""The HDP's sweep, and the word samplers that feed it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jhdbm import dbm
from jhdbm._numerics import random
from jhdbm.compound.updates import Diagnostics, Inputs, Update
from jhdbm.hdp.state import count_tokens

if TYPE_CHECKING:
    from jhdbm.compound.recipe import Recipe
    from jhdbm.compound.state import State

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


@dataclass(frozen=True)
class Sweep(Update):
    """One step of the recipe's `kernel` on the batch's documents.

    Attributes:
        words: ``(key, documents, params, recipe) -> words``, called after the documents' topic
            weights are drawn and before their topics are. With None the words stay as they are.
    """

    words: Callable | None = None

    uses = frozenset({"kernel"})

    def step(
        self, key: PRNGKeyArray, state: "State", own: Any, inputs: Inputs, rate: Array
    ) -> tuple["State", Any, Diagnostics]:
        (word_key, key), recipe = jax.random.split(key), state.recipe

        def rewrite(prior: Array, words: Words) -> Words:
            if self.words is None:
                return words
            documents = Documents(inputs.v, words, prior, lambda v: state.model.skim(v))
            new = self.words(word_key, documents, state.params, recipe)
            if new.shape != words.shape or not jnp.issubdtype(new.dtype, jnp.integer):
                raise ValueError(
                    f"Expected {self.words} to give word ids of shape {words.shape}, got "
                    f"{new.dtype} of shape {new.shape}. Give one id for each draw, not counts."
                )
            return new.astype(words.dtype)

        chain = recipe.kernel.step(
            key, state.chain, recipe.prior, inputs.index, inputs.mask, rewrite
        )
        # Rows with no label are sent out of range, and dropped.
        rows = jnp.where(inputs.labels >= 0, inputs.labels, len(state.class_words))[:, None]
        totals = state.class_words
        for sign, corpus in ((-1, state.chain.corpus), (1, chain.corpus)):
            words = corpus.words[inputs.index]
            totals = count_tokens(totals, jnp.where(words >= 0, rows, -1), words, sign)
        return (
            state.replace(chain=chain, class_words=totals),
            own,
            {"alpha1": chain.sites["alpha1"]},
        )


class WordSampler(Update):
    """A source of words, which as an update is ``Sweep(self)``. A new one defines `__call__`."""

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: "Recipe"
    ) -> Words:
        """New words for the documents."""
        raise NotImplementedError

    @property
    def parts(self) -> tuple[Update, ...]:
        return (Sweep(self),)

    def step(self, *args: Any) -> tuple["State", Any, Diagnostics]:  # type: ignore[override]
        return Sweep(self).step(*args)


def _fill(words: Words, draw: Callable[[], Words]) -> Words:
    """Draw words for the documents that have had none. If all have, it costs nothing."""
    return jax.lax.cond(
        (words < 0).any(), lambda: jnp.where(words < 0, draw(), words), lambda: words
    )


@dataclass(frozen=True)
class Encoded(WordSampler):
    """Draw the words from the model's reading of the input, at a document's first visit.

    With `redraw` they are drawn at every visit, as they must be while the reader still learns.
    """

    redraw: bool = False

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: "Recipe"
    ) -> Words:
        def draw() -> Words:
            return random.categorical(key, documents.read(documents.v), documents.words.shape[1])

        return draw() if self.redraw else _fill(documents.words, draw)


@dataclass(frozen=True)
class BottomUp(WordSampler):
    """Draw the words from the DBM's mean-field top layer. The HDP has no say."""

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: "Recipe"
    ) -> Words:
        top = recipe.infer(params, documents.v, None).means[-1]
        return random.categorical(key, top, documents.words.shape[1])


@dataclass(frozen=True)
class Joint(WordSampler):
    r"""Draw each word in proportion to :math:`P(h \mid \text{words}) P(\text{word} \mid \theta)`.

    Here h is the layer below the top, and its probability is a product of logistic terms. That is
    the paper's approximation: the exact conditional needs the partition function for each choice
    of words. Words are proposed from the HDP and accepted by Metropolis' rule.
    """

    def __call__(
        self, key: PRNGKeyArray, documents: Documents, params: dbm.Params, recipe: "Recipe"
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
    index, coupling, weight = params.depth - 1, params.couplings[-1], params.weights[-1]
    unit, by_word = params.units[index], weight.T
    if coupling != dbm.Dense():
        by_word = coupling.down(weight, jnp.eye(params.units[-1].size), unit.width)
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
