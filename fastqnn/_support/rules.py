"""What each setting of an estimator or a solver may be."""

from collections.abc import Callable
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    words: str
    holds: Callable[[Any], object]


def number(low: float, high: float = inf, ends: str = "[)", kind: type = Real) -> Rule:
    """A square bracket in `ends` includes that end."""

    def holds(value: Any) -> bool:
        is_number = isinstance(value, (int, kind))
        return (
            is_number
            and (low <= value if ends[0] == "[" else low < value)
            and (value <= high if ends[1] == "]" else value < high)
        )

    noun = "an integer" if kind is Integral else "a number"
    return Rule(f"{noun} in {ends[0]}{low:g}, {high:g}{ends[1]}", holds)


def one_of(*names: str) -> Rule:
    words = " or ".join(map(repr, names))
    return Rule(words, lambda value: isinstance(value, str) and value in names)


def instance_of(*types: type) -> Rule:
    words = " or ".join(f"a {kind.__name__}" for kind in types)
    return Rule(words, lambda value: isinstance(value, types))


NONE, AUTO = Rule("None", lambda value: value is None), one_of("auto")
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE, NOT_NEGATIVE, BELOW_ONE = number(0, ends="()"), number(0), number(0, 1)
COUNT = number(1, kind=Integral)
RUNNING: dict[str, list[Rule]] = {
    "n_jobs": [NONE, Rule("an integer", lambda value: isinstance(value, Integral))],
    "random_state": [
        NONE,
        number(0, 2**32, kind=Integral),
        instance_of(np.random.Generator, np.random.RandomState),
    ],
    "verbose": [number(0, kind=Integral), FLAG],
}


#: For each list of rules, the last plain value that met it. Small fits repeat their settings.
_approved: dict[int, Any] = {}


def check_settings(owner: Any) -> None:
    """Each setting must meet one of its rules in `owner._rules`."""
    for name, rules in owner._rules.items():
        value = getattr(owner, name)
        if _approved.get(id(rules), rules) is value:
            continue
        for rule in rules:
            if rule.holds(value):
                if type(value) in (str, int, float, bool, type(None)):
                    _approved[id(rules)] = value
                break
        else:
            raise ValueError(
                f"The {name!r} parameter of {type(owner).__name__} must be "
                f"{' or '.join(rule.words for rule in rules)}. Got {value!r} instead."
            )
