"""Sine and cosine as inline polynomials, because libm's do not vectorise."""

from typing import Any

import numpy as np

from .compiler import inlined
from .lanes import all_below, is_single, like, nearest_whole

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
# The float32 fits again, for sqrt(2) sin(r / 2) / r and sqrt(2) cos(r / 2).
_HALF_COSINE = tuple(2**0.5 * c / 4 ** (4 - k) for k, c in enumerate((*_COSINE_32, 1)))
_HALF_SINE = tuple(0.5**0.5 * c / 4 ** (4 - k) for k, c in enumerate((*_SINE_32, 1)))
# Fits in r^2, up to _SMALL_TURN, of sin(r) / r and (1 - cos(r)) / r^2.
_SMALL_TURN = 0.5
_SMALL_SINE = (0.00825921854, -0.166659726, 0.999999904)
_SMALL_VERSINE = (0.0013796173, -0.0416657982, 0.499999988)


@inlined
def _horner(x: Any, coefficients: tuple[float, ...]) -> Any:
    total = like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + like(x, coefficient)
    return total


@inlined
def within_half_turn(angle: Any) -> Any:
    return angle - nearest_whole(angle * like(angle, 0.5 / np.pi)) * like(angle, 2 * np.pi)


@inlined
def sine_and_cosine(angle: Any) -> tuple[Any, Any]:
    """In the angle's own precision, for angles of a few turns."""
    one, half_turns = like(angle, 1), nearest_whole(angle * like(angle, 1 / np.pi))
    r = angle - half_turns * like(angle, np.pi)
    is_odd = half_turns - like(angle, 2) * nearest_whole(half_turns * like(angle, 0.5))
    sign, square = one - like(angle, 2) * is_odd * is_odd, r * r
    if is_single(angle):
        odd, even = _horner(square, _SINE_32), _horner(square, _COSINE_32)
    else:
        odd, even = _horner(square, _SINE_64), _horner(square, _COSINE_64)
    return sign * (r + r * square * odd), sign * (one + square * even)


@inlined
def sine_and_versine(turn: Any) -> tuple[Any, Any]:
    """The sine, and 1 less the cosine, of float32 lanes. Errors shrink with the turn."""
    square = turn * turn
    if all_below(square, _SMALL_TURN**2):
        return turn * _horner(square, _SMALL_SINE), square * _horner(square, _SMALL_VERSINE)
    r = within_half_turn(turn)
    sine, cosine = r * _horner(r * r, _HALF_SINE), _horner(r * r, _HALF_COSINE)
    return sine * cosine, sine * sine
