# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Learning a walk from two seconds
#
# We train on several styles of walking, show the model two seconds of another, let it walk on in
# that style, and find the style in a longer recording.
#
# With the CMU recordings in `$JHDBM_DATA` (from mocap.cs.cmu.edu) the walks are real. Without them,
# the next cell makes up some simple ones.

# %%
import os
import tempfile
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

import jhdbm
from jhdbm import datasets, plot
from jhdbm.datasets import Joint, Motion

EFFORT = 1.0
fit_key, walk_key = jax.random.split(jax.random.key(0))


def made_up(period, swing, stoop):
    """Eight seconds of a figure with a back and two legs, each joint of which has one angle."""
    skeleton = [
        Joint("hips", -1),
        Joint("back", 0, axes="x", turns=(0,)),
        Joint("head", 1, (0, 7, 0)),
    ]
    for side, column in (-1, 1), (1, 3):
        place = len(skeleton)
        skeleton += [
            Joint(f"hip {side}", 0, (side, 0, 0), "x", (column,)),
            Joint(f"knee {side}", place, (0, -4, 0), "x", (column + 1,)),
            Joint(f"foot {side}", place + 1, (0, -4, 0)),
        ]
    phase = 2 * np.pi * np.arange(480) / period
    legs = [f(phase + lag) for lag in (0, np.pi) for f in (np.sin, lambda p: 1 - np.cos(p))]
    angles = np.column_stack([stoop + 3 * np.sin(2 * phase), *(swing * leg for leg in legs)])
    path = np.column_stack([0 * phase, 8 + 0.2 * np.cos(2 * phase), swing * phase / 13])
    names = "back", "left hip", "left knee", "right hip", "right knee"
    return Motion(path, Rotation.identity(480), angles, names, 60.0, tuple(skeleton))


if Path(os.environ.get("JHDBM_DATA", "none"), "cmu-mocap").is_dir():
    # Each take starts with three seconds of standing, and every other frame is enough.
    walks = {style: walk.cut(360, None, 2) for style, walk in datasets.cmu_walks().items()}
else:
    settings = {"normal": (60, 20, 0), "old man": (45, 8, 35), "strong": (80, 25, -10)}
    walks = {style: made_up(*each) for style, each in (settings | {"cat": (70, 32, 15)}).items()}

# %% [markdown]
# ## Training
#
# `poses(travel=True)` gives a row for each frame, with the root's speed and turning but not its
# place. The model learns from overlapping windows of 16 rows. It never sees the cat's walk.

# %%
poses = {style: walk.poses(travel=True) for style, walk in walks.items()}
known = {s: datasets.windows(rows[: len(rows) // 2], 16) for s, rows in poses.items() if s != "cat"}
labels = np.repeat(list(known), [len(each) for each in known.values()])
x = np.concatenate(list(known.values()))
model = jhdbm.fit(fit_key, x, labels, jhdbm.recipes.motion(effort=EFFORT))
print(model)

# %% [markdown]
# ## Walking on
#
# `rollout` goes on from the example's last frame, and `with_poses` puts its rows on the skeleton.

# %%
example = walks["cat"].cut(0, 120)
rows = jhdbm.rollout(walk_key, model, poses["cat"][:120], frames=300)
generated = example.with_poses(rows, after=True)

_, ax = plt.subplots(figsize=(9, 3))
widest = example.angles.std(0).argmax()
ax.plot(walks["cat"].angles[:420, widest], color="0.6", label="the real take")
ax.plot(range(120, 420), generated.angles[:, widest], label="generated")
ax.set(xlabel="frame", ylabel=f"{example.channels[widest]}, degrees")
ax.legend()

# %% [markdown]
# The next cell writes an animation, and a BVH file for programs such as Blender. To watch it here,
# end the cell with `IPython.display.HTML(animation.to_jshtml())`.

# %%
shown = {"example": example, "generated": generated, "real": walks["cat"].cut(120, 420)}
animation = plot.animate(plt.figure(figsize=(8, 3)), shown)
folder = Path(tempfile.mkdtemp())
datasets.write_bvh(folder / "cat.bvh", generated)
animation.save(folder / "cat.gif", dpi=60)
print(*folder.iterdir())

# %% [markdown]
# ## Changing styles, and finding them again
#
# After `add_class` the new style is like any other. A list of labels changes style on the way.

# %%
model = jhdbm.add_class(model, datasets.windows(poses["cat"][:120], 16), "cat")
plan = ["strong"] * 200 + ["cat"] * 200 + ["old man"] * 200
medley = example.with_poses(jhdbm.rollout(walk_key, model, frames=600, label=plan))
for frame, ax in zip(range(50, 600, 100), plt.subplots(1, 6, figsize=(11, 2))[1], strict=True):
    plot.stick_figure(ax, medley, frame).set_title(plan[frame])

# %% [markdown]
# `segment` labels each frame. This recording is spliced from frames that the model has not seen.

# %%
order = "strong", "cat", "old man"
chances = jhdbm.segment(
    model, np.vstack([poses[s][len(poses[s]) // 2 + 15 :][:200] for s in order])
)
names = np.array([*model.classes, "none of these"])
print("frames right:", np.mean(names[chances.argmax(1)] == np.repeat(order, 200)))
_, ax = plt.subplots(figsize=(9, 3))
ax.imshow(chances.T, aspect="auto", cmap="gray_r", interpolation="nearest")
ax.set(xlabel="frame", yticks=range(len(names)), yticklabels=names)

# %% [markdown]
# ## Missing joints
#
# `complete` fills in what is not known, here the last two columns throughout.

# %%
real = poses["strong"][-240:-100]
seen = np.arange(real.shape[1]) < real.shape[1] - 2
filled = jhdbm.complete(walk_key, model, real[None], seen, label="strong")[0]
error, control = (
    np.abs(guess - real)[:, ~seen].mean() for guess in (filled, known["strong"].mean((0, 1)))
)
print(f"mean error {error:.1f}, against {control:.1f} for the style's mean posture")
