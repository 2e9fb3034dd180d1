# SciPy's LAPACK at this build's precision. Matrices are row-major with the upper triangle filled,
# which LAPACK sees as the lower one. Its sizes are 32-bit; callers keep them below MAX_ORDER.

from scipy.linalg.cython_blas cimport dtrsm, strsm
from scipy.linalg.cython_lapack cimport dpotrf, dpotri, dpotrs, spotrf, spotri, spotrs

# The largest order whose square, the offset of the last element, fits in 32 bits with padding.
MAX_ORDER = 46000


cdef check_order(index order):
    if order > MAX_ORDER:
        raise ValueError(f"LAPACK cannot factor a matrix of order {order}; the limit is {MAX_ORDER}.")


cdef bint factorise(real* matrix, int order, int stride) noexcept nogil:
    """Replace `matrix` by its Cholesky factor; False if it is not positive definite."""
    cdef int info = 0
    if sizeof(real) == 4:
        spotrf("L", &order, <float*>matrix, &stride, &info)
    else:
        dpotrf("L", &order, <double*>matrix, &stride, &info)
    return info == 0


cdef void solve_factored(real* factor, int order, int stride, real* rows, int n_rows) noexcept nogil:
    """Replace each of `rows`, which have the factor's stride, by the solution for it."""
    cdef int info = 0
    if sizeof(real) == 4:
        spotrs("L", &order, &n_rows, <float*>factor, &stride, <float*>rows, &stride, &info)
    else:
        dpotrs("L", &order, &n_rows, <double*>factor, &stride, <double*>rows, &stride, &info)


cdef void solve_triangle(
    real* factor, int order, int factor_stride, real* rows, int width, int stride, bint back
) noexcept nogil:
    """With the matrix as L L', replace each column of `rows` by inv(L) times it; L' if `back`."""
    cdef real one = 1
    cdef char* operation = "T"
    if back:
        operation = "N"
    if sizeof(real) == 4:
        strsm("R", "L", operation, "N", &width, &order, <float*>&one,
              <float*>factor, &factor_stride, <float*>rows, &stride)
    else:
        dtrsm("R", "L", operation, "N", &width, &order, <double*>&one,
              <double*>factor, &factor_stride, <double*>rows, &stride)


cdef void mirror(real* matrix, index order, index stride) noexcept nogil:
    cdef index i, j
    for i in range(order):
        for j in range(i):
            matrix[i * stride + j] = matrix[j * stride + i]


cdef bint invert(real* matrix, int order, int stride) noexcept nogil:
    """Replace a positive definite matrix by its whole inverse."""
    cdef int info = 0
    if not factorise(matrix, order, stride):
        return False
    if sizeof(real) == 4:
        spotri("L", &order, <float*>matrix, &stride, &info)
    else:
        dpotri("L", &order, <double*>matrix, &stride, &info)
    mirror(matrix, order, stride)
    return info == 0
