# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The deep Boltzmann machine
#
# A machine with two hidden layers learns the 8x8 digits. Everything that follows is a pure function
# of its `params`.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import jhdbm
from jhdbm import Bernoulli, dbm, plot

EFFORT = 1.0
fit_key, chain_key, paint_key, ais_key = jax.random.split(jax.random.key(0), 4)
bits = jhdbm.datasets.digits()[0].reshape(-1, 64) > 0.5
train, test = bits[:1500], bits[1500:]

units = [Bernoulli(64), Bernoulli(64), Bernoulli(32)]
fit = dbm.fit(fit_key, train, units, epochs=int(300 * EFFORT), gibbs_steps=5)
params = fit.params
_, (left, right) = plt.subplots(1, 2, figsize=(9, 4))
plot.history(left, {"reconstruction": fit.history})
plot.filters(right, params)

# %% [markdown]
# ## Energy
#
# $E(v, h_1, h_2) = -v^\top W_1 h_1 - h_1^\top W_2 h_2 - \sum_l b_l^\top s_l$. Likely states have
# low energy, so a digit's hidden layers suit it better than those of another digit.

# %%
posterior = dbm.mean_field(params, test)
print("own hidden layers:", dbm.energy(params, posterior.layers).mean())
print("another digit's:  ", dbm.energy(params, [test[::-1], *posterior.means]).mean())

# %% [markdown]
# ## Mean field
#
# The hidden layers depend on each other, so inference sets each in turn to its mean given its
# neighbours. No pass raises the free energy.

# %%
for passes in (0, 1, 50):
    print(passes, "passes:", dbm.free_energy(params, test, iterations=passes).mean())

# %% [markdown]
# ## Sampling
#
# Gibbs sampling redraws the even layers, then the odd ones.

# %%
layers = dbm.gibbs(chain_key, params, dbm.start_chains(chain_key, params, 64), steps=1000)
plot.samples(plt.subplots()[1], units[0].mean(params.total_input(layers, 0)).reshape(-1, 8, 8))

# %% [markdown]
# ## In-painting
#
# Hide the lower half of some test digits. The rows show the truth, what is known, mean field's
# guess, and one Gibbs sample.

# %%
known, some = np.arange(64) < 32, test[:12]
guess = dbm.mean_field(params, some, known=known)
sample = dbm.gibbs(paint_key, params, guess.layers, steps=200, known=known)[0]
rows = np.array([some, np.where(known, some, 0.3), guess.visible, sample])
plot.tiles(plt.subplots()[1], rows.reshape(4, 12, 8, 8))

# %% [markdown]
# ## How likely is the test set?
#
# Annealed importance sampling estimates $\log Z$, and its errors flatter the model. Reverse AIS
# errs the other way. When they agree, the figure can be trusted.

# %%
temperatures = int(5000 * EFFORT)
forward = dbm.ais(ais_key, params, train, temperatures=temperatures)
reverse = dbm.reverse_ais(ais_key, params, test[:50], train, temperatures=temperatures)
bound = dbm.log_prob_bound(params, test[:50], forward.log_z)
print(f"log Z = {forward.log_z:.2f} +/- {forward.stderr:.2f}")
print(f"log P(v): {bound.mean():.2f} forwards, {reverse.log_prob.mean():.2f} in reverse")
