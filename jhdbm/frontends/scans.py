"""Lifting the ink off a scanned or photographed drawing, on the host and one image at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from PIL import Image
from scipy import ndimage

Grey = Float[np.ndarray, "height width"]
Mask = Bool[np.ndarray, "height width"]

#: Larger images are searched at about this side, and then read again around the ink.
_WORKING_SIDE = 512
#: A smaller image has no room for a sheet, its surroundings and a drawing.
_SMALLEST_SHEET = 32
#: Shares of the ink's level. JPEG ringing stays below the first, and ruled lines below the second.
_FAINT, _FIRM = 0.12, 0.35
#: In deviations of the noise. Paper passes the first at about one pixel in a thousand, and hardly
#: reaches the second. From the third up, `_FIRM` ink stands clear of the paper.
_GRAIN, _VISIBLE, _CLEAR = 3.0, 5.5, 10.0
#: With no margin, either tone could be the ink. The less usual reading needs these odds.
_DOUBT = 1.5
_NEIGHBOURS = np.ones((3, 3), bool)


class _Look(NamedTuple):
    """The results of `_depth`, and the depth and area of the heaviest mark."""

    depth: Grey
    paper: Grey
    noise: float
    level: float
    area: int


def unclean(x: Shaped[np.ndarray, "rows height width"]) -> Int[np.ndarray, " found"]:
    """The rows that are anything but ink above 0 on paper of exactly 0."""
    low, high, edge = x.min((1, 2)), x.max((1, 2)), _edge(x)
    marked = np.array([np.count_nonzero(image) for image in x]) / x[0].size
    # Most rows are settled at once: a blank edge, and too few marks to be a sheet.
    sure = (low == 0) & ~edge.any(1) & ((marked < 0.15) | (min(x.shape[1:]) < _SMALLEST_SHEET))
    if max(x.shape[1:]) < _SMALLEST_SHEET // 2:  # Ink often reaches the edge of so few pixels.
        sure = (low == 0) & ((edge == 0).mean(1) > 0.6)
    doubtful = np.flatnonzero(~sure)
    return doubtful[[low[i] != 0 or not _is_clean(x[i], high[i]) for i in doubtful]]


def _is_clean(image: Shaped[np.ndarray, "height width"], high: float) -> bool:
    blank, firm = image == 0, image > _FIRM * high
    if _share(image > high / 2) > _DOUBT * _share(blank):
        return False
    if np.array_equal(blank, image != high):
        return True
    # Noise and shade that were clipped at 0 leave faint values on the edge, away from any stroke.
    haze = _edge(~blank & ~ndimage.maximum_filter(firm, 5))
    if haze.sum() > max(3, 0.02 * haze.size) or not _edge(blank).mean() > 0.25:
        return False
    return next(_sheets(_reduced(image / np.float32(high))), None) is None


def ink(image: Shaped[np.ndarray, "height width"], name: str) -> Grey:
    """A drawing in any units and of either polarity, as ink up to 1 on paper of exactly 0.

    Raises:
        ValueError: if it has marks that cannot be told from the paper. `name` is for the message.
    """
    grey = image.astype(np.result_type(image, np.float32))
    low, high = grey.min(), grey.max()
    if low == high:
        return np.zeros(image.shape, np.float32)
    grey -= low
    grey /= high - low
    # Rounding and JPEG leave steps of a grey level or so in smooth shade, which are not marks.
    level = high / 200 / (high - low) if 0 <= low < high <= 255 else 0
    return _search(grey.astype(np.float32, copy=False), max(level, 1 / 512), name)


def _search(grey: Grey, least: float, name: str) -> Grey:
    """`ink` for an image from 0 to 1, whose noise is taken to be at least `least`."""
    small = _reduced(grey)
    found = _lift(small, least, name)
    if small is grey:
        return found
    result = _resized(found, grey.shape)
    if found.any():
        box = bounds(result > 0, margin=0.3)
        if 2 * grey[box].size < grey.size:  # Otherwise a second look would be no sharper.
            result[box] = _search(grey[box], least, name)
    return result


def bounds(mask: Mask, margin: float = 0.0) -> tuple[slice, slice]:
    """The box round a mask, widened on each side by `margin` times its longer side."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    extra = int(margin * (1 + max(np.ptp(rows), np.ptp(columns))))
    down, across = (slice(max(at[0] - extra, 0), at[-1] + 1 + extra) for at in (rows, columns))
    return down, across


