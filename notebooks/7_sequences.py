# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Couplings and contacts in a family of sequences
#
# Sites that touch in a folded protein tend to mutate together. A Boltzmann machine that has learned
# a family of sequences therefore knows something of its shape. Here the family is made up, so that
# the answer is known: three pairs of sites are coupled. `benchmarks/proteins.py` takes the same
# steps on a real family.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import jhdbm
from jhdbm import Categorical, Rectified, dbm, plot

EFFORT = 1.0
fit_key, sample_key = jax.random.split(jax.random.key(0))
SITES, STATES, CONTACTS = 12, 4, [(0, 7), (2, 11), (4, 9)]

rng = np.random.default_rng(0)
preferences = rng.dirichlet(np.full(STATES, 3.0), SITES)
codes = np.column_stack([rng.choice(STATES, 6000, p=p) for p in preferences])
for first, second in CONTACTS:
    codes[:, second] = np.where(rng.random(6000) < 0.6, 3 - codes[:, first], codes[:, second])
visible = Categorical(SITES, STATES)
train, validation, test = np.split(np.asarray(visible.one_hot(codes)), [4000, 5000])

# %% [markdown]
# ## Training
#
# Rectified hidden units suit sequences, because one unit can say how strongly a motif is present.
# `record` holds the log-likelihood of the validation rows, estimated now and then.

# %%
epochs = int(50 * EFFORT)
fit = dbm.fit(fit_key, train, [visible, Rectified(12)], epochs, validation=validation)
print("epochs", fit.record.epochs, "nats", fit.record.log_likelihood.round(2))
print(f"independent sites: {fit.record.independent:.2f}")

# %% [markdown]
# ## Weights and couplings
#
# Adding a constant to all of a site's weights changes nothing but a bias. `zero_sum` removes that
# freedom, so that weights can be read. `effective_couplings` gives the pairwise model that the
# hidden units amount to.

# %%
couplings = dbm.effective_couplings(fit.params, train)
strengths = np.sqrt(np.sum(np.square(couplings), (1, 3)))
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), width_ratios=(3, 1), layout="constrained")
weights = dbm.zero_sum(fit.params).weights[0]
left.imshow(weights.T, cmap="RdBu_r", vmin=-abs(weights).max(), vmax=abs(weights).max())
left.set(title="Weights", xlabel="site and state", ylabel="hidden unit")
right.imshow(strengths, cmap="gray_r")
right.set(title="Strength of each coupling", xlabel="site", ylabel="site")
strongest = np.argsort(-np.triu(strengths), None)[:3]
print("strongest pairs:", sorted(divmod(int(place), SITES) for place in strongest))

# %% [markdown]
# ## Are fresh samples like the data?
#
# `dbm.sample` anneals from scratch, so its samples owe nothing to the chains of training. Held-out
# rows show how good the agreement can be with this many of them.

# %%
samples = dbm.sample(sample_key, fit.params, len(test), train)[0]
for name, rows in ("held-out rows", test), ("samples", samples):
    found = jhdbm.compare_samples(rows, train, states=STATES)
    print(f"{name}: covariances agree with r = {found.correlations['covariances']:.2f}")
plot.agreement(plt.figure(figsize=(11, 3.5), layout="constrained"), found)
