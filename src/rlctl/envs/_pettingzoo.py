"""Ids in PettingZoo's registries, which are apart from Gymnasium's."""

import importlib
import importlib.util
import re
from dataclasses import dataclass
from typing import Any

from rlctl._errors import InputError, import_optional, pip_install

# The package that registers each namespace, and that holds its environments as modules too.
_PACKAGES = {"mpe": "mpe2"} | {
    name: f"pettingzoo.{name}" for name in ("atari", "butterfly", "classic", "sisl")
}


@dataclass(frozen=True)
class TeamSpec:
    """A registered PettingZoo environment. `kind` is its registry: "parallel" or "aec"."""

    id: str
    kind: str

    @property
    def family(self) -> str:
        """Its name as a module, so that both names find the same presets."""
        namespace, _, name = self.id.partition("/")
        if namespace not in _PACKAGES:
            return self.id
        return f"{_PACKAGES[namespace]}:{re.sub(r'-v(?=[0-9]+$)', '_v', name)}"

    def with_turns(self) -> "TeamSpec":
        """Its other form, where it has one."""
        has_turns = self.id in importlib.import_module("pettingzoo").aec_registry
        return TeamSpec(self.id, "aec") if has_turns else self

    def make(self, **args: Any) -> Any:
        pettingzoo = importlib.import_module("pettingzoo")
        try:
            return pettingzoo.make(self.kind, self.id, **args)
        except pettingzoo.env_registry.exceptions.FailedToImport as error:
            if not self.family.startswith("pettingzoo."):
                raise
            install = pip_install(f'"pettingzoo[{self.id.partition("/")[0]}]"')
            raise InputError(
                f"{self.id} cannot be built: {error.__cause__}. Install what it needs with:\n"
                f"  {install}"
            ) from error


def in_team_namespace(env_id: str) -> bool:
    namespace, slash, _ = env_id.partition("/")
    return bool(slash) and namespace in _PACKAGES


def register_team_namespace(env_id: str) -> None:
    package = _PACKAGES[env_id.partition("/")[0]].partition(".")[0]
    import_optional(package, env_id, '"rlctl[pettingzoo]"')
    if not team_specs():
        upgrade = pip_install("--upgrade pettingzoo")
        raise InputError(f"{env_id} needs a PettingZoo that has ids. Upgrade it with:\n  {upgrade}")


def team_specs() -> dict[str, TeamSpec]:
    """All that are registered so far, by id. The parallel form is taken where there is one."""
    if not importlib.util.find_spec("pettingzoo"):
        return {}
    pettingzoo = importlib.import_module("pettingzoo")
    return {
        env_id: TeamSpec(env_id, kind)
        for kind in ("aec", "parallel")
        for env_id in getattr(pettingzoo, f"{kind}_registry", ())
    }


def find_team_spec(env_id: str) -> TeamSpec | None:
    """By PettingZoo's own rules: `_v2` is `-v2`, and no version means the latest."""
    if not (specs := team_specs()):
        return None
    pettingzoo = importlib.import_module("pettingzoo")
    for kind in ("parallel", "aec"):
        try:
            return specs[pettingzoo.spec(kind, env_id).id]
        except pettingzoo.env_registry.exceptions.PettingZooRegistryError:
            continue
    return None
