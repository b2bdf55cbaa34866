"""A state as JSON and tensors. All that JSON cannot hold is a table whose key starts with `$`."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlctl.learning._state import BUFFERS

_BUFFER_KINDS = {kind.__name__: kind for kind in BUFFERS}
# safetensors limits the size of its list of names, which a replay of small arrays would exceed.
_MOST_NAMES = 5000


class Encoder:
    """Turns a state into JSON, and collects the tensors and buffers that the JSON names."""

    def __init__(self, buffer_names: Iterator[str]) -> None:
        self.buffers: dict[str, Any] = {}  # by the name of each one's file
        self._buffer_names = buffer_names
        self._named: dict[str, Tensor] = {}
        self._pools: dict[str, list[Tensor]] = defaultdict(list)
        self._pool_sizes: dict[str, int] = defaultdict(int)

    def encode(self, value: Any, path: str = "") -> Any:
        if isinstance(value, Mapping):
            pairs = [[key, self.encode(item, f"{path}/{key}")] for key, item in value.items()]
            plain = all(isinstance(key, str) and not key.startswith("$") for key in value)
            return dict(pairs) if plain else {"$pairs": pairs}
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{path}/{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"$tuple": items}
        if isinstance(value, Tensor):
            return self._keep("$tensor", value.detach().cpu(), path)
        if isinstance(value, np.ndarray):
            return self._array(value, path)
        if isinstance(value, BUFFERS):
            name = next(self._buffer_names)
            self.buffers[name] = value
            kind = next(name for name, kind in _BUFFER_KINDS.items() if isinstance(value, kind))
            return {"$buffer": name, "kind": kind}
        if isinstance(value, np.generic):
            if _is_ordinary(value.dtype):
                return {"$scalar": value.item(), "dtype": value.dtype.name}
            return {"$item": self._array(np.asarray(value), path)}
        if isinstance(value, bytes):
            return {"$bytes": value.hex()}
        return {"$complex": [value.real, value.imag]} if isinstance(value, complex) else value

    def tensors(self) -> dict[str, Tensor]:
        return self._named | {name: torch.cat(pool) for name, pool in self._pools.items()}

    def _array(self, array: np.ndarray, path: str) -> dict[str, Any]:
        if _is_ordinary(array.dtype):
            return self._keep("$array", torch.from_numpy(array.copy()), path)
        file = io.BytesIO()
        np.save(file, array, allow_pickle=False)
        return {"$npy": self._array(np.frombuffer(file.getvalue(), np.uint8), path)}

    def _keep(self, tag: str, tensor: Tensor, path: str) -> dict[str, Any]:
        if len(self._named) < _MOST_NAMES:
            key = path if path not in self._named else f"{path}#{len(self._named)}"
            self._named[key] = tensor.clone(memory_format=torch.contiguous_format)
            return {tag: key}
        key = str(tensor.dtype)
        start = self._pool_sizes[key]
        self._pools[key].append(tensor.reshape(-1))
        self._pool_sizes[key] += tensor.numel()
        return {tag: key, "start": start, "shape": list(tensor.shape)}


def _is_ordinary(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


class Decoder:
    """Turns JSON back into a state. Without `find_buffer` to give its file, a buffer is None."""

    def __init__(
        self, tensors: dict[str, Tensor], find_buffer: Callable[[str], Path] | None
    ) -> None:
        self._tensors, self._find_buffer = tensors, find_buffer

    def decode(self, node: Any) -> Any:
        match node:
            case None | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"$tensor": key}:
                return self._tensor(key, node)
            case {"$array": key}:
                return self._tensor(key, node).numpy().copy()
            case {"$tuple": items}:
                return tuple(self.decode(items))
            case {"$pairs": pairs}:
                return {key: self.decode(item) for key, item in pairs}
            case {"$scalar": number, "dtype": dtype}:
                return np.dtype(dtype).type(number)
            case {"$item": array}:
                return self.decode(array)[()]
            case {"$npy": content}:
                return np.load(io.BytesIO(self.decode(content)), allow_pickle=False)
            case {"$bytes": digits}:
                return bytes.fromhex(digits)
            case {"$complex": parts}:
                return complex(*parts)
            case {"$buffer": name, "kind": kind}:
                return self._find_buffer and _BUFFER_KINDS[kind].load(self._find_buffer(name))
        return {key: self.decode(item) for key, item in node.items()}

    def _tensor(self, key: str, node: dict[str, Any]) -> Tensor:
        if "start" not in node:
            return self._tensors[key]
        piece = self._tensors[key].narrow(0, node["start"], math.prod(node["shape"]))
        return piece.reshape(node["shape"])
