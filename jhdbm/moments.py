"""A check of a generative model: do its fresh samples have the statistics of the data?"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.utils.extmath import randomized_svd

from jhdbm import checks, limits


class Agreement(NamedTuple):
    """Statistics of the data, in row 0 of each array, and of the samples, in row 1.

    Attributes:
        means: of each column.
        covariances: the connected correlations of each pair of columns at different sites.
        spreads: the deviation along each of the data's principal components.
        projections: the data's rows, and the samples, on those components.
    """

    means: Float[np.ndarray, "2 columns"]
    covariances: Float[np.ndarray, "2 pairs"]
    spreads: Float[np.ndarray, "2 components"]
    projections: tuple[np.ndarray, np.ndarray]

    @property
    def correlations(self) -> dict[str, float]:
        """Pearson's r between the data's and the samples' means, and their covariances."""
        pairs = {"means": self.means, "covariances": self.covariances}
        return {name: float(np.corrcoef(pair)[0, 1]) for name, pair in pairs.items()}


def compare_samples(
    samples: Any, data: Any, *, weights: Any = None, states: int = 1, components: int = 4
) -> Agreement:
    """Compare samples with data. Held-out rows in place of samples show what can be hoped for.

    Args:
        samples, data: rows of the visible layer, such as ``dbm.sample(key, params)[0]``.
        weights: how much each row of `data` counts.
        states: the columns of one site, for one-hot data. Pairs within a site are left out.
        components: how many principal components to keep.
    """
    samples, data = (
        checks.numbers(x, n).astype(float) for x, n in ((samples, "samples"), (data, "data"))
    )
    checks.at_least(1, states=states, components=components)
    weights = np.ones(len(data)) if weights is None else checks.numbers(weights, "weights")
    if not (
        data.ndim == 2 and samples.shape[1:] == data.shape[1:] and weights.shape == (len(data),)
    ):
        raise ValueError(
            "Expected samples and data of shape [rows, columns] with the same columns, and a "
            f"weight for each row of data. Got {samples.shape}, {data.shape} and {weights.shape}."
        )
    limits.require(limits.TOKENS, rows=data.shape[1], columns=data.shape[1])
    sides = (data, weights), (samples, None)
    means = np.stack([np.average(x, 0, w) for x, w in sides])
    full = [np.atleast_2d(np.cov(x.T, aweights=w, bias=True)) for x, w in sides]
    sites = np.arange(data.shape[1]) // states
    axes = randomized_svd(full[0], min(components, len(sites)), random_state=0)[0]
    return Agreement(
        means,
        np.stack([each[sites[:, None] < sites] for each in full]),
        np.sqrt(np.abs([np.sum(axes * (each @ axes), 0) for each in full])),
        ((data - means[0]) @ axes, (samples - means[0]) @ axes),
    )
