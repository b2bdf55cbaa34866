"""Where a run's policy files are, and players that act through them."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from rlctl._errors import InputError
from rlctl.acting._policy import COMMAND
from rlctl.deploy._formats import FORMATS, read_policy
from rlctl.deploy._player import Player
from rlctl.deploy._signature import Signature
from rlctl.engine._engine import Engine
from rlctl.envs import Seat
from rlctl.learning._roster import Roster

STEM = "policy"


def file_for_each(path: Path, names: Iterable[str]) -> dict[str, Path]:
    """`policy.pt` for a lone agent, and `policy-NAME.pt` for each of a team."""
    files: dict[str, Path] = {}
    taken: set[str] = set()
    for name in names:
        word = re.sub(r"[^\w.-]", "_", name)[:48]
        while word.casefold() in taken:  # some file systems ignore case
            word += "_"
        taken.add(word.casefold())
        files[name] = path.with_name(f"{path.stem}-{word}{path.suffix}") if name else path
    return files


def file_players(
    given: str | os.PathLike[str], roster: Roster, seats: Mapping[str, Seat]
) -> tuple[dict[str, Player], int]:
    """The players, and the step that the files were exported at. The team's weights go unused."""
    players, step = {}, 0
    for name, path in _find(Path(given).expanduser(), list(seats)).items():
        signature = Signature(roster.policy(name), seats[name].action_space)
        function, found = read_policy(path, signature)
        wanted = signature.describe()
        for key in ("inputs", "action_space", "masked_actions", "masked_choices"):
            if found.get(key) != wanted.get(key):
                raise InputError(
                    f"{path} does not fit this run. It has the {key} {found.get(key)}, and the "
                    f"run has {wanted.get(key)}."
                )
        if "command" in found:
            signature.policy.command = torch.tensor([found["command"][key] for key in COMMAND])
        players[name], step = Player(signature.policy, Engine("eager"), function), found["step"]
    return players, step


def _find(path: Path, names: list[str]) -> dict[str, Path]:
    if not path.is_dir():
        files = file_for_each(path, names)
        if path.is_file() and "" not in files and not any(map(os.path.exists, files.values())):
            raise InputError(
                f"This run has {len(names)} agents, and {path} can be only one's policy. Give "
                f"the files' folder, or their name without the agent's, as in {STEM}{path.suffix}."
            )
        return files
    choices = [file_for_each(path / (STEM + kind.SUFFIX), names) for kind in FORMATS.values()]
    for files in choices:
        if any(file.is_file() for file in files.values()):
            return files
    raise InputError(f"There is no {choices[0][names[0]].name} in {path}, in any format.")
