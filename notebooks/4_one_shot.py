# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # One-shot learning and generation
#
# The model trains on the digits 0 to 5. Six classes are few, so expect a modest result.

# %%
from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np

import jhdbm
from jhdbm import datasets, demo, evaluate, plot

EFFORT = 1.0
fit_key, draw_key = jax.random.split(jax.random.key(0))
x, labels, recipe, _ = demo.digits(EFFORT)
model = jhdbm.fit(fit_key, x, labels, recipe)
print(model)

# %% [markdown]
# The HDP has found topics, and has grouped the classes into super-classes.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(10, 5))
plot.topics(left, model)
plot.tree(right, model, x=x, labels=labels)

# %% [markdown]
# It has never seen a 6, 7, 8 or 9. One example of each is enough to score the rest.

# %%
digits, names = datasets.digits()
examples, queries, truth = digits[6:10], digits[10:][names[10:] > 5], names[10:][names[10:] > 5]
scores = jhdbm.score(model, examples, names[6:10], queries)
print(f"{np.mean(6 + scores.argmax(1) == truth):.0%} right, where chance is 25%")

# %% [markdown]
# Always put a simple control beside such a figure. Here each new digit is ranked against the rest.

# %%
scorers = {"HDP-DBM": partial(jhdbm.score, model), "cosine on pixels": evaluate.cosine(np.asarray)}
data = queries[:200], truth[:200], queries[200:], truth[200:]
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4))
plot.few_shot(left, {name: evaluate.against_the_rest(s, *data) for name, s in scorers.items()})
sixes = {name: scorer(examples[:1], [6], queries)[:, 0] for name, scorer in scorers.items()}
plot.roc(right, sixes, truth == 6)

# %% [markdown]
# An added class competes with the known ones, and with "none of these".

# %%
taught = jhdbm.add_class(model, queries[truth == 6][:2], 6)
chances = jhdbm.predict_proba(taught, queries[truth == 6][2:])
print(f"other sixes: {chances[:, -2].mean():.2f} for six, {chances[:, -1].mean():.2f} for none")

# %% [markdown]
# One example also gives new members of its class.

# %%
draws = [jhdbm.generate(draw_key, model, example[None], count=7) for example in examples]
plot.generated(plt.subplots()[1], jhdbm.visible(model, examples), draws)
