"""Write the fixtures in format_1/. Run it with commit 07fcf9f of jhdbm, and with no later one.

Each folder holds a save, and in expected.npz its made-up training data and what 0.1.0 answered.
"""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

import jhdbm
from jhdbm import compound, recipes

KEY, LABELS = jax.random.key(0), np.arange(48) % 6
SIZES = {"words": 12, "draws": 20, "topics": 6, "superclasses": 4, "effort": 0.1}


def noisy(*shape):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(6, *shape))[LABELS] + 0.3 * rng.normal(size=(48, *shape))).round(2)


DRAWINGS = np.pad(noisy(6, 6) > 0.3, [(0, 0), (1, 1), (1, 1)])
PHOTOS = (128 + 40 * noisy(4, 4, 3)).clip(0, 255).astype(np.uint8)


def cases():
    """By name: the inputs, the recipe, and the phase in whose middle a state is also saved."""

    def paper(inputs, **changes):
        return replace(recipes.paper(inputs, hidden=(8, 6), **SIZES), **changes)

    patches = jhdbm.frontends.Patches(4, filters=4, window=2, regions=2, samples=200)
    together = compound.Together(compound.Conditional(), compound.Episodes(rebuild=1.0))
    both = jhdbm.Phase("both", 40, together, compound.Joint())
    mixed = paper("binary", recognition=jhdbm.dbm.Upward, penalty=jhdbm.dbm.Sparsity())
    return {
        "characters": (DRAWINGS, recipes.characters(8, 2, hidden=(8,), **SIZES), 0),
        "natural_images": (PHOTOS, recipes.natural_images(4, 2, hidden=(8,), **SIZES), 0),
        "motion": (noisy(4, 5), recipes.motion(**SIZES), None),
        "vectors": (noisy(7), recipes.vectors(**SIZES), 1),
        "paper_characters": (DRAWINGS, paper("characters", front_end=jhdbm.frontends.Glyphs(8)), 1),
        "paper_natural_images": (PHOTOS, paper("natural_images", front_end=patches), None),
        "paper_motion": (noisy(4, 5), paper("motion"), None),
        "paper_vectors": (noisy(7), paper("vectors"), None),
        "paper_binary": (noisy(10) > 0, paper("binary"), None),
        "variant": (noisy(10) > 0, replace(mixed, phases=[*mixed.phases[:4], both]), 4),
    }


def write(folder, item, x, **more):
    model = item.model if isinstance(item, jhdbm.State) else item
    jhdbm.save(folder, item)
    np.savez_compressed(
        folder / "expected.npz",
        x=x,
        features=jhdbm.features(model, x[:8]),
        scores=jhdbm.score(model, x[:3], [0, 1, 1], x[:8]),
        chances=jhdbm.predict_proba(model, x[:8]),
        classes=model.classes,
        parents=model.parents,
        **more,
    )


if __name__ == "__main__":
    root = Path(__file__).with_name("format_1")
    for name, (x, recipe, phase) in cases().items():
        states = []
        model = jhdbm.fit(KEY, x, LABELS, recipe, callback=lambda s, _, to=states: to.append(s))
        write(root / name, model, x)
        if name == "vectors":
            write(root / "added_class", jhdbm.add_class(model, -x[:1], 99), x)
        if phase is not None:
            middle = recipe.boundaries(len(x))[phase : phase + 2].sum() // 2
            state = next(state for state in states if state.step >= middle)
            ending = jhdbm.predict_proba(model, x)
            write(root / f"{name}_state", state, x, step=state.step, final_chances=ending)
