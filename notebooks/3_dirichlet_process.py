# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The hierarchical Dirichlet process in NumPyro
#
# Topics are distributions over words. Each document mixes them about as its class does, each class
# about as its super-class does, and each super-class about as the root does. `hdp.model` is an
# ordinary NumPyro model.
#
# ## Draws from the prior
#
# A small concentration lets a child stray far from its parent. The pictures show the topic weights
# of 40 documents, ten from each of four classes.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np
from numpyro import diagnostics, handlers
from numpyro.infer import MCMC

from jhdbm import hdp

EFFORT = 1.0
key, labels = jax.random.key(0), np.repeat(np.arange(4), 10)
blank, _ = hdp.from_counts(np.full((40, 12), 5), split=False).labelled(labels)

_, axes = plt.subplots(1, 2, figsize=(8, 4))
for ax, alpha1 in zip(axes, (1.0, 100.0), strict=True):
    prior = hdp.Prior(8, 4, alpha1=alpha1, alpha2=3.0, alpha3=20.0, gamma=20.0)
    sites = handlers.trace(handlers.seed(hdp.model, key)).get_trace(blank, prior)
    ax.imshow(sites["documents"]["value"], aspect="auto", cmap="gray_r")
    ax.set(title=f"alpha1 = {alpha1:g}", xlabel="topic", ylabel="document")

# %% [markdown]
# ## Gibbs against NUTS
#
# We plant four topics of three words each. Two classes favour the first two topics, and two favour
# the others. Documents stray from their class with `alpha1 = 10`.
#
# Both kernels run under NumPyro's `MCMC`. Gibbs samples each token's topic. NUTS sums the tokens
# out and follows gradients: it is far slower, but it accepts any prior.

# %%
rng = np.random.default_rng(0)
topics = np.eye(4).repeat(3, 1) / 3
classes = np.array([[10, 8, 1, 1], [8, 10, 1, 1], [1, 1, 10, 8], [1, 1, 8, 10]]) / 20
counts = np.array([rng.multinomial(60, rng.dirichlet(10 * classes[c]) @ topics) for c in labels])
corpus, _ = hdp.from_counts(counts).labelled(labels)
prior = hdp.Prior(max_topics=4, max_superclasses=3, beta=3.0)

draws = {}
for name, kernel, length in (("Gibbs", hdp.Gibbs(), 4000), ("NUTS", hdp.NUTS(), 600)):
    length = int(length * EFFORT)
    mcmc = MCMC(kernel, num_warmup=length, num_samples=length, progress_bar=False)
    mcmc.run(key, corpus, prior)
    draws[name] = {site: np.asarray(values) for site, values in mcmc.get_samples().items()}

# %% [markdown]
# ## Diagnostics
#
# Topics and super-classes can swap numbers, so compare quantities that do not depend on them, such
# as `alpha1`. Split R-hat should be near 1.

# %%
_, (trace, spread) = plt.subplots(1, 2, figsize=(10, 3), layout="constrained")
for name, sites in draws.items():
    alpha1 = sites["alpha1"]
    trace.plot(np.linspace(0, 1, len(alpha1)), alpha1, linewidth=0.5)
    spread.hist(alpha1, 30, density=True, alpha=0.5, label=name)
    size = diagnostics.effective_sample_size(alpha1[None])
    r_hat = diagnostics.split_gelman_rubin(alpha1[None])
    print(f"{name}: alpha1 {alpha1.mean():.1f}, effective size {size:.0f}, R-hat {r_hat:.2f}")
trace.set(xlabel="share of the chain", ylabel="alpha1")
spread.set(xlabel="alpha1")
spread.legend()

# %% [markdown]
# ## The tree
#
# How often does each pair of classes share a super-class?

# %%
for name, sites in draws.items():
    parents = sites["parents"]
    print(name, np.mean(parents[:, :, None] == parents[:, None], 0).round(2), sep="\n")

# %% [markdown]
# For everyday use, `hdp.fit` runs one Gibbs chain and reports its topics and a typical tree.
# It also chooses the number of topics, and on data this small it may merge some.

# %%
fit = hdp.fit(key, counts, labels, sweeps=int(400 * EFFORT), max_topics=12)
print(fit, fit.parents, fit.top_words(3)[:4], sep="\n")
