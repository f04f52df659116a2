"""Random changes to inputs for training, each called as ``augment(key, images, labels)``.

They act on the front end's output. Images are ``[batch, height, width]`` with or without channels.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

Images = Float[Array, "batch height width *channels"]


@dataclass(frozen=True)
class Jitter:
    """A small affine map that keeps the class. The edge pixels are repeated outwards.

    Attributes:
        shift: the deviation of the move, as a fraction of the side.
        stretch, shear: the deviations of the map's diagonal and other entries.
        mirror: whether half of the images swap left and right.
    """

    shift: float = 0.03
    stretch: float = 0.1
    shear: float = 0.0
    mirror: bool = False

    def _along_rows(self, key: PRNGKeyArray, x: Array, mirror: bool) -> Array:
        rows, height, width, _ = x.shape
        shift, stretch, shear, side = jax.random.normal(key, (4, rows, 1, 1))
        down, across = (jnp.arange(size) - (size - 1) / 2 for size in (height, width))
        source = across * (1 + self.stretch * stretch) * jnp.where(mirror & (side < 0), -1, 1)
        source += self.shift * width * shift
        if self.shear:
            source += self.shear * shear * down[:, None]
        source = jnp.clip(source, across[0], across[-1])
        return jnp.einsum("nijw,niwc->nijc", jax.nn.relu(1 - abs(source[..., None] - across)), x)

    def __call__(self, key: PRNGKeyArray, images: Images, labels: Int[Array, " batch"]) -> Images:
        x = images.reshape(*images.shape[:3], -1)
        for pass_key, mirror in zip(jax.random.split(key), (self.mirror, False), strict=True):
            x = self._along_rows(pass_key, x, mirror).swapaxes(1, 2)
        return x.reshape(images.shape)


@dataclass(frozen=True)
class Turns:
    """Turn or mirror all of a class's square images alike, which makes them a new class."""

    def __call__(self, key: PRNGKeyArray, images: Images, labels: Int[Array, " batch"]) -> Images:
        coins = jax.random.bernoulli(key, shape=(3, len(labels)))
        first_of_class = jnp.argmax(labels[:, None] == labels, 1)
        up, across, diagonal = coins[:, first_of_class].reshape(3, -1, *[1] * (images.ndim - 1))
        images = jnp.where(up, images[:, ::-1], images)
        images = jnp.where(across, images[:, :, ::-1], images)
        return jnp.where(diagonal, images.swapaxes(1, 2), images)


@dataclass(frozen=True)
class Noise:
    """Gaussian noise on every entry. It suits inputs of any shape.

    Overlapping windows of one take agree far better than two takes do, and this stands in for that.
    """

    deviation: float

    def __call__(self, key: PRNGKeyArray, v: Array, labels: Int[Array, " batch"]) -> Array:
        return v + self.deviation * jax.random.normal(key, v.shape)
