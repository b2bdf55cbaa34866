"""torch's fused Adam and AdamW, which `rlctl.engine.Adam` and torch's own classes call."""

from collections.abc import Sequence
from functools import partial

from rlctl.engine._lowering._driver import lowers
from rlctl.engine._program import Operand, Value, apply, require


def adam(
    decoupled: bool,
    /,
    parameters: Sequence[Value],
    gradients: Sequence[Value],
    means: Sequence[Value],
    squares: Sequence[Value],
    largest_squares: Sequence[Value],
    steps: Sequence[Value],
    *,
    lr: Operand,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Value | None = None,
) -> None:
    require(not amsgrad and (grad_scale is None or not (weight_decay or maximize)))
    program = parameters[0].program
    scalars = [program.value(lr), program.value(grad_scale or 1.0)]
    for *tensors, step in zip(parameters, gradients, means, squares, steps, strict=True):
        flat = [tensor.permute(tensors[0].memory_order) for tensor in tensors]
        require(all(tensor.is_contiguous for tensor in flat))
        parameter, gradient, *moments = flat
        if maximize:
            gradient = -gradient
        if weight_decay and decoupled:
            parameter.assign(parameter * (1 - lr * weight_decay))
        elif weight_decay:
            gradient = apply("multiply_add", parameter, weight_decay, gradient)
        operands = [parameter, gradient, *moments, step, *scalars]
        program.emit("adam", operands, beta1, beta2, eps, writes=(0, 1, 2, 3))


lowers("_fused_adam")(partial(adam, False))
lowers("_fused_adamw")(partial(adam, True))
