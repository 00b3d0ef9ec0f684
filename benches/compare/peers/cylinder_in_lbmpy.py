"""cylinder_in_lbmpy.py prints the cell updates a second of the default problem of `cylinder` in lbmpy.

It streams in place by the AA pattern, which is lbmpy's fastest at this size, with vector intrinsics and OpenMP. The
boundaries are kernels of their own. All arguments are bound beforehand, so Python only makes the calls.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import lbmpy
import numpy as np
import pystencils
from lbmpy.advanced_streaming import Timestep
from lbmpy.boundaries import UBB, FixedDensity, LatticeBoltzmannBoundaryHandling, NoSlip
from pystencils.boundaries import BoundaryHandling
from pystencils.boundaries.boundaryhandling import BoundaryDataSetter

LENGTH, HEIGHT, STEPS = 640, 160, 20_000
SPEED, DIAMETER = 0.06, HEIGHT / 6
VISCOSITY = SPEED * DIAMETER / 100


class Calls:
    """Collects the calls that lbmpy would add to a time loop."""

    def __init__(self) -> None:
        self.bound: list[Callable[[], None]] = []

    def add_call(self, kernel: Callable[..., None], arguments: dict[str, Any] | list[dict[str, Any]]) -> None:
        blocks = [arguments] if isinstance(arguments, dict) else arguments
        self.bound += [partial(kernel, **block) for block in blocks]


def collision(field: pystencils.Field, parity: Timestep) -> pystencils.jit.KernelWrapper:
    options = pystencils.CreateKernelConfig(target=pystencils.Target.auto_cpu())
    options.cpu.openmp.enable = True
    options.cpu.vectorize.enable = True
    options.cpu.vectorize.assume_inner_stride_one = True
    method = lbmpy.LBMConfig(
        stencil=lbmpy.LBStencil(lbmpy.Stencil.D2Q9),
        relaxation_rate=1 / (0.5 + 3 * VISCOSITY),
        streaming_pattern="aa",
        timestep=parity,
    )
    optimisation = lbmpy.LBMOptimisation(symbolic_field=field, cse_global=True)
    return lbmpy.create_lb_function(lbm_config=method, lbm_optimisation=optimisation, config=options)


def parabola(links: BoundaryDataSetter, **_: object) -> None:
    height = links.link_positions(1) / HEIGHT
    links["vel_0"] = 6 * SPEED * height * (1 - height)
    links["vel_1"] = 0


def main() -> None:
    warnings.simplefilter("ignore")
    domain = pystencils.create_data_handling((LENGTH, HEIGHT), default_layout="fzyx")
    field = domain.add_array("f", values_per_cell=9, alignment=64)
    domain.fill("f", 0.0, ghost_layers=True)
    even, odd = collision(field, Timestep.EVEN), collision(field, Timestep.ODD)
    boundaries = LatticeBoltzmannBoundaryHandling(even.method, domain, "f", "aa", openmp=False)
    cut, wall = pystencils.make_slice, NoSlip()
    sides = [(UBB(parabola, dim=2), cut[0, :]), (FixedDensity(1.0), cut[-1, :]), (wall, cut[:, 0]), (wall, cut[:, -1])]
    for condition, cells in sides:
        boundaries.set_boundary(condition, cells)
    boundaries.set_boundary(
        wall, mask_callback=lambda x, y: np.hypot(x - 3 * DIAMETER, y - 0.48 * HEIGHT) < DIAMETER / 2
    )

    calls = Calls()
    for before, kernel in [(Timestep.ODD, even), (Timestep.EVEN, odd)]:
        # lbmpy has no public way to bind a boundary kernel for one parity.
        boundaries._prev_timestep = before
        BoundaryHandling.add_fixed_steps(boundaries, calls)
        calls.add_call(kernel, domain.get_kernel_kwargs(kernel))
    start = time.perf_counter()
    for call in calls.bound * (STEPS // 2):
        call()
    seconds = time.perf_counter() - start
    assert 0 < np.abs(domain.cpu_arrays["f"]).max() < 1, "the flow is at rest, or has blown up"
    print(LENGTH * HEIGHT * STEPS / seconds)


main()