def _edge(x: Shaped[np.ndarray, "*rows height width"]) -> Shaped[np.ndarray, "*rows edge"]:
    return np.concatenate([x[..., 0, :], x[..., -1, :], x[..., 0], x[..., -1]], -1)


def _share(mask: Mask) -> float:
    """Of the area and of the edge alike: thick ink can fill the one, and cropped ink the other."""
    return (mask.mean() + _edge(mask).mean()) / 2


def _resized(grey: Grey, shape: tuple[int, ...]) -> Float[np.ndarray, "_ _"]:
    image = Image.fromarray(grey.astype(np.float32, copy=False))
    return np.array(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _reduced(grey: Grey) -> Float[np.ndarray, "_ _"]:
    factor = int(np.sqrt(grey.size) / _WORKING_SIDE + 0.5)
    return grey if factor < 2 else np.asarray(Image.fromarray(np.float32(grey)).reduce(factor))


def _lift(grey: Grey, least: float, name: str) -> Grey:
    """`_search` for an image that is small enough to read whole."""
    if np.ptp(grey) < _VISIBLE * least:
        return np.zeros_like(grey)
    for sheet in _sheets(grey):
        box, result = bounds(sheet), np.zeros_like(grey)
        nearest = ndimage.distance_transform_edt(~sheet[box], None, False, True)
        result[box] = _lift(grey[box][tuple(nearest)], least, name) * sheet[box]
        # A solid mark inside a solid rectangle is only the hole in a thick stroke.
        if result.any() and (result[bounds(result > 0)] > 0).mean() < 0.7:
            return result
    looks = []
    for blur in (0, 0.8, 1.5):  # The least blur that brings the ink clear of the noise.
        looks.append(_look(ndimage.gaussian_filter(grey, blur) if blur else grey, least))
        if looks[-1].level > _CLEAR * looks[-1].noise:
            break
    depth, paper, noise, level, area = max(looks, key=lambda look: look.level / look.noise)
    # Grain can be as strong as weak ink, but only over a few pixels.
    if level < (_VISIBLE if area > 12 else _CLEAR) * noise or _is_glow(depth, paper):
        return np.zeros_like(grey)
    if level < (_VISIBLE + _CLEAR) / 2 * noise:
        raise ValueError(
            f"Expected {name} to be a drawing whose ink stands out from its paper, got marks "
            f"only {level / noise:.1f} times as strong as the paper's noise or texture. Use darker "
            "ink, plainer paper or more light."
        )
    gain = _contrast(depth, paper, level)
    marks = depth > np.maximum(_FAINT * gain, _GRAIN * noise)
    firm = marks & (depth > _FIRM * gain)
    marks = ndimage.binary_dilation(firm, _NEIGHBOURS, mask=marks)  # A stroke keeps its soft rim.
    depth = np.minimum(depth / gain, 1)
    return np.where(_strokes(marks, depth), depth, np.float32(0))


def _sheets(grey: Grey) -> Iterator[Mask]:
    """The insides of large rectangles that could be a page on a table, or in a frame or padding."""
    if min(grey.shape) < _SMALLEST_SHEET:
        return
    masks = [grey != grey[0, 0]]
    low, high = np.quantile(grey[::2, ::2], [0.02, 0.98])
    middle = (low + high) / 2
    if (np.abs(grey - middle) < (high - low) / 10).mean() < 0.1:  # A sharp edge, not a vignette.
        masks.append((grey > middle) ^ (_edge(grey > middle).mean() > 0.5))
    for mask in masks:
        if mask.mean() < 0.15 or _edge(mask).mean() > 0.6:
            continue
        labels, _ = ndimage.label(mask)
        largest = labels == 1 + np.bincount(labels.flat)[1:].argmax()
        sheet = ndimage.binary_fill_holes(largest)
        inside = ndimage.minimum_filter(sheet, 7, mode="constant")  # Clear of a blurred edge.
        if (
            inside.any()
            and (mask & sheet).sum() > max(0.95 * mask.sum(), 0.75 * sheet.sum())
            and abs(np.median(grey[sheet]) - np.median(grey[~sheet])) > 0.05
            and _squareness(sheet) > 0.88  # A disc has 0.79.
        ):
            yield inside


def _squareness(mask: Mask) -> float:
    """The share that a shape fills of the smallest rectangle round it, at any angle."""
    outline = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    angles = np.radians(np.arange(180))
    widths = 1 + np.ptp(outline @ [np.cos(angles), np.sin(angles)], axis=0)
    return mask.sum() / (widths[:90] * widths[90:]).min()


def _look(grey: Grey, least: float) -> _Look:
    depth, paper, noise = _depth(grey)
    # Steep shade is followed only to within about its step from one pixel to the next.
    noise = max(noise, least, np.ptp(paper) / max(*grey.shape, _SMALLEST_SHEET))
    if min(grey.shape) >= _SMALLEST_SHEET // 2:
        # Clipping and JPEG flatten most of the grain. The rest shows on the edge, as ink may too.
        steps = np.abs(_edge(depth) - np.roll(_edge(depth), 3))
        noise = np.clip(np.quantile(steps, 0.8) / 1.5, noise, 3 * noise)
    labels, count = ndimage.label(depth > max(_GRAIN * noise, _FAINT * depth.max()), _NEIGHBOURS)
    if not count:
        return _Look(depth, paper, noise, 0.0, 0)
    # The heaviest mark sets the level, since a speck may well be darker than the drawing.
    mark = depth[labels == 1 + np.bincount(labels.flat, (depth**2).flat)[1:].argmax()]
    level = np.quantile(mark, 0.9, weights=mark**2, method="inverted_cdf")
    return _Look(depth, paper, noise, float(level), len(mark))


def _depth(grey: Grey) -> tuple[Grey, Grey, float]:
    """How far each pixel lies from the paper towards the ink, the paper, and its noise."""
    low, high = grey.min(), grey.max()
    dark, light = grey < low + (high - low) / 10, grey > high - (high - low) / 10
    if (dark | light).mean() > 0.98 and min(dark.mean(), light.mean()) > 0.1:
        # Two flat tones, so there is no shade to mistake a broad stroke for.
        grey, bare = (grey, dark) if _share(dark) > _DOUBT * _share(light) else (-grey, light)
        paper = np.zeros_like(grey)
    else:
        trend, sign = _trend(grey)
        grey, paper = sign * grey, sign * trend
        off = (grey - paper) / max((grey - paper).max(), 1e-6)
        bare = np.abs(off) < 0.15
        # Likewise where the surface explains all but a broad stroke, which a window could miss.
        if not (_edge(bare).mean() > 0.8 and (off > 0.4).mean() > max(0.25, 0.9 * (~bare).mean())):
            paper = _paper(grey, paper)
            # The lower quantiles are paper even where ink covers half of the image.
            tail, centre = np.quantile(grey - paper, [0.05, 0.3])
            bare = grey - paper <= centre + 4 * (centre - tail)
    depth = grey - paper
    return depth - np.median(depth[bare]), paper, float(depth[bare].std())


def _trend(grey: Grey) -> tuple[Grey, int]:
    """The quadratic surface that most of the image follows, and the side that the ink lies on."""
    side = 24
    picks = [np.linspace(0, length - 1, side).round().astype(int) for length in grey.shape]
    sample = grey[np.ix_(*picks)]
    powers = [np.vander(np.linspace(-1, 1, length), 3, increasing=True) for length in grey.shape]
    terms = np.add.outer(range(3), range(3)) <= 2
    design = np.kron(powers[0][picks[0]], powers[1][picks[1]])[:, terms.ravel()]
    # As in `_share`, the edge counts as much as the area.
    prior = np.pad(np.ones((side - 2, side - 2)), 1, constant_values=side / 4).ravel()
    values, coefficients = sample.ravel(), np.zeros((3, 3))
    plane, rim = [0, 1, 3], prior > 1  # The terms 1, x and y, fitted to the edge, are the start.
    residual = values - design[:, plane] @ np.linalg.lstsq(design[rim][:, plane], values[rim])[0]
    for _ in range(8):  # Reweighted least squares, with Geman and McClure's weights.
        scale = max(
            2 * np.quantile(abs(residual), 0.45, weights=prior, method="inverted_cdf"), 0.01
        )
        weighted = design.T * prior / (1 + (residual / scale) ** 2) ** 2
        coefficients[terms] = np.linalg.lstsq(weighted @ design, weighted @ values)[0]
        residual = values - design @ coefficients[terms]
    trend = (powers[0] @ coefficients @ powers[1].T).astype(np.float32)
    # The surface misses a shadow's edge, and a local median a broad stroke. Ink is off both.
    local = _resized(ndimage.median_filter(sample, side // 2 + 1, mode="mirror"), grey.shape)
    off = grey - np.clip(grey, np.minimum(trend, local), np.maximum(trend, local))
    detail = grey - ndimage.uniform_filter(grey, 15)  # Unlike what is left of a vignette.
    return trend, 1 if np.sum(np.abs(off) * detail**2 * detail) > 0 else -1


def _paper(grey: Grey, trend: Grey) -> Grey:
    """The highest floor under light ink, in a window that is a few strokes wide."""
    filled = ndimage.grey_closing(grey, 3) if min(grey.shape) >= _SMALLEST_SHEET else grey

    def floor(window: int, extension: int = 0) -> tuple[Grey, Mask]:
        inner = slice(extension, -extension or None)
        level, sloped = (
            ndimage.grey_opening(np.pad(filled - base, extension, "edge"), window | 1)[inner, inner]
            + base
            for base in (0, trend)
        )
        depth = grey - (paper := np.maximum(level, sloped))
        return paper, depth > np.median(depth) + _FIRM * (depth.max() - np.median(depth))

    widest = max(grey.shape) // 2
    radius = ndimage.distance_transform_cdt(np.pad(ndimage.maximum_filter(floor(widest)[1], 3), 1))
    window = min(4 * radius.max() + 5, widest)
    # Shade carries on beyond the edge. So would a stroke along it, if the drawing has no margin.
    (cropped, marks), (extended, inside) = floor(window), floor(window, min(window, *grey.shape))
    has_margin = (inside & marks).sum() > marks.sum() / 2 and _edge(inside).mean() < 0.01
    return extended if has_margin else cropped


def _is_glow(depth: Grey, paper: Grey) -> bool:
    """Whether the marks are only a pool of light: weak beside the shade, and nowhere sharp."""
    smooth = ndimage.uniform_filter(depth, 3)
    rise = ndimage.morphological_gradient(smooth, max(5, min(depth.shape) // 50))
    return smooth.max() < np.ptp(paper) / 3 and rise.max() < 0.7 * smooth.max()


def _contrast(depth: Grey, paper: Grey, level: float) -> Grey:
    """The depth that solid ink would have at each place: it is less where the light is dim."""
    cores = (depth > level / 4) & (depth > 0.9 * ndimage.maximum_filter(depth, 7))
    shade = paper - paper[cores].mean()
    # The ridge keeps the slope at 0 where the paper hardly varies under the drawing.
    slope = np.mean(shade[cores] * depth[cores]) / (np.mean(shade[cores] ** 2) + (level / 20) ** 2)
    gain = 1 + np.clip(slope * shade / depth[cores].mean(), -0.6, 1)
    return gain * min(level, np.median(depth[cores] / gain[cores]))


def _strokes(marks: Mask, depth: Grey) -> Mask:
    """The marks that belong to the drawing: neither specks nor the dark rim of a scan."""
    labels, count = ndimage.label(marks, _NEIGHBOURS)
    mass = np.bincount(labels.flat, (depth * marks).flat)
    contact = np.bincount(_edge(labels), minlength=count + 1)
    # A rim runs along a whole side, and leaves the drawing clear of every edge.
    sides = labels[0], labels[-1], labels[:, 0], labels[:, -1]
    rim = np.any([np.bincount(side, minlength=count + 1) > 0.95 * len(side) for side in sides], 0)
    rest = mass * ~rim
    if rest.max() > 0 and not contact[rest > rest.max() / 4].any():
        span = marks[bounds((rest > rest.max() / 4)[labels])].shape
        if max(span) >= 12:  # Anything smaller is a dot beside a closely cropped stroke.
            mass = rest
    if min(marks.shape) < _SMALLEST_SHEET // 2:  # One pixel is a fair part of so small a drawing.
        return marks
    # Dust on a blank page is small and widely spread. A Braille cell has up to six dots.
    if count > 6 and mass.max() < 10 and marks[bounds(marks)].size > max(marks.size / 4, 32**2):
        return np.zeros_like(marks)
    main = (mass > mass.max() / 4)[labels]
    # A dot is as wide as the strokes, whose width is twice their area over their outline.
    outline = sum(np.count_nonzero(np.diff(np.pad(main, 1), axis=axis)) for axis in (0, 1))
    dot = (2 * depth[main].sum() / outline) ** 2
    kept = mass > mass.max() / 4
    # The smaller a mark, the nearer to the drawing it must lie to be part of it.
    for least, reach in ((max(mass.max() / 25, 4 * dot), 1.0), (max(dot, 2), 0.3)):
        near = np.bincount(labels[bounds(kept[labels], reach)].flat, minlength=count + 1) > 0
        kept |= near & (mass > least)
    return kept[labels]
