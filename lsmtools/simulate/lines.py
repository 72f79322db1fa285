"""Rivers, roads and faults, as lines whose coordinates are columns and rows of the grid."""

import numpy as np
import shapely
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from lsmtools.simulate.fields import make_smooth_field

# Roads are laid out on a grid of about this many cells a side.
ROAD_GRID_SIDE = 150


def make_rivers(receiver: np.ndarray, is_river: np.ndarray) -> np.ndarray:
    """A line for each reach between confluences."""
    cells = np.flatnonzero(is_river)
    cells = cells[receiver[cells] != cells]
    rows, cols = np.divmod(np.column_stack([cells, receiver[cells]]), is_river.shape[1])
    steps = shapely.linestrings(np.stack([cols, rows], axis=-1) + 0.5)
    return shapely.get_parts(shapely.line_merge(shapely.multilinestrings(steps), directed=True))


def make_roads(
    heights: np.ndarray, cell: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Roads that each join a random point to the earlier roads, by the least-cost path."""
    step = max(max(heights.shape) // ROAD_GRID_SIDE, 1)
    z = heights[::step, ::step]
    node = np.arange(z.size).reshape(z.shape)
    pairs = [
        (node[:, :-1], node[:, 1:], 1),
        (node[:-1], node[1:], 1),
        (node[:-1, :-1], node[1:, 1:], 2**0.5),
        (node[:-1, 1:], node[1:, :-1], 2**0.5),
    ]
    start, end, run = np.hstack([np.broadcast_arrays(a.ravel(), b.ravel(), d) for a, b, d in pairs])
    start, end = start.astype(np.int32), end.astype(np.int32)
    grade = (z.flat[start] - z.flat[end]) / (run * step * cell)
    costs = sparse.csr_array((run * (1 + (grade / 0.08) ** 2), (start, end)), (z.size, z.size))
    # The first road crosses the site from the lowest point of its southern edge.
    network, lines = [node[-1, z[-1].argmin()]], []
    for destination in [node[0, z[0].argmin()], *rng.choice(z.size, count - 1)]:
        previous = dijkstra(costs, False, network, return_predecessors=True, min_only=True)[1]
        path = [destination]
        while previous[path[-1]] >= 0:
            path.append(previous[path[-1]])
        network += path
        points = np.column_stack(np.divmod(path, z.shape[1]))[:, ::-1] * float(step) + 0.5
        points[1:-1] = ndimage.uniform_filter1d(points, 3, axis=0)[1:-1]
        if len(path) > 1:
            lines.append(shapely.linestrings(points))
    return np.array(lines)


def make_traces(
    shape: tuple[int, int], count: int, strike: float, length: float, rng: np.random.Generator
) -> np.ndarray:
    """Gently bending lines about a compass bearing, cut off at the grid's edge."""
    vertices, lines = 41, []
    for _ in range(count):
        mean_bearing = strike + rng.normal(0, 12)
        bearing = np.radians(mean_bearing + 9 * make_smooth_field((vertices, 1), 30, rng))
        stride = length * shape[1] * rng.uniform(0.5, 1.5) / vertices
        points = np.cumsum(np.hstack([np.sin(bearing), -np.cos(bearing)]) * stride, axis=0)
        middle = rng.uniform(0.05, 0.95, 2) * shape[::-1]
        lines.append(shapely.linestrings(points - points[vertices // 2] + middle))
    return shapely.get_parts(shapely.clip_by_rect(lines, 0, 0, shape[1], shape[0]))
