"""Arithmetic on numbers that were there before the call, kept as formulas that can be checked."""

import operator
from collections.abc import Callable
from typing import Any

from rlctl.engine._guards._checks import Check, Kind, formula
from rlctl.engine._guards._watch import Seen, Watch

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_DEEPEST_FORMULA = 6


def combined(watch: Watch, function: Callable[[Any, Any], Any], left: Seen, right: Seen) -> Seen:
    value = function(left.value, right.value)
    if left.formula is None and right.formula is None:
        return Seen(value)
    if function in _DIVISIONS:
        watch.settle(combined(watch, operator.ne, right, Seen(0)))
    operands = [x.value if x.formula is None else x.formula for x in (left, right)]
    seen = Seen(value, left.name, formula(function, *operands))
    if _depth(seen.formula) <= _DEEPEST_FORMULA:
        return seen
    watch.settle(seen)
    return Seen(value)


def _depth(number: Any) -> int:
    if isinstance(number, Check) and number.kind is Kind.FORMULA:
        return 1 + max(map(_depth, number.key))
    return 0
