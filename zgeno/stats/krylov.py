"""Leading eigenpairs of a matrix that is known only through its products with a block of vectors.

SciPy's ARPACK multiplies one vector at a time and its LOBPCG forgets earlier blocks. Here each product is a
pass over all genotypes, so block Lanczos, which needs the fewest, is worth having.
"""

from collections.abc import Callable

import numpy as np

from zgeno.errors import ZgenoError
from zgeno.kernels import Array
from zgeno.stats.products import PANEL

MOST_PASSES = 300
_MOST_BLOCKS = 12
_BASIS_BYTES = 1 << 30


def leading_eigenpairs(
    multiply: Callable[[Array], Array], size: int, count: int, tolerance: float
) -> tuple[Array, Array, int]:
    """Eigenvalues, unit eigenvectors and the number of passes, for a positive semi-definite matrix A.

    It ends when every pair has |A v - lambda v| <= tolerance * lambda.
    """
    rng = np.random.default_rng(0)
    width = min(size, -(-(count + 6) // PANEL) * PANEL)
    most = width * int(np.clip(_BASIS_BYTES // (16 * size * width), 4, _MOST_BLOCKS))
    # Rows are the basis vectors and their images under A; `reduced` is A in that basis, in its lower triangle.
    basis, images, reduced, held = np.empty((most, size)), np.empty((most, size)), np.zeros((most, most)), 0
    block = rng.standard_normal((width, size))
    for passes in range(1, MOST_PASSES + 1):
        block = _orthonormal(block[: size - held], basis[:held], rng)
        new, held = slice(held, held + len(block)), held + len(block)
        basis[new], images[new] = block, multiply(np.ascontiguousarray(block.T)).T
        reduced[new, :held] = images[new] @ basis[:held].T
        values, rotation = np.linalg.eigh(reduced[:held, :held])
        values, rotation = values[::-1], np.ascontiguousarray(rotation.T[::-1])
        vectors = rotation[:width] @ basis[:held]
        block = rotation[:width] @ images[:held] - vectors * values[:width, None]
        # A component with no variance has only rounding left in its residual.
        bounds = np.maximum(tolerance * values[:count], 1e-13 * values[0])
        if held == size or (np.linalg.norm(block[:count], axis=1) <= bounds).all():
            return values[:count], vectors[:count].T, passes
        if held + width > most:
            kept = most // 2
            basis[:kept], images[:kept] = rotation[:kept] @ basis[:held], rotation[:kept] @ images[:held]
            reduced[:kept, :kept], held = np.diag(values[:kept]), kept
    raise ZgenoError(
        f"The components did not reach the tolerance {tolerance:g} in {MOST_PASSES} passes. "
        "Ask for fewer, loosen the tolerance, or use the exact method."
    )


def _orthonormal(block: Array, basis: Array, rng: np.random.Generator) -> Array:
    """Unit vectors that span what `block` adds to `basis`; where it adds nothing, any other direction."""
    idle = ~block.any(axis=1)
    block[idle] = rng.standard_normal((idle.sum(), block.shape[1]))
    for _ in range(2):
        block = np.linalg.qr((block - (block @ basis.T) @ basis).T)[0].T
    return block
