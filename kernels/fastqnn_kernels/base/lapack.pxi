# SciPy's LAPACK at this build's precision. Matrices are row-major with the upper triangle filled,
# which LAPACK sees as the lower one. Its sizes are 32-bit; callers keep them below MAX_ORDER.

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

# The largest order whose square, the offset of the last element, fits in 32 bits with padding.
MAX_ORDER = 46000


cdef check_order(index order):
    if order > MAX_ORDER:
        raise ValueError(f"LAPACK cannot factor a matrix of order {order}; the limit is {MAX_ORDER}.")


ctypedef void (*InPlace)(char*, int*, real*, int*, int*) noexcept nogil
ctypedef void (*Solve)(char*, int*, int*, real*, int*, real*, int*, int*) noexcept nogil
ctypedef void (*SolveTriangle)(
    char*, char*, char*, char*, int*, int*, real*, real*, int*, real*, int*
) noexcept nogil

cdef InPlace potrf, potri
cdef Solve potrs
cdef SolveTriangle trsm


cdef void* routine(module, name) except NULL:
    capsule = module.__pyx_capi__[("s" if SINGLE else "d") + name]
    cdef const char* signature = PyCapsule_GetName(capsule)
    if b", int *" not in <bytes>signature:
        raise ImportError("fastqnn needs a SciPy whose Cython LAPACK has 32-bit sizes.")
    return PyCapsule_GetPointer(capsule, signature)


cdef bind_lapack():
    """Done for training only, since a process that just predicts need not wait for SciPy."""
    global potrf, potri, potrs, trsm
    if trsm != NULL:
        return
    from scipy.linalg import cython_blas, cython_lapack
    potrf, potri = <InPlace>routine(cython_lapack, "potrf"), <InPlace>routine(cython_lapack, "potri")
    potrs, trsm = <Solve>routine(cython_lapack, "potrs"), <SolveTriangle>routine(cython_blas, "trsm")


cdef bint factorise(real* matrix, int order, int stride) noexcept nogil:
    """Replace `matrix` by its Cholesky factor; False if it is not positive definite."""
    cdef int info = 0
    potrf("L", &order, matrix, &stride, &info)
    return info == 0


cdef void solve_factored(real* factor, int order, int stride, real* rows, int n_rows) noexcept nogil:
    """Replace each of `rows`, which have the factor's stride, by the solution for it."""
    cdef int info = 0
    potrs("L", &order, &n_rows, factor, &stride, rows, &stride, &info)


cdef void solve_triangle(
    real* factor, int order, int factor_stride, real* rows, int width, int stride, bint back
) noexcept nogil:
    """With the matrix as L L', replace each column of `rows` by inv(L) times it; L' if `back`."""
    cdef real one = 1
    cdef char* operation = "T"
    if back:
        operation = "N"
    trsm("R", "L", operation, "N", &width, &order, &one, factor, &factor_stride, rows, &stride)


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
    potri("L", &order, matrix, &stride, &info)
    mirror(matrix, order, stride)
    return info == 0
