"""Leading eigenpairs of a matrix that is known only through its products with a block of vectors.

SciPy's ARPACK multiplies one vector at a time and its LOBPCG forgets earlier blocks. Here each product is a
pass over all genotypes, so block Lanczos, which needs the fewest, is worth having.
"""

from collections.abc import Callable

import numpy as np

from zgeno.errors import ZgenoError
from zgeno.kernels import Array

MOST_PASSES = 300
_MOST_BLOCKS = 24
_BASIS_BYTES = 1 << 30


def leading_eigenpairs(
    multiply: Callable[[Array], Array], size: int, count: int, tolerance: float
) -> tuple[Array, Array, int]:
    """Eigenvalues, unit eigenvectors and the number of passes, for a positive semi-definite matrix A.

    It ends when every pair has |A v - lambda v| <= tolerance * lambda.
    """
    rng = np.random.default_rng(0)
    width = min(size, -(-(count + 6) // 16) * 16)
    most = width * int(np.clip(_BASIS_BYTES // (16 * size * width), 4, _MOST_BLOCKS))
    basis, images = np.empty((size, 0)), np.empty((size, 0))
    block = rng.standard_normal((size, width))
    for passes in range(1, MOST_PASSES + 1):
        block = _orthonormal(block[:, : size - basis.shape[1]], basis, rng)
        basis, images = np.hstack([basis, block]), np.hstack([images, multiply(block)])
        values, rotation = np.linalg.eigh(basis.T @ images)
        values, rotation = values[::-1], rotation[:, ::-1]
        vectors = basis @ rotation[:, :width]
        block = images @ rotation[:, :width] - vectors * values[:width]
        # A component with no variance has only rounding left in its residual.
        bounds = np.maximum(tolerance * values[:count], 1e-13 * values[0])
        if basis.shape[1] == size or (np.linalg.norm(block[:, :count], axis=0) <= bounds).all():
            return values[:count], vectors[:, :count], passes
        if basis.shape[1] + width > most:
            basis, images = basis @ rotation[:, : most // 2], images @ rotation[:, : most // 2]
    raise ZgenoError(
        f"The components did not reach the tolerance {tolerance:g} in {MOST_PASSES} passes. "
        "Ask for fewer, loosen the tolerance, or use the exact method."
    )


def _orthonormal(block: Array, basis: Array, rng: np.random.Generator) -> Array:
    """Unit vectors that span what `block` adds to `basis`; where it adds nothing, any other direction."""
    norms = np.linalg.norm(block, axis=0)
    block = np.where(norms > 0, block, rng.standard_normal(block.shape)) if not norms.all() else block
    for _ in range(3):
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return np.ascontiguousarray(block)
