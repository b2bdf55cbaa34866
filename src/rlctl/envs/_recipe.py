"""A description of an environment, from which any process can build it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlctl._errors import InputError
from rlctl._nested import leaves
from rlctl._trust import Untrusted
from rlctl._user_code import UNNAMED, absolute, looks_loadable, name_of, names_code
from rlctl.envs._registry import family_of, find_spec
from rlctl.envs._wrappers import split_wrapper
from rlctl.envs.citylearn import DataSet

# Families whose environment is built from a folder, and named as FAMILY:PATH. Each may have
# baselines and a plot, and its environment figures of its own.
DATA_SETS = {"citylearn": DataSet}


@dataclass(frozen=True)
class EnvRecipe:
    """How to build an environment: from an id, `file.py:Name`, `FAMILY:PATH` or a function."""

    env: str | Callable[..., Any]
    args: Mapping[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Any] = ()
    delay_reward: bool = False
    untrusted: Untrusted = field(default=Untrusted(), repr=False, compare=False)
    figures: Mapping[str, Any] = field(default_factory=dict)  # the setting `info`
    mask_in_obs: bool = True
    masks_by_choice: bool | None = None  # as MaskReader takes it
    keeps_turns: bool = False  # even where PettingZoo could have all agents act at once

    def __post_init__(self) -> None:
        if hasattr(self.env, "step") and not isinstance(self.env, type):
            raise InputError(
                "env is an environment that is already built, and rlctl needs a second one to "
                "evaluate in. Pass its id, its class, or a function that builds it."
            )
        if not (callable(self.env) or (isinstance(self.env, str) and self.env.strip())):
            raise InputError(f"env must name an environment or build one, not be {self.env!r}.")
        alone = isinstance(self.wrappers, str | Mapping)
        object.__setattr__(self, "wrappers", (self.wrappers,) if alone else tuple(self.wrappers))
        object.__setattr__(self, "args", dict(self.args))

    @property
    def name(self) -> str:
        """What a run folder records. It is valid from any working directory."""
        if not isinstance(self.env, str):
            return name_of(self.env)
        if self.data_set:
            return f"{self.family}:{self.data_set.path}"
        if self._is_id and not re.search(r"-v\d+$", self.env):
            return find_spec(self.env).id
        return absolute(self.env)

    @property
    def family(self) -> str:
        """The key of this environment's presets. No code of the user's is imported for it."""
        if self.data_set:
            return str(self.env).partition(":")[0]
        return family_of(find_spec(str(self.env))) if self._is_id else self.name

    @property
    def code(self) -> list[str]:
        """All that building this would run, beyond rlctl and a registered environment."""
        found = self.data_set.code() if self.data_set else []
        if not (self.data_set or self._is_id or self.name.startswith(UNNAMED)):
            found.append(self.name)
        found += _loadable(self.args)
        for entry in self.wrappers:
            wrapper, arguments = split_wrapper(entry)
            if isinstance(wrapper, str) and names_code(wrapper):
                found.append(absolute(wrapper))
            found += _loadable(arguments)
        return list(dict.fromkeys(found))

    @property
    def data_set(self) -> DataSet | None:
        family, colon, path = self.env.partition(":") if isinstance(self.env, str) else ("", "", "")
        kind = DATA_SETS.get(family) if colon else None
        return kind(Path(path).expanduser().resolve(), self.args) if kind else None

    @property
    def _is_id(self) -> bool:
        env = self.env
        return isinstance(env, str) and not names_code(env) and not env.startswith(UNNAMED)


def _loadable(arguments: Mapping[str, Any]) -> list[str]:
    return list(filter(looks_loadable, leaves(arguments, str)))
