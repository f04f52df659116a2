# %% [markdown]
# # Learning a digit from one example
#
# This file is a notebook in the percent format: open it with Jupytext or an editor that runs
# `# %%` cells. It needs no network.
#
# The model trains on the digits 0 to 5, with their turns and mirror images as further classes.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import jhdbm
from jhdbm import demo, plot

EFFORT = 1.0
fit_key, draw_key = jax.random.split(jax.random.key(0))
x, labels, recipe, _ = demo.digits(EFFORT)
model = jhdbm.fit(fit_key, x, labels, recipe)

# %% [markdown]
# The HDP has found topics, and has grouped the classes into super-classes.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(10, 5))
plot.topics(left, model)
plot.tree(right, model)

# %% [markdown]
# It has never seen a 6, 7, 8 or 9. One example of each is enough to score the rest.

# %%
digits, names = jhdbm.datasets.digits()
examples, queries, truth = digits[6:10], digits[10:][names[10:] > 5], names[10:][names[10:] > 5]
scores = jhdbm.score(model, examples, names[6:10], queries)
print(f"{np.mean(6 + scores.argmax(1) == truth):.0%} right, where chance is 25%")

# %% [markdown]
# The same example also gives new members of its class.

# %%
draws = [jhdbm.generate(draw_key, model, example[None], count=7) for example in examples]
plot.generated(plt.subplots()[1], jhdbm.visible(model, examples), np.array(draws))
