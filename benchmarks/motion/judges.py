"""The critic of generated motion, and the controls. None of them uses jhdbm's models."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.motion.takes import WINDOW, Frames, Takes, windowed
from jhdbm import datasets


def described(windows: np.ndarray) -> np.ndarray:
    """Each channel's mean, deviation and mean speed over a window."""
    return np.hstack([windows.mean(1), windows.std(1), abs(np.diff(windows, axis=1)).mean(1)])


class Critic:
    """A forest that names styles, trained on the held-out takes alone."""

    FIGURES = "in style", "range", "acceleration", "distance"

    def __init__(self, takes: Takes) -> None:
        self.takes, self.scale, (x, styles) = takes, takes.scale, windowed(takes.held_out)
        self.forest = ExtraTreesClassifier(200, class_weight="balanced", random_state=0)
        self.forest.fit(described(x), styles)

    def __call__(self, frames: np.ndarray, style: str) -> list[float]:
        """The share of windows in the style, and three measures as ratios to the held-out take."""
        example = self.takes.example(style) / self.scale

        def measures(poses: np.ndarray) -> np.ndarray:
            poses = poses / self.scale
            distance = pairwise_distances_argmin_min(poses, example)[1].mean()
            return np.array([poses.std(0).mean(), abs(np.diff(poses, 2, axis=0)).mean(), distance])

        named = self.forest.predict(described(datasets.windows(frames, WINDOW)))
        return [np.mean(named == style), *measures(frames) / measures(self.takes.held_out[style])]


class Autoregression:
    """Ridge regression of a frame on the 15 before it, about each style's mean posture."""

    PENALTIES = 10.0, 100.0, 1000.0, 10_000.0

    def __init__(self, frames: Frames, scale: np.ndarray, penalty: float) -> None:
        self.scale, self.postures = scale, {style: x.mean(0) for style, x in frames.items()}
        x = windowed({style: (x - x.mean(0)) / scale for style, x in frames.items()}).x
        self.weights = (
            Ridge(penalty, fit_intercept=False).fit(x[:, :-1].reshape(len(x), -1), x[:, -1]).coef_
        )

    def __call__(self, starts: np.ndarray, style: str, frames: int) -> np.ndarray:
        """The frames after each of these windows."""
        x = (starts - self.postures[style]) / self.scale
        for _ in range(frames):
            following = x[:, 1 - WINDOW :].reshape(len(x), -1) @ self.weights.T
            x = np.concatenate([x, following[:, None]], 1)
        return x[:, WINDOW:] * self.scale + self.postures[style]


def discriminant(frames: Frames) -> LinearDiscriminantAnalysis:
    """Shrinkage discriminant analysis on `described` windows, with every style equally likely."""
    (x, styles), priors = windowed(frames), np.full(len(frames), 1 / len(frames))
    return LinearDiscriminantAnalysis("lsqr", "auto", priors).fit(described(x), styles)
