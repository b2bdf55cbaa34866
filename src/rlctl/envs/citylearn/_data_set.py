"""CityLearn as a family of environments: all that the rest of rlctl asks of one data set."""

import dataclasses
import hashlib
import importlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from rlctl._errors import InputError, import_optional
from rlctl._nested import leaves
from rlctl._writing import drafts_for
from rlctl.envs._global_random import GlobalRandomKept, seed_global_random
from rlctl.envs.citylearn._baselines import NO_CONTROL, RULES, Outcome, play_baselines, surplus
from rlctl.envs.citylearn._district import District, open_district
from rlctl.envs.citylearn._load_plot import Draw, load_plot
from rlctl.envs.citylearn._schema import read_schema, schema_code

FORMAT = 2


@dataclasses.dataclass(frozen=True)
class DataSet:
    """A district's folder, with the arguments that choose its span and its buildings."""

    path: Path
    args: Mapping[str, Any]

    def code(self) -> list[str]:
        return schema_code(self.path)

    def build(self, render_mode: str | None, evaluation: bool) -> District:
        if render_mode:
            raise InputError("CityLearn draws no pictures, so it has no video and no window.")
        return open_district(self.path, self.args, evaluation)

    def plot(self, file: Path, week: int | None) -> AbstractContextManager[Draw]:
        return load_plot(file, self.path, self.args, week)

    @property
    def rules(self) -> dict[str, Callable[[Any], Any] | None]:
        """Its baselines by name. Those with no function of an observation have an `outcome`."""
        return dict.fromkeys((NO_CONTROL, *RULES)) | {"surplus": surplus}

    def usual(self, tell: Callable[[str], None], with_surplus: bool) -> dict[str, Any]:
        """No control, CityLearn's cheapest rule, and with only batteries, the surplus rule."""
        names = [outcome.name for outcome in self.baselines(tell)]
        actions = read_schema(self.path)["actions"]
        active = [name for name, action in actions.items() if action["active"]]
        names += ["surplus"] * (with_surplus and active == ["electrical_storage"])
        return {name: self.rules[name] for name in names}

    def outcome(self, name: str, tell: Callable[[str], None]) -> Outcome:
        for outcomes in (lambda: self.baselines(tell), lambda: self.play_baselines([name])):
            if found := [outcome for outcome in outcomes() if outcome.name == name]:
                return found[0]
        raise InputError(f"{name} has no schedule for one of this district's actions.")

    def play_baselines(self, rules: Sequence[str] = RULES) -> list[Outcome]:
        with GlobalRandomKept():
            seed_global_random(0)  # Whatever the data set draws, its baselines are always the same.
            return play_baselines(self.path, self.args, rules)

    def baselines(self, tell: Callable[[str], None]) -> list[Outcome]:
        """They are kept in the user's cache folder, because each plays a whole episode."""
        folders = import_optional("platformdirs", "CityLearn", '"rlctl[citylearn]"')
        file = folders.user_cache_path("rlctl") / "baselines" / f"{self._key()}.json"
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(file.read_bytes())
            if stored["format"] == FORMAT and stored["outcomes"]:
                return [_outcome(**fields) for fields in stored["outcomes"]]
        tell("Playing no control and CityLearn's rules, once for this data")
        outcomes = self.play_baselines()
        content = {"format": FORMAT, "outcomes": [dataclasses.asdict(each) for each in outcomes]}
        # With no cache they are only played again.
        with suppress(OSError, InputError), drafts_for([file]) as (draft,):
            draft.write_text(json.dumps(content))
        return outcomes

    def _key(self) -> str:
        """It follows the content of the schema and of each file that it names."""
        schema = read_schema(self.path)
        root = Path(schema.pop("root_directory"))
        version = importlib.import_module("citylearn").__version__
        facts = [FORMAT, version, RULES, sorted(self.args.items()), schema]
        digest = hashlib.sha256(json.dumps(facts, default=str).encode())
        for name in sorted(set(leaves(schema, str))):
            if os.path.isfile(root / name):
                with (root / name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]


def _outcome(name: str, kpis: dict[str, float], load: Any, total: float, repeats: bool) -> Outcome:
    figures = {key: float(x) for key, x in kpis.items()}
    return Outcome(name, figures, [*map(float, load)], float(total), bool(repeats))
