"""Symmetric 4 × 4 systems, written out element by element so that the compiler keeps them in registers."""

from typing import NamedTuple

import numpy as np

from tma.jit.decorator import kernel

Vector = tuple[float, float, float, float]
MIN_RELATIVE_PIVOT = 1e-14


class SymmetricMatrix(NamedTuple):
    """The lower triangle. Rows and columns are called a, b, c and d."""

    aa: float
    ba: float
    bb: float
    ca: float
    cb: float
    cc: float
    da: float
    db: float
    dc: float
    dd: float


ZERO_MATRIX = SymmetricMatrix(*[0.0] * 10)


@kernel(arithmetic="fused", inline=True)
def dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2] + u[3] * v[3]


@kernel(arithmetic="caller")
def add_scaled(u: Vector, scale: float, v: Vector) -> Vector:
    return u[0] + scale * v[0], u[1] + scale * v[1], u[2] + scale * v[2], u[3] + scale * v[3]


@kernel(arithmetic="caller")
def add_matrices(m: SymmetricMatrix, n: SymmetricMatrix) -> SymmetricMatrix:
    return SymmetricMatrix(
        m.aa + n.aa,
        m.ba + n.ba, m.bb + n.bb,
        m.ca + n.ca, m.cb + n.cb, m.cc + n.cc,
        m.da + n.da, m.db + n.db, m.dc + n.dc, m.dd + n.dd,
    )  # fmt: skip


@kernel(arithmetic="caller")
def add_outer_product(m: SymmetricMatrix, scale: float, v: Vector) -> SymmetricMatrix:
    """Return M + scale × v vᵀ."""
    a, b, c, d = v
    return SymmetricMatrix(
        m.aa + scale * a * a,
        m.ba + scale * b * a, m.bb + scale * b * b,
        m.ca + scale * c * a, m.cb + scale * c * b, m.cc + scale * c * c,
        m.da + scale * d * a, m.db + scale * d * b, m.dc + scale * d * c, m.dd + scale * d * d,
    )  # fmt: skip


@kernel(arithmetic="fused", inline=True)
def _invert_pivot(pivot: float, diagonal: float) -> float:
    return 1 / pivot if pivot > MIN_RELATIVE_PIVOT * diagonal else np.nan


@kernel(arithmetic="fused", inline=True)
def factorise_ldl(m: SymmetricMatrix, damping: float) -> SymmetricMatrix:
    """Factorise M + damping × diag(M) as L D Lᵀ. Return L below the diagonal and 1 / D on it, or NaN if singular."""
    diagonal_scale = 1 + damping
    aa = _invert_pivot(diagonal_scale * m.aa, m.aa)
    ba, ca, da = m.ba * aa, m.ca * aa, m.da * aa
    bb = _invert_pivot(diagonal_scale * m.bb - ba * m.ba, m.bb)
    cb_reduced, db_reduced = m.cb - ca * m.ba, m.db - da * m.ba
    cb, db = cb_reduced * bb, db_reduced * bb
    cc = _invert_pivot(diagonal_scale * m.cc - ca * m.ca - cb * cb_reduced, m.cc)
    dc_reduced = m.dc - da * m.ca - db * cb_reduced
    dc = dc_reduced * cc
    dd = _invert_pivot(diagonal_scale * m.dd - da * m.da - db * db_reduced - dc * dc_reduced, m.dd)
    return SymmetricMatrix(aa, ba, bb, ca, cb, cc, da, db, dc, dd)


@kernel(arithmetic="fused", inline=True)
def solve_ldl(factors: SymmetricMatrix, v: Vector) -> Vector:
    a = v[0]
    b = v[1] - factors.ba * a
    c = v[2] - factors.ca * a - factors.cb * b
    d = (v[3] - factors.da * a - factors.db * b - factors.dc * c) * factors.dd
    c = c * factors.cc - factors.dc * d
    b = b * factors.bb - factors.cb * c - factors.db * d
    return a * factors.aa - factors.ba * b - factors.ca * c - factors.da * d, b, c, d
