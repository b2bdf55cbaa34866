"""A checkpoint: a folder of data files, and a manifest whose replacement commits them all."""

import errno
import hashlib
import itertools
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch

from rlctl._errors import InputError
from rlctl._writing import write_atomically, writing
from rlctl.runs._encoding import Decoder, Encoder

FORMAT = 3
MANIFEST = "checkpoint.json"
_DATA_FILE = re.compile(r"\d+\.safetensors|\d+-\d+\.buffer")
_MALFORMED = (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError)


def has_checkpoint(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def write_checkpoint(folder: Path, state: Mapping[str, Any], same_buffers: bool = False) -> None:
    """Saves a `state` that nests JSON values, tensors, arrays and buffers.

    The earlier checkpoint stays whole until the new one is, whatever stops this. With
    `same_buffers`, they have not changed since that one, and its files serve again.
    """
    with writing(folder):
        folder.mkdir(exist_ok=True)
        kept = _remove_strays(folder)
        generation = 1 + max((int(re.split(r"\D", name)[0]) for name in kept), default=0)
        try:
            _write_generation(folder, generation, state, kept[1:] if same_buffers else [])
        finally:
            _remove_strays(folder)


def _write_generation(
    folder: Path, generation: int, state: Mapping[str, Any], written: list[str]
) -> None:
    new_names = (f"{generation}-{index}.buffer" for index in itertools.count())
    encoder = Encoder(itertools.chain(written, new_names))
    tree = encoder.encode(state)
    for name, buffer in encoder.buffers.items():
        if name not in written:
            buffer.save(folder / name)
    tensors = safetensors.torch.save(encoder.tensors())
    name = f"{generation}.safetensors"
    write_atomically(folder / name, tensors)
    body = {"state": tree, "tensors": name, "tensors_sha256": _digest(tensors)}
    body["files"] = [name, *encoder.buffers]
    manifest = {"format": FORMAT, "sha256": _digest(json.dumps(body).encode()), "body": body}
    _sync_folder(folder)
    write_atomically(folder / MANIFEST, json.dumps(manifest).encode())
    _sync_folder(folder)


def read_checkpoint(folder: Path, buffers: bool = True) -> dict[str, Any]:
    """The state, and the "format" that it was written in.

    Without `buffers`, each is None and its file is not read.
    """
    find_buffer = (lambda name: _data_file(folder, name)) if buffers else None
    while True:
        body = _read_manifest(folder)
        try:
            content = _data_file(folder, body["tensors"]).read_bytes()
            if _digest(content) != body["tensors_sha256"]:
                raise ValueError(f"{body['tensors']} does not match its checksum")
            decoder = Decoder(safetensors.torch.load(content), find_buffer)
            return decoder.decode(body["state"]) | {"format": body["format"]}
        except (*_MALFORMED, safetensors.SafetensorError) as error:
            if _read_manifest(folder) == body:  # if not, a running job has just replaced it
                raise _damaged(folder, error) from None


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] <= FORMAT:
            if _digest(json.dumps(manifest["body"]).encode()) != manifest["sha256"]:
                raise ValueError(f"{MANIFEST} does not match its checksum")
            return manifest["body"] | {"format": manifest["format"]}
    except _MALFORMED as error:
        raise _damaged(folder, error) from None
    raise InputError(f"The checkpoint {folder} was written by a newer rlctl. Upgrade.")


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
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot do this
            raise
    finally:
        os.close(descriptor)
