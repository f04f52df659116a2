# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Research variants
#
# Eleven changes to the model, none of which edits the package.

# %%
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import linen
from numpyro import distributions
from numpyro.infer import MCMC

import jhdbm
from jhdbm import Bernoulli, compound, dbm, evaluate, hdp, recipes

EFFORT = 1.0
key, (images, labels) = jax.random.key(0), jhdbm.datasets.digits()
bits = images.reshape(-1, 64) > 0.5
train = partial(dbm.fit, key, bits[:1500], epochs=int(100 * EFFORT), progress=False)


def test_likelihood(params):
    return dbm.log_prob_bound(
        params, bits[1500:], dbm.ais(key, params, temperatures=500).log_z
    ).mean()


print("plain RBM:", test_likelihood(train([Bernoulli(64), Bernoulli(16)]).params))

# %% [markdown]
# ## A new kind of unit
#
# A unit needs its log normaliser and a sampler. Its mean is the normaliser's gradient, so mean
# field, training and AIS follow. These units take the values -1, 0 and 1.


# %%
class Ternary(jhdbm.Unit):
    def logits(self, x):
        return x[..., None] * jnp.array([-1.0, 0.0, 1.0])

    def log_normalizer(self, x):
        return jax.nn.logsumexp(self.logits(x), -1).sum(-1)

    def sample(self, key, x):
        return jax.random.categorical(key, self.logits(x)).astype(x.dtype) - 1


print("ternary:", test_likelihood(train([Bernoulli(64), Ternary(16)]).params))

# %% [markdown]
# ## A new negative sampler
#
# Persistent chains, of which a few restart from the data at each step.


# %%
@dataclass(frozen=True)
class Restarting:
    chance: float = 0.05

    def __call__(self, key, params, chains, data):
        coin_key, key = jax.random.split(key)
        restart = jax.random.bernoulli(coin_key, self.chance, (len(chains[0]), 1))
        chains = [jnp.where(restart, *pair) for pair in zip(data.layers, chains, strict=True)]
        chains = dbm.gibbs(key, params, chains, steps=2)
        return chains, dbm.equilibrium_cases(params, chains)


method = dbm.Method(negative=Restarting())
print("restarting:", test_likelihood(train([Bernoulli(64), Bernoulli(16)], method=method).params))

# %% [markdown]
# ## An added loss
#
# A penalty is any function of the parameters and the batch's inferred layers. This one asks each
# filter to vary smoothly across the image. A `Recipe` has the same `penalty` field.


# %%
def roughness(params, data):
    filters = params.weights[0].reshape(8, 8, -1)
    return 0.003 * sum(jnp.sum(jnp.diff(filters, axis=axis) ** 2) for axis in (0, 1))


method = dbm.Method(penalty=roughness)
print("smooth:", test_likelihood(train([Bernoulli(64), Bernoulli(16)], method=method).params))

# %% [markdown]
# ## A penalty on activations
#
# The gradient passes through the inferred layers. This penalty asks for few active hidden units.


# %%
def activity(params, data):
    return 0.5 * data.mean(data.layers[1].sum(1))


active = []
for penalty in (None, activity):
    params = train([Bernoulli(64), Bernoulli(16)], method=dbm.Method(penalty=penalty)).params
    active.append(dbm.mean_field(params, bits).means[0].sum(1).mean())
print("active units, without and with it:", *active)

# %% [markdown]
# ## Another prior, under NUTS
#
# Gibbs sampling needs Gamma priors on the concentrations. NUTS takes any distribution.

# %%
prior = hdp.Prior(max_topics=3, alpha1=distributions.LogNormal(1.0, 0.5))
length = int(200 * EFFORT)
mcmc = MCMC(hdp.NUTS(), num_warmup=length, num_samples=length, progress_bar=False)
mcmc.run(key, hdp.from_counts(bits[:20].reshape(20, 8, 8).sum(2)), prior)
print("alpha1:", mcmc.get_samples()["alpha1"].mean())

# %% [markdown]
# ## A Flax encoder in front
#
# Any Linen module can read the words, and episodes train it through the HDP's predictive. A module
# that should stay fixed goes in `frontends.Network` instead.

# %%
encoder = linen.Sequential((linen.Dense(64), linen.gelu))
reading = jhdbm.Phase("reading", 10, compound.Episodes(rebuild=1.0, tree=False), min_steps=400)
recipe = recipes.compound(
    jhdbm.frontends.Identity(), Bernoulli, encoder, [reading], topics=16, effort=EFFORT
)
known = labels < 7
tasks = evaluate.episodes(0, bits[~known], labels[~known], count=100, ways=3)


