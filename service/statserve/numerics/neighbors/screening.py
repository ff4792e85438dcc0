"""Rough copies of points and queries, by which most points are ruled out without being measured."""

import numpy as np

from statserve.numerics.arrays import Floats
from statserve.numerics.neighbors.search import Finds, Screen, search_tiles
from statserve.numerics.quantized import PANEL, RADIUS, empty_panels, groups_of, pack, rounding_error
from statserve.runtime.threads import blocks, parallel

SAMPLE = 301  # points, that place the ball
# The radius is a little more than takes in most of them: a wild point would leave the others no digits.
USUAL_SHARE = 0.99
ROOM = 1.25
LEAST_EXTENT = 1e-150
BLOCK_VALUES = 2**16


def screen_of(points: Floats, scales: Floats) -> Screen:
    n, p = points.shape
    # Sorted rows would each be nearer than the last, and all be measured.
    order = np.random.default_rng(0).permutation(n)
    sample = points[order[:SAMPLE]]
    centre = np.median(sample, axis=0)
    extent = ROOM * float(np.quantile(np.linalg.norm((sample - centre) * scales, axis=1), USUAL_SHARE))
    panels = empty_panels(n, p)
    screen = Screen(
        panels=panels,
        offsets=np.zeros((len(panels), PANEL), dtype=np.int32),
        order=order,
        centre=centre,
        factor=RADIUS / max(extent, LEAST_EXTENT),
        slack=2 * rounding_error(p),
    )

    def fill(block: slice) -> None:
        rough = _rough(points.take(order[block], axis=0), scales, screen)
        screen.offsets.ravel()[block] = -np.einsum("ij,ij->i", rough, rough) / 2
        pack(rough.T.copy(), np.ones(len(rough)), 0, screen.panels[block.start // PANEL :])

    parallel(fill, blocks(n, PANEL * (BLOCK_VALUES // (PANEL * p) + 1)))
    return screen


def search_screened(points: Floats, screen: Screen, scales: Floats, queries: Floats, finds: Finds) -> None:
    rough = _rough(queries, scales, screen)
    squares = np.einsum("ij,ij->i", rough, rough)
    groups = groups_of(rough)
    search_tiles(points, screen, scales, queries, groups, squares, np.empty(len(groups), dtype=np.int32), finds)


def _rough(rows: Floats, scales: Floats, screen: Screen) -> Floats:
    """Moving two points to the nearest places in a box, or in a ball, never takes them further apart."""
    rough = rows - screen.centre
    with np.errstate(over="ignore"):
        rough *= scales
        rough *= screen.factor
    rough.clip(-RADIUS, RADIUS, out=rough)
    lengths = np.sqrt(np.einsum("ij,ij->i", rough, rough))
    rough *= (RADIUS / np.maximum(lengths, RADIUS))[:, np.newaxis]
    return np.asarray(np.rint(rough, out=rough))
