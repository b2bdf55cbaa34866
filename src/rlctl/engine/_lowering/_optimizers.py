"""torch's fused Adam, which both `rlctl.engine.Adam` and `torch.optim.Adam(fused=True)` call."""

from collections.abc import Sequence

from rlctl.engine._lowering._driver import lowers
from rlctl.engine._program import Operand, Value, require


@lowers("_fused_adam")
def adam(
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
    require(not (weight_decay or amsgrad or maximize))
    program = parameters[0].program
    scalars = [program.value(lr), program.value(grad_scale or 1.0)]
    for *tensors, step in zip(parameters, gradients, means, squares, steps, strict=True):
        flat = [tensor.permute(tensors[0].memory_order) for tensor in tensors]
        require(all(tensor.is_contiguous for tensor in flat))
        program.emit("adam", [*flat, step, *scalars], beta1, beta2, eps, writes=(0, 1, 2, 3))
