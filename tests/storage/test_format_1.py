"""Saves written by 0.1.0 (see write_format_1.py) load, score the same, generate and resume."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jhdbm
from jhdbm import recipes, storage
from jhdbm.compound.saving import named
from tests.storage.write_format_1 import KEY, LABELS, SIZES

ROOT = Path(__file__).with_name("format_1")
NAMES = sorted(path.name for path in ROOT.iterdir())


def expected(name):
    return np.load(ROOT / name / "expected.npz")


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_the_same_answers_and_saves_again(name, tmp_path):
    item, was = jhdbm.load(ROOT / name), expected(name)
    jhdbm.save(tmp_path, item)
    assert jax.tree.all(jax.tree.map(np.array_equal, jhdbm.load(tmp_path), item))
    model, x = item.model if name.endswith("_state") else item, was["x"]
    assert_array_equal(model.classes, was["classes"])
    assert_array_equal(model.parents, was["parents"])
    assert_allclose(jhdbm.features(model, x[:8]), was["features"], atol=1e-3)
    assert_allclose(jhdbm.score(model, x[:3], [0, 1, 1], x[:8]), was["scores"], atol=2e-3)
    assert_allclose(jhdbm.predict_proba(model, x[:8]), was["chances"], atol=1e-3)


@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("_state")])
def test_a_model_generates(name):
    model = jhdbm.load(ROOT / name)
    drawn = [jhdbm.generate(KEY, model, count=3, label=model.classes[-1], sweeps=2)]
    if name in ("added_class", "paper_binary"):
        drawn.append(jhdbm.generate(KEY, model, expected(name)["x"][:2], 3, sweeps=2))
    assert np.shape(drawn)[1:] == (3, *model.visible_shape)
    assert np.isfinite(drawn).all()


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("_state")])
def test_a_state_opens_whole_and_resumes(name):
    state, was = jhdbm.load(ROOT / name), expected(name)
    assert state.step == was["step"]
    kept = {np.asarray(leaf).tobytes() for leaf in named(state).values()}
    for part, array in storage.read(ROOT / name).arrays.items():
        # The stack's parameters are now relative to the DBM's, and no phase here runs its chains.
        if np.any(array) and not any(word in part for word in ("stack", "chains", "templates")):
            assert array.tobytes() in kept or ("opt_state" in part and array.size <= 3), part
    model = jhdbm.fit(KEY, was["x"], LABELS, resume=state, progress=False)
    right, was_right = (
        np.asarray(chances)[np.arange(48), LABELS].mean()
        for chances in (jhdbm.predict_proba(model, was["x"]), was["final_chances"])
    )
    assert right > 0.75 * was_right  # The batches are other random ones than in 0.1.0.


def test_the_stack_of_rbms_is_kept():
    folder = ROOT / "paper_characters_state"
    state, arrays = jhdbm.load(folder), storage.read(folder).arrays
    own = state.own(jhdbm.compound.Greedy(0))
    for link, rbm in enumerate(jhdbm.dbm.stack.split(state.params)):
        found = rbm.biases[1] + own[link].shift[0][1]
        assert_allclose(found, arrays[f"stack-{link}-params-biases-1"], atol=1e-5)
        moments = own[link].opt_state[0][0].nu.weights[0]
        assert_array_equal(moments, arrays[f"stack-{link}-opt_state-0-0-nu-weights-0"])


def test_repeating_the_first_call_works_although_the_preset_has_changed():
    folder, x = ROOT / "vectors_state", expected("vectors_state")["x"]
    recipe, state = recipes.vectors(**SIZES), jhdbm.load(folder)
    assert jhdbm.load(folder, recipe).recipe.encoder == state.recipe.encoder != recipe.encoder
    with pytest.warns(UserWarning, match="keeps its recipe"):
        model = jhdbm.fit(KEY, x, LABELS, recipe, resume=state, progress=False)
    assert model.recipe == state.recipe


def test_a_recipe_built_on_todays_preset_opens_the_model_of_the_old_one():
    model, was = jhdbm.load(ROOT / "vectors", recipes.vectors()), expected("vectors")
    assert_allclose(jhdbm.predict_proba(model, was["x"][:8]), was["chances"], atol=1e-3)


def test_any_path_opens_and_damage_is_one_error(tmp_path):
    folder = shutil.copytree(ROOT / "vectors", tmp_path / "hidden=[500] *?{a}%20#")
    model = jhdbm.load(folder)
    jhdbm.save(folder, jhdbm.add_class(model, expected("vectors")["x"][:1], 7))
    assert jhdbm.load(folder).classes[-1] == 7
    assert (folder / "jhdbm_1").is_dir()
    (folder / storage.archive.NAME).unlink()
    for file in (folder / "jhdbm_1/arrays/ocdbt.process_0/d").iterdir():
        file.write_bytes(file.read_bytes()[:20])
    (folder / "jhdbm_1/arrays/manifest.ocdbt").write_bytes(b"")
    with pytest.raises(ValueError, match="damaged"):
        jhdbm.load(folder)
