# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From coin flips to Boltzmann machines
#
# One idea runs through this notebook: write down how surprising the data is under a model, then
# walk downhill. We start with a coin and end with a machine that draws digits. First-year algebra
# and calculus are enough.
#
# ## Vectors
#
# A vector is a list of numbers. The dot product $w \cdot x = \sum_i w_i x_i$ is large when two
# vectors point the same way. A matrix is a stack of vectors, and `@` takes all the dot products.

# %%
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import optax

import jhdbm
from jhdbm import dbm, plot

EFFORT = 1.0
keys = iter(jax.random.split(jax.random.key(0), 20))

w = jnp.array([1.0, 2.0])
print(w @ jnp.array([3.0, 4.0]), jnp.array([[1.0, 2.0], [-2.0, 1.0]]) @ w)

# %% [markdown]
# ## Gradients and the chain rule
#
# The gradient of $f(w)$ lists its slope along each entry of $w$. It points uphill. For one function
# inside another, slopes multiply: if $f(w) = \sin(w \cdot w)$, then
# $\nabla f = \cos(w \cdot w) \, 2 w$. `jax.grad` applies this rule to any code.

# %%
print(jax.grad(lambda w: jnp.sin(w @ w))(w), jnp.cos(w @ w) * 2 * w)

# %% [markdown]
# ## Bayes' rule
#
# A coin is either fair or lands heads 80% of the time, and beforehand we think it fair with
# probability 0.9. It shows five heads in a row. Belief afterwards is belief beforehand times the
# probability of what we saw, rescaled to sum to one:
#
# $$P(\text{coin} \mid \text{data}) \propto P(\text{coin}) \, P(\text{data} \mid \text{coin}).$$

# %%
joint = jnp.array([0.9, 0.1]) * jnp.array([0.5, 0.8]) ** 5
print("fair, biased:", joint / joint.sum())

# %% [markdown]
# ## Least squares
#
# To fit a line, make the mean squared error $\frac1n \sum_i (x_i \cdot w - y_i)^2$ small. At the
# bottom the gradient is zero, which gives the linear equations $X^\top X w = X^\top y$.

# %%
t = jnp.linspace(0, 1, 50)
X, y = jnp.column_stack([t, jnp.ones(50)]), 2 * t - 1 + 0.1 * jax.random.normal(next(keys), (50,))
line = jnp.linalg.solve(X.T @ X, X.T @ y)
print(line, "has gradient", jax.grad(lambda w: jnp.mean((X @ w - y) ** 2))(line).round(5))

# %% [markdown]
# ## The likelihood of a coin
#
# If a coin lands heads with probability $p$, a run with $h$ heads in $n$ flips has probability
# $p^h (1 - p)^{n - h}$. Read as a function of $p$, that is the Bernoulli *likelihood*. Its log
# has slope $h / p - (n - h) / (1 - p)$, which is zero at $p = h / n$.

# %%
flips = jax.random.bernoulli(next(keys), 0.7, (40,)).astype(float)
p, heads = jnp.linspace(0.01, 0.99, 99), flips.sum()
plt.plot(p, p**heads * (1 - p) ** (40 - heads))
plt.axvline(heads / 40, color="k", linestyle=":")
plt.gca().set(xlabel="p", ylabel="likelihood")

# %% [markdown]
# ## Gradient descent
#
# Most models have no such formula. So we take the *negative log-likelihood* as a loss, and step
# against its gradient until we reach the bottom. To keep $p$ between 0 and 1, write it as
# $\sigma(a) = 1 / (1 + e^{-a})$. The number $a$ is called a logit. Optax chooses the steps.


# %%
def descend(loss, params, optimizer, steps):
    """Minimise `loss(params, key)`. The key is for losses that draw random numbers."""

    def step(carry, key):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params, key), state)
        return (optax.apply_updates(params, updates), state), None

    start, step_keys = (params, optimizer.init(params)), jax.random.split(next(keys), steps)
    return jax.lax.scan(step, start, step_keys)[0][0]


def surprise(logit, outcome):
    return jnp.mean(jax.nn.softplus(logit) - outcome * logit)  # Minus the log of the probability.


