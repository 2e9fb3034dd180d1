"""Three classic design problems with constraints or whole variables, as `minimize`'s arguments."""

import numpy as np
from scipy.optimize import NonlinearConstraint


def _spring_limits(x):
    wire, coil, turns = x
    return [
        1 - coil**3 * turns / (71785 * wire**4),
        (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4))
        + 1 / (5108 * wire**2)
        - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    ]


def _vessel_cost(x):
    shell, head, radius, length = x[0] / 16, x[1] / 16, x[2], x[3]
    return (
        0.6224 * shell * radius * length
        + 1.7781 * head * radius**2
        + shell**2 * (3.1661 * length + 19.84 * radius)
    )


def _vessel_limits(x):
    shell, head, radius, length = x[0] / 16, x[1] / 16, x[2], x[3]
    volume = np.pi * radius**2 * (length + 4 / 3 * radius)
    return [0.0193 * radius - shell, 0.00954 * radius - head, 1_296_000 - volume]


#: Name: the objective, the bounds and the options.
DESIGNS = {
    "spring": (
        lambda x: (x[2] + 2) * x[1] * x[0] ** 2,
        [(0.05, 2), (0.25, 1.3), (2, 15)],
        {"constraints": NonlinearConstraint(_spring_limits, -np.inf, 0)},
    ),
    "pressure vessel": (
        _vessel_cost,
        [(1, 99), (1, 99), (10, 200), (10, 200)],
        {
            "constraints": NonlinearConstraint(_vessel_limits, -np.inf, 0),
            "integrality": [1, 1, 0, 0],
        },
    ),
    "gear train": (
        lambda x: (1 / 6.931 - x[0] * x[1] / (x[2] * x[3])) ** 2,
        [(12, 60)] * 4,
        {"integrality": [1, 1, 1, 1]},
    ),
}