def trial(recipe):
    """Train on the digits 0 to 6, and tell 7, 8 and 9 apart from one example of each."""
    model = jhdbm.fit(key, bits[known], labels[known], recipe, progress=False)
    print("3-way error:", evaluate.one_shot_error(partial(jhdbm.score, model), tasks))
    return model


model = trial(recipe)
print("cosine on pixels:", evaluate.one_shot_error(evaluate.cosine(np.asarray), tasks))

# %% [markdown]
# ## An objective with its own parameters and optimiser
#
# `from_loss` makes an update from any loss. This one trains the encoder together with a linear
# classifier of its words.


# %%
def first_weights(key, model):
    return jnp.zeros(model.posteriors.mean_words.shape)


def linear_probe(key, model, weights, inputs):
    logits = jnp.sqrt(model.read(inputs.v)) @ weights.T
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, inputs.labels)
    return inputs.mean(losses), {"accuracy": inputs.mean(logits.argmax(1) == inputs.labels)}


probe = compound.from_loss(linear_probe, ["encoder"], init=first_weights, optimizer=optax.adam)
probing = jhdbm.Phase("probe", 2, probe, compound.Encoded(redraw=True))
probed = trial(replace(recipe, phases=[probing]))

# %% [markdown]
# ## A new scoring rule
#
# A scorer gives the logit of each query under each class. This one uses the overlap of their words,
# with a scale that the episodes learn.


# %%
@dataclass(frozen=True)
class Overlap(compound.Scorer):
    def init(self, key, topics, words):
        return {"scale": jnp.array(20.0), "bias": jnp.array(-15.0)}

    def logits(self, model, classes, counts):
        overlap = jnp.sqrt(counts / model.draws) @ jnp.sqrt(classes.mean_words).T
        return model.tuning["scale"] * overlap + model.tuning["bias"]


episodes = jhdbm.Phase("episodes", 2, compound.Episodes(reader=0.0), compound.Encoded())
overlapping = trial(replace(recipe, predictor=Overlap(), phases=[episodes]))

# %% [markdown]
# ## A word sampler
#
# This one lets the HDP's expectation of a document pull on the words that the model reads in it.


# %%
@dataclass(frozen=True)
class Primed(compound.WordSampler):
    pull: float = 0.3

    def __call__(self, key, documents, params, recipe):
        logits = jnp.log(documents.read(documents.v)) + self.pull * jnp.log(documents.prior + 1e-9)
        return jax.random.categorical(key, logits[:, None], shape=documents.words.shape)


primed = trial(replace(recipe, phases=[jhdbm.Phase("topics", 3, words=Primed())]))

# %% [markdown]
# ## A convolutional recipe
#
# `couplings` says how each layer meets the next. The result trains, saves and plots like any other.

# %%
windows = dbm.Convolution(image=(8, 8, 1), filters=16, window=4, stride=2)
recipe = recipes.paper(
    "binary", hidden=[np.prod(windows.output)], words=64, topics=16, tuned=False, effort=EFFORT
)
convolutional = trial(replace(recipe, couplings=[windows, dbm.Dense()]))
jhdbm.plot.filters(plt.subplots(figsize=(3, 3))[1], convolutional, side=4)

# %% [markdown]
# ## Many runs at once
#
# `init` and `train_step` are pure, so `vmap` trains a grid of seeds and learning rates as one
# program.

# %%
recipe = replace(
    recipes.paper("binary", hidden=(16,), words=8, draws=10, topics=4),
    phases=[jhdbm.Phase("layer", 10, compound.Greedy(0))],
)
data, batches = jnp.asarray(bits), np.tile(np.arange(1700).reshape(17, 100), (10, 1))


def final_error(key, rate):
    def step(state, rows):
        return jhdbm.train_step(key, state, jhdbm.Batch(data[rows], rows, rows >= 0), recipe)

    state = jhdbm.init(key, bits, labels, recipe, learning_rate=rate)
    return jax.lax.scan(step, state, batches)[1].error[-17:].mean()


grid = jax.vmap(jax.vmap(final_error, (None, 0)), (0, None))
print("seeds by rates:", grid(jax.random.split(key, 2), jnp.array([0.001, 0.01, 0.1])), sep="\n")
