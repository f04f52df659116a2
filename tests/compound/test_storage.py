import json
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jhdbm
from jhdbm import frontends, recipes
from jhdbm.storage import pieces
from tests.compound import tiny
from tests.compound.tiny import KEY, LABELS, RECIPE, X, same


def test_a_model_loads_from_its_relative_path_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = jhdbm.add_class(tiny.model(), X[:2], 99)
    jhdbm.save("a/model", model)
    assert same(jhdbm.load("a/model"), model)


def test_a_model_of_format_1_opens_whole():
    folder = Path(__file__).parent / "format_1"
    model, expected = jhdbm.load(folder), json.loads((folder / "expected.json").read_text())
    assert list(model.classes) == expected["classes"]
    assert_allclose(
        jhdbm.predict_proba(model, expected["x"], added=1), expected["chances"], atol=1e-3
    )


def test_an_interrupt_keeps_the_work_done(tmp_path):
    def interrupt(state, infos):
        if state.step == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        tiny.fit(checkpoint=tmp_path, callback=interrupt)
    assert jhdbm.load(tmp_path).step == 10
    assert same(tiny.fit(resume=caught.value.state), tiny.model())


@pytest.mark.parametrize(
    "recipe",
    [
        RECIPE,
        recipes.characters(),
        recipes.natural_images(),
        recipes.motion(),
        recipes.vectors(),
        recipes.paper("natural_images"),
    ],
)
def test_presets_survive_json(recipe):
    assert pieces.decode(json.loads(json.dumps(pieces.encode(recipe)))) == recipe


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    stop = RECIPE.boundaries(len(X))[-2] + 10
    tiny.fit(checkpoint=tmp_path, callback=lambda state, _: state.step >= stop)
    assert jhdbm.load(tmp_path).step == stop
    with pytest.raises(FileExistsError, match="resume="):
        tiny.fit(checkpoint=tmp_path)
    with pytest.raises(ValueError, match="other inputs"):
        jhdbm.fit(KEY, X, LABELS[::-1], resume=jhdbm.load(tmp_path))
    with pytest.raises(ValueError, match="parents"):
        tiny.fit(resume=jhdbm.load(tmp_path), parents=dict.fromkeys(LABELS.tolist(), 0))
    tiny.fit(checkpoint=tmp_path, resume=jhdbm.load(tmp_path))
    assert same(jhdbm.load(tmp_path), tiny.history()[-1])


@dataclass(frozen=True)
class Shuffled(frontends.FrontEnd):
    def fit(self, key, x, labels):
        return {"key": key, "range": (np.float32(x.min()), np.float32(x.max()))}

    def __call__(self, fitted, x):
        return jax.random.permutation(fitted["key"], x / fitted["range"][1], axis=1)


def test_a_custom_piece_is_named_and_its_fit_is_kept(tmp_path):
    recipe = replace(RECIPE, front_end=Shuffled())
    model = jhdbm.init(KEY, 7 * X, LABELS.astype(str), recipe).model
    jhdbm.save(tmp_path, model)
    with pytest.raises(ValueError, match=r"Shuffled.*recipe="):
        jhdbm.load(tmp_path)
    with pytest.raises(ValueError, match="recipe that the model was made with"):
        jhdbm.load(tmp_path, replace(recipe, hidden=(jhdbm.Bernoulli(5), *recipe.hidden[1:])))
    loaded = jhdbm.load(tmp_path, recipe)
    assert loaded.classes == model.classes
    assert same(jhdbm.features(loaded, X), jhdbm.features(model, X))


def test_resuming_refuses_other_inputs_and_another_recipe():
    state = tiny.history()[2]
    with pytest.raises(ValueError, match="other inputs"):
        jhdbm.fit(KEY, ~X, LABELS, resume=state)
    with pytest.raises(ValueError, match=r"other \['trust'\]"):
        jhdbm.fit(KEY, X, LABELS, replace(RECIPE, trust=0.5), resume=state)
