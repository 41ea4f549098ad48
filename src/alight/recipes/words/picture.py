"""Draw words and their neighbours so that words close in meaning lie close together."""

import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from embeddings import Embeddings
from store import Problem, writing

MOST_WORDS = 400
COLOURS = ["#0b5fa5", "#c44500", "#007a58", "#a8327f", "#7a5c00", "#5b43b5", "#444444", "#00798c"]


def flatten(directions: np.ndarray) -> np.ndarray:
    """Points in a unit square whose distances best match the words' (metric scaling)."""
    wanted = (1 - directions @ directions.T).clip(0) ** 1.5
    centred = directions - directions.mean(0)
    left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    points = np.zeros((len(directions), 2))
    points[:, : len(sizes)] = (left * sizes)[:, :2]
    for _ in range(200):
        offsets = points[:, None] - points
        distances = np.linalg.norm(offsets, axis=2).clip(1e-9)
        points = (offsets * (wanted / distances)[..., None]).mean(1)
    return 0.5 + (points - (points.max(0) + points.min(0)) / 2) / np.ptp(points, 0).max().clip(1e-9)


def spread(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Push apart boxes of these sizes, each pair the shortest way, until none overlap."""
    places = points + np.random.default_rng(0).normal(0, 0.01, points.shape)
    needed = (sizes[:, None] + sizes) / 2
    for _ in range(2000):
        offsets = places[:, None] - places
        overlap = (needed - abs(offsets)).clip(0)
        np.fill_diagonal(overlap[..., 0], 0)
        depth = overlap.min(2, keepdims=True)
        if not depth.any():
            break
        places += (np.sign(offsets) * (overlap == depth) * (depth > 0) * (depth / 2 + 0.2)).sum(1)
    return places


def draw(embeddings: Embeddings, words: list[str], n: int) -> Figure:
    centres = list(dict.fromkeys(embeddings.words[embeddings.row(word)] for word in words))
    if len(centres) * (n + 1) > MOST_WORDS:
        raise Problem(f"A map holds at most {MOST_WORDS} words. Name fewer, or lower -n.")
    around = [found["word"] for word in centres for found in embeddings.nearest(word, n)]
    shown = list(dict.fromkeys(centres + around))
    directions = embeddings.directions([embeddings.row(word) for word in shown])
    # A word takes the colour of the centre that it is nearest to.
    owners = (directions @ directions[: len(centres)].T).argmax(1)

    inches = max(6, 1.25 * len(shown) ** 0.5)
    figure = Figure(figsize=(inches, inches), dpi=72)  # at this dpi a pixel is a point
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 72 * inches), ylim=(0, 72 * inches))
    axes.set_axis_off()
    labels = [
        axes.text(
            0,
            0,
            word,
            color=COLOURS[owner % len(COLOURS)],
            size=17 if word in centres else 11,
            weight="bold" if word in centres else "normal",
            ha="center",
            va="center",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
        for word, owner in zip(shown, owners, strict=True)
    ]
    sizes = np.array([label.get_window_extent().size for label in labels]) + np.array([9, 4])
    places = spread(flatten(directions) * 72 * inches, sizes)
    for label, place, owner in zip(labels, places, owners, strict=True):
        label.set_position(place)
        ends = np.array([place, places[owner]]).T
        axes.plot(*ends, color=label.get_color(), alpha=0.18, linewidth=0.8, clip_on=False)
    low, high = (places - sizes / 2).min(0), (places + sizes / 2).max(0)
    axes.set_position((*(low / 72 / inches), *((high - low) / 72 / inches)))
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return figure


def save_map(embeddings: Embeddings, words: list[str], n: int, out: Path) -> None:
    kind = out.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise Problem(f"End the picture's name in .png, .svg, .pdf or .jpg, not {out.name!r}.")
    # An SVG keeps its words as text, which the viewer can draw in any script.
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.filterwarnings("ignore" if kind == "svg" else "error", "Glyph .* missing")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support")
        try:
            with writing(out) as file:
                figure = draw(embeddings, words, n)
                figure.savefig(file, format=kind, dpi=150, bbox_inches="tight", pad_inches=0.3)
        except UserWarning:
            raise Problem("The font lacks some of these letters. Save the map as .svg.") from None
