"""Use the installed wheel once in each way that leans on a library, in the demo's folder."""

import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import jhdbm
from jhdbm import Bernoulli, dbm, hdp
from jhdbm.estimator import Classifier

folder, key = Path(sys.argv[1]), jax.random.key(0)
x, labels = (each[:60] for each in jhdbm.datasets.digits())
bits = x.reshape(60, 64) > 0.5

Image.fromarray(np.uint8(220 - 180 * np.pad(x[0], 4))).save(folder / "scan.png")
scan = jhdbm.datasets.read_images([folder / "scan.png"], 16, drawings=True)
old = jhdbm.load(Path(__file__).parent.parent / "tests/storage/format_1/characters_state").model
for model in (jhdbm.load(folder / "model"), old):
    np.testing.assert_allclose(jhdbm.predict_proba(model, scan).sum(), 1, rtol=1e-5)

machine = dbm.fit(key, bits, [Bernoulli(64), Bernoulli(4)], 2, checkpoint=folder / "dbm")
np.testing.assert_array_equal(jhdbm.load(folder / "dbm").history, machine.history)
topics = hdp.fit(key, bits, sweeps=2, max_topics=16, checkpoint=folder / "hdp")
np.testing.assert_array_equal(jhdbm.load(folder / "hdp").topics, topics.topics)
recipe = jhdbm.recipes.vectors(words=64, topics=4, effort=0.02)
assert Classifier(recipe).fit(bits, labels).score(bits, labels) > 0.5
