"""Sine and cosine as inline polynomials, because libm's do not vectorise."""

from typing import Any

import numpy as np

from .compiler import inlined

# Chebyshev fits in r^2, on |r| <= pi / 2, of (sin(r) / r - 1) / r^2 and (cos(r) - 1) / r^2.
_SINE_32 = (
    2.634756391811781e-06,
    -0.00019822739488631103,
    0.008333242135096938,
    -0.16666665963821187,
)
_COSINE_32 = (
    2.3476086600425924e-05,
    -0.001386861076889828,
    0.041665669160306486,
    -0.4999999231313572,
)
_SINE_64 = (
    2.7314447669863995e-15,
    -7.643970296798572e-13,
    1.6058977312464087e-10,
    -2.5052107616996182e-08,
    2.7557319219163234e-06,
    -0.00019841269841254974,
    0.008333333333333316,
    -0.16666666666666666,
)
_COSINE_64 = (
    4.6276759850181716e-14,
    -1.1464689885720029e-11,
    2.0876630867422994e-09,
    -2.755731776732053e-07,
    2.4801587292446213e-05,
    -0.0013888888888860709,
    0.04166666666666634,
    -0.5,
)


@inlined
def is_single(x: Any) -> bool:
    """Folds to a constant."""
    real = type(x)
    return real(1) + real(1e-10) == real(1)


@inlined
def _horner(x: Any, coefficients: tuple[float, ...]) -> Any:
    real = type(x)
    total = real(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + real(coefficient)
    return total


@inlined
def sine_and_cosine(angle: Any) -> tuple[Any, Any]:
    """In the angle's own precision, for angles of a few turns."""
    real = type(angle)
    half_turns = np.rint(angle * real(1 / np.pi))
    r = angle - half_turns * real(np.pi)
    sign = real(1) - real(2) * abs(half_turns - real(2) * np.rint(half_turns * real(0.5)))
    square = r * r
    if is_single(angle):
        odd, even = _horner(square, _SINE_32), _horner(square, _COSINE_32)
    else:
        odd, even = _horner(square, _SINE_64), _horner(square, _COSINE_64)
    return sign * (r + r * square * odd), sign * (real(1) + square * even)
