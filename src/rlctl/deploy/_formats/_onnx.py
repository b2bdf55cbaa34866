"""ONNX, in one file, with a named input for each tensor."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from gymnasium import Space
from torch import Tensor

from rlctl._errors import import_optional
from rlctl.deploy._formats._pt2 import exported_program
from rlctl.deploy._signature import DESCRIPTION, FlatPolicy, Signature

TITLE, SUFFIX = "ONNX", ".onnx"
OPSET = 20
_INSTALL = '"rlctl[onnx]"'


def takes_nesting(space: Space[Any]) -> bool:
    return False


def write(signature: Signature, example: Sequence[Tensor], description: str) -> bytes:
    _runtime()  # the check needs it, so fail before the slow part
    import_optional("onnxscript", "ONNX", _INSTALL)
    program = exported_program(FlatPolicy(signature).eval(), tuple(example), example)
    with _quiet_exporter():
        converted = torch.onnx.export(
            program,
            input_names=[port.name for port in signature.inputs],
            output_names=[port.name for port in signature.results],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert converted is not None
    model = converted.model_proto
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    del model.graph.value_info[:]  # they name the batch otherwise, and a runtime infers them
    for node in model.graph.node:
        del node.metadata_props[:]
    model.metadata_props.add(key=DESCRIPTION, value=description)
    return model.SerializeToString()


def read(path: Path, signature: Signature) -> tuple[Callable[..., Tensor], str]:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = runtime.InferenceSession(
        path.read_bytes(), options, providers=["CPUExecutionProvider"]
    )
    names = [port.name for port in signature.inputs]

    def policy(obs: Any, *extras: Tensor) -> Any:
        arrays = [tensor.numpy() for tensor in signature.flat(obs, *extras)]
        outputs = session.run(None, dict(zip(names, arrays, strict=True)))
        return signature.nested_result([*map(torch.from_numpy, outputs)])

    return policy, session.get_modelmeta().custom_metadata_map[DESCRIPTION]


def _runtime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_optional("onnxruntime", "ONNX", _INSTALL)


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It remarks on packages that it misses and on its own internals. The check judges the file."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
