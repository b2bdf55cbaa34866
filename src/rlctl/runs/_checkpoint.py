"""A checkpoint: a folder of data files, and a manifest whose replacement commits them all."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from rlctl._errors import InputError
from rlctl.agents._state import BUFFERS
from rlctl.runs._writing import write_atomically, writing

FORMAT = 1
MANIFEST = "checkpoint.json"
_DATA_FILE = re.compile(r"\d+\.safetensors|\d+-\d+\.buffer")
_BUFFER_KINDS = {kind.__name__: kind for kind in BUFFERS}


def has_checkpoint(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def write_checkpoint(folder: Path, state: Mapping[str, Any]) -> None:
    """`state` nests JSON values, tensors, arrays and buffers. The earlier checkpoint stays whole
    until the new one is, whatever stops this."""
    with writing(folder):
        folder.mkdir(exist_ok=True)
        kept = _remove_strays(folder)
        generation = 1 + max((int(re.split(r"\D", name)[0]) for name in kept), default=0)
        try:
            _write_generation(folder, generation, state)
        finally:
            _remove_strays(folder)


def _write_generation(folder: Path, generation: int, state: Mapping[str, Any]) -> None:
    writer = _Writer(folder, generation)
    tree = writer.encode(state)
    tensors = safetensors.torch.save(writer.tensors)
    name = f"{generation}.safetensors"
    write_atomically(folder / name, tensors)
    body = {"state": tree, "tensors": name, "tensors_sha256": _digest(tensors)}
    body["files"] = [name, *writer.buffer_files]
    manifest = {"format": FORMAT, "sha256": _digest(json.dumps(body).encode()), "body": body}
    _sync_folder(folder)
    write_atomically(folder / MANIFEST, json.dumps(manifest).encode())
    _sync_folder(folder)


def read_checkpoint(folder: Path, buffers: bool = True) -> dict[str, Any]:
    """Without `buffers`, each is None and its file is not read."""
    while True:
        body = _read_manifest(folder)
        try:
            content = _data_file(folder, body["tensors"]).read_bytes()
            if _digest(content) != body["tensors_sha256"]:
                raise ValueError(f"{body['tensors']} does not match its checksum")
            return _decode(body["state"], safetensors.torch.load(content), folder, buffers)
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            if _read_manifest(folder) == body:  # if not, a running job has just replaced it
                raise _damaged(folder, error) from None


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise InputError(f"The checkpoint {folder} was written by a newer rlctl. Upgrade.")
        if _digest(json.dumps(manifest["body"]).encode()) != manifest["sha256"]:
            raise ValueError(f"{MANIFEST} does not match its checksum")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(folder, error) from None
    return manifest["body"]


def _damaged(folder: Path, error: Exception) -> InputError:
    return InputError(f"The checkpoint {folder} is damaged, or is not one: {error}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _data_file(folder: Path, name: str) -> Path:
    if not _DATA_FILE.fullmatch(name):
        raise ValueError(f"it names the file {name!r}")
    return folder / name


def _remove_strays(folder: Path) -> list[str]:
    """The files of an earlier generation, and of a save that was cut short. Returns the rest."""
    kept = _read_manifest(folder)["files"] if has_checkpoint(folder) else []
    for path in folder.iterdir():
        if path.suffix == ".partial" or (_DATA_FILE.fullmatch(path.name) and path.name not in kept):
            path.unlink()
    return kept


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Writer:
    """Replaces all that JSON cannot hold by a table whose key starts with `$`."""

    def __init__(self, folder: Path, generation: int) -> None:
        self._folder, self._generation = folder, generation
        self.tensors: dict[str, torch.Tensor] = {}
        self.buffer_files: list[str] = []

    def encode(self, value: Any, path: str = "") -> Any:
        if isinstance(value, Mapping):
            pairs = [[key, self.encode(item, f"{path}/{key}")] for key, item in value.items()]
            plain = all(isinstance(key, str) and not key.startswith("$") for key in value)
            return dict(pairs) if plain else {"$pairs": pairs}
        if isinstance(value, list | tuple):
            items = [self.encode(item, f"{path}/{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"$tuple": items}
        if isinstance(value, torch.Tensor):
            return {"$tensor": self._keep(value.detach().cpu(), path)}
        if isinstance(value, np.ndarray):
            return {"$array": self._keep(torch.from_numpy(value.copy()), path)}
        if isinstance(value, BUFFERS):
            self.buffer_files.append(f"{self._generation}-{len(self.buffer_files)}.buffer")
            value.save(self._folder / self.buffer_files[-1])
            kind = next(name for name, kind in _BUFFER_KINDS.items() if isinstance(value, kind))
            return {"$buffer": self.buffer_files[-1], "kind": kind}
        return value.item() if isinstance(value, np.generic) else value

    def _keep(self, tensor: torch.Tensor, path: str) -> str:
        key = path if path not in self.tensors else f"{path}#{len(self.tensors)}"
        self.tensors[key] = tensor.clone(memory_format=torch.contiguous_format)
        return key


def _decode(node: Any, tensors: dict[str, torch.Tensor], folder: Path, buffers: bool) -> Any:
    def inner(item: Any) -> Any:
        return _decode(item, tensors, folder, buffers)

    match node:
        case list():
            return [inner(item) for item in node]
        case {"$tensor": key}:
            return tensors[key]
        case {"$array": key}:
            return tensors[key].numpy().copy()
        case {"$tuple": items}:
            return tuple(inner(items))
        case {"$pairs": pairs}:
            return {key: inner(item) for key, item in pairs}
        case {"$buffer": name, "kind": kind}:
            return _BUFFER_KINDS[kind].load(_data_file(folder, name)) if buffers else None
        case dict():
            return {key: inner(item) for key, item in node.items()}
    return node