logit = descend(lambda a, _: surprise(a, flips), 0.0, optax.sgd(1.0), 200)
print(jax.nn.sigmoid(logit), "by descent, and", heads / 40, "by the formula")

# %% [markdown]
# ## Logistic regression
#
# Now let the coin depend on something we can see: its logit is $w \cdot x + b$. Here $x$ is the 64
# pixels of a digit, and heads means that the digit is odd. We test on digits kept out of training.

# %%
images, digits = jhdbm.datasets.digits()
pixels, odd = jnp.asarray(images.reshape(-1, 64)), jnp.asarray(digits % 2)
train, test = slice(1200), slice(1200, None)


def accuracy(model, start):
    def loss(params, _):
        return surprise(model(params, pixels[train]), odd[train])

    params = descend(loss, start, optax.adam(0.03), 500)
    return jnp.mean((model(params, pixels[test]) > 0) == odd[test])


def linear(params, x):
    return x @ params[0] + params[1]


print("logistic regression:", accuracy(linear, (jnp.zeros(64), 0.0)))

# %% [markdown]
# ## A small neural network
#
# No single template matches every odd digit. So put 32 logistic regressions side by side, and feed
# their outputs to one more. The chain rule carries the gradient through both layers.


# %%
def network(params, x):
    return linear(params[1], jax.nn.sigmoid(linear(params[0], x)))


start = (0.3 * jax.random.normal(next(keys), (64, 32)), jnp.zeros(32)), (jnp.zeros(32), 0.0)
print("network:", accuracy(network, start))

# %% [markdown]
# ## A restricted Boltzmann machine
#
# Finally, drop the labels and model the pixels $v$ themselves, with hidden coins $h$. Give each
# joint state an *energy* $E = -v^\top W h - a \cdot v - b \cdot h$, and a probability in proportion
# to $e^{-E}$. By Bayes' rule each hidden coin is then a logistic regression on the pixels, and each
# pixel is one on the hidden coins. Flipping the two sets in turn (*Gibbs sampling*) draws from
# the model.
#
# Summing over $h$ gives $P(v) = e^{-F(v)} / Z$, with the *free energy*
# $F(v) = -a \cdot v - \sum_j \log(1 + e^{(W^\top v + b)_j})$. The total $Z$ has $2^{64}$ terms, but
# its gradient is an average over the model's own draws:
#
# $$-\nabla \log P(v) = \nabla F(v) - \text{mean of } \nabla F(\text{draws}).$$
#
# So we lower the free energy of real digits and raise that of the model's draws.


# %%
def free_energy(params, v):
    W, a, b = params
    return -(v @ a) - jax.nn.softplus(v @ W + b).sum(-1)


def gibbs(params, v, key, sweeps):
    W, a, b = params

    def sweep(v, keys):
        h = jax.random.bernoulli(keys[0], jax.nn.sigmoid(v @ W + b))
        return jax.random.bernoulli(keys[1], jax.nn.sigmoid(h @ W.T + a)), None

    return jax.lax.scan(sweep, v, jax.random.split(key, (sweeps, 2)))[0]


def contrast(params, key):
    row_key, key = jax.random.split(key)
    real = jax.random.choice(row_key, pixels > 0.5, (100,))
    draws = gibbs(params, real, key, 10)  # Coin flips pass no gradient, just as the formula asks.
    return jnp.mean(free_energy(params, real) - free_energy(params, draws))


start = 0.01 * jax.random.normal(next(keys), (64, 64)), jnp.zeros(64), jnp.zeros(64)
W, a, b = machine = descend(contrast, start, optax.adam(0.005), int(4000 * EFFORT))
noise = jax.random.bernoulli(next(keys), 0.3, (64, 64))
_, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5))
plot.samples(left, W.T.reshape(64, 8, 8)).set_title("What each hidden coin looks for")
drawn = gibbs(machine, noise, next(keys), 500).reshape(64, 8, 8)
plot.samples(right, drawn).set_title("Draws that began as noise")

# %% [markdown]
# `jhdbm.dbm` is this same model, with more layers and more kinds of unit.

# %%
params = dbm.from_arrays([jhdbm.Bernoulli(64), jhdbm.Bernoulli(64)], [W], [a, b])
print(dbm.free_energy(params, noise[:3]), free_energy(machine, noise[:3]))
