"""The limits that keep arithmetic finite. They are compiled in, and exports apply them too."""

from typing import NamedTuple


class Limits(NamedTuple):
    #: On scaled inputs: far past saturation, yet small enough that no weighted sum overflows.
    input: float
    #: On the exponents of a level's factor and of any exponential, in powers of two. Beyond
    #: their difference, a level has saturated to the last bit.
    factor: int
    exponent: int
    #: The least that an output counts for, where probabilities are the outputs' shares.
    share: float = 1e-9


LIMITS = {"float32": Limits(1e18, 45, 72), "float64": Limits(1e150, 400, 460)}
