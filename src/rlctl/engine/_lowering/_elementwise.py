"""Arithmetic, comparisons, activations and their gradients."""

import math
from functools import partial

import torch

from rlctl.engine._lowering._driver import NUMBERS, lowers
from rlctl.engine._program import Operand, Value, apply, require

for _name in ("mul", "neg", "maximum", "minimum", "where", "eq", "ne", "lt", "le", "gt", "ge"):
    lowers(_name, dtypes=NUMBERS)(partial(apply, _name))
for _name in ("abs", "sign", "sqrt", "exp", "expm1", "log", "log1p", "erf", "tanh", "sigmoid"):
    lowers(_name)(partial(apply, _name))
for _name in ("relu", "lerp", "tanh_backward"):
    lowers(_name)(partial(apply, _name))
for _name, _kernel in {"clamp_min": "maximum", "clamp_max": "minimum"}.items():
    lowers(_name, dtypes=NUMBERS)(partial(apply, _kernel))
for _name in ("and", "or"):
    lowers(f"logical_{_name}", dtypes=NUMBERS)(partial(apply, _name))
    lowers(f"bitwise_{_name}", dtypes=frozenset({torch.bool}))(partial(apply, _name))
lowers("sgn")(partial(apply, "sign"))


def _if_positive(x: Value, then: Operand, otherwise: Operand) -> Value:
    return apply("where", apply("gt", x, 0), then, otherwise)


@lowers("add", dtypes=NUMBERS)
def add(a: Value, b: Operand, alpha: float = 1) -> Value:
    return a + (b if alpha == 1 else b * alpha)


@lowers("sub", dtypes=NUMBERS)
def sub(a: Value, b: Operand, alpha: float = 1) -> Value:
    return a - (b if alpha == 1 else b * alpha)


@lowers("rsub", dtypes=NUMBERS)
def rsub(a: Value, b: Operand, alpha: float = 1) -> Value:
    return apply("multiply_add", a, -alpha, b)


@lowers("div", dtypes=NUMBERS)
def div(a: Value, b: Operand) -> Value:
    return apply("div", a, b)


@lowers("addcmul")
def addcmul(x: Value, a: Value, b: Value, value: float = 1) -> Value:
    return apply("multiply_add", a if value == 1 else a * value, b, x)


@lowers("addcdiv")
def addcdiv(x: Value, a: Value, b: Value, value: float = 1) -> Value:
    return x + a * value / b


@lowers("reciprocal")
def reciprocal(x: Value) -> Value:
    return 1 / x


@lowers("rsqrt")
def rsqrt(x: Value) -> Value:
    return 1 / apply("sqrt", x)


@lowers("pow")
def power(x: Operand, exponent: Operand) -> Value:
    require(exponent in (1, 2, 3, -1, -2, 0.5, -0.5))
    assert isinstance(x, Value) and not isinstance(exponent, Value)
    result = apply("sqrt", x) if abs(exponent) == 0.5 else x
    for _ in range(int(abs(exponent)) - 1):
        result = result * x
    return result if exponent > 0 else 1 / result


@lowers("clamp")
def clamp(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    return apply("clamp", x, -math.inf if low is None else low, math.inf if high is None else high)


@lowers("logical_not", dtypes=NUMBERS)
def logical_not(x: Value) -> Value:
    return apply("eq", x, 0)


lowers("bitwise_not", dtypes=frozenset({torch.bool}))(logical_not)


@lowers("isnan")
def isnan(x: Value) -> Value:
    return apply("ne", x, x)


@lowers("masked_fill", dtypes=NUMBERS)
def masked_fill(x: Value, mask: Value, fill: Operand) -> Value:
    return apply("where", mask, fill, x)


@lowers("threshold_backward")
def threshold_backward(gradient: Value, x: Value, threshold: float) -> Value:
    require(threshold == 0)
    return apply("gate", gradient, x)


@lowers("sigmoid_backward")
def sigmoid_backward(gradient: Value, y: Value) -> Value:
    return gradient * (1 - y) * y


@lowers("leaky_relu")
def leaky_relu(x: Value, slope: float = 0.01) -> Value:
    return _if_positive(x, x, x * slope)


@lowers("leaky_relu_backward")
def leaky_relu_backward(gradient: Value, x: Value, slope: float, is_result: bool) -> Value:
    return _if_positive(x, gradient, gradient * slope)


@lowers("elu")
def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return _if_positive(x, x * scale, apply("expm1", x * input_scale) * (alpha * scale))


@lowers("elu_backward")
def elu_backward(
    gradient: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    curve = x + alpha * scale if is_result else apply("exp", x * input_scale) * (alpha * scale)
    return gradient * apply("where", apply("le", x, 0), curve * input_scale, scale)


@lowers("silu")
def silu(x: Value) -> Value:
    return x * apply("sigmoid", x)


@lowers("silu_backward")
def silu_backward(gradient: Value, x: Value) -> Value:
    gate = apply("sigmoid", x)
    return gradient * gate * apply("multiply_add", x, 1 - gate, 1)


def _normal_cdf(x: Value) -> Value:
    return apply("multiply_add", apply("erf", x * math.sqrt(0.5)), 0.5, 0.5)


@lowers("gelu")
def gelu(x: Value) -> Value:
    return x * _normal_cdf(x)


@lowers("gelu_backward")
def gelu_backward(gradient: Value, x: Value) -> Value:
    density = apply("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return gradient * apply("multiply_add", x, density, _normal_cdf(x))


@lowers("softplus")
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    require(threshold >= 20)  # from there on, the curve is the line
    if beta == 1:
        return apply("softplus", x)
    scaled = x * beta
    return apply("where", apply("gt", scaled, threshold), x, apply("softplus", scaled) / beta)


@lowers("softplus_backward")
def softplus_backward(gradient: Value, x: Value, beta: float, threshold: float) -> Value:
    require(threshold >= 20)
    return gradient * apply("sigmoid", x if beta == 1 else x * beta)
