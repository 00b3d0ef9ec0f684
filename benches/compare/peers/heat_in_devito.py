"""heat_in_devito.py EDGE STEPS prints the cell updates a second of `heat --boundary fixed` in Devito.

Rows are padded to whole vectors. The time is that of Devito's C loop, with the best of several block shapes.
"""

import sys

import numpy as np
from devito import Eq, Grid, Operator, TimeFunction, configuration

THREADS = 2


def main() -> None:
    edge, steps = map(int, sys.argv[1:])
    configuration["language"] = "openmp"
    configuration["log-level"] = "ERROR"
    configuration["autopadding"] = np.float64
    grid = Grid(shape=(edge, edge, edge), dtype=np.float64)
    u = TimeFunction(name="u", grid=grid, space_order=1)
    neighbours = [u.subs(axis, axis + side * axis.spacing) for side in (1, -1) for axis in grid.dimensions]
    operator = Operator(Eq(u.forward, u + 0.1 * (sum(neighbours) - 6 * u)))

    def seconds(count: int, planes: int, rows: int) -> float:
        u.data[:] = 20.0
        timers = operator.apply(time_M=count - 1, x0_blk0_size=planes, y0_blk0_size=rows, nthreads=THREADS)
        return float(sum(timer.time for timer in timers.values()))

    shapes = [(planes, min(rows, edge)) for planes in (8, 32, edge // THREADS) for rows in (8, 16, 64, edge)]
    best = min(shapes, key=lambda shape: seconds(max(steps // 8, 2), *shape))
    print(edge**3 * steps / seconds(steps, *best))


main()
