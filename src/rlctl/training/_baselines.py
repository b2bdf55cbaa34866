"""A district's baselines, kept in the user's cache folder because each plays a whole episode."""

import dataclasses
import hashlib
import importlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rlctl._errors import InputError, import_optional
from rlctl._nested import leaves
from rlctl.envs import EnvRecipe, Outcome, district_baselines
from rlctl.envs.citylearn import RULES
from rlctl.envs.citylearn._schema import read_schema
from rlctl.runs._writing import staged

FORMAT = 1


def cached_baselines(recipe: EnvRecipe, tell: Callable[[str], None]) -> list[Outcome]:
    folders = import_optional("platformdirs", "CityLearn", '"rlctl[citylearn]"')
    file = folders.user_cache_path("rlctl") / "baselines" / f"{_key(recipe)}.json"
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        stored = json.loads(file.read_bytes())
        if stored["format"] == FORMAT and stored["outcomes"]:
            return [_outcome(**fields) for fields in stored["outcomes"]]
    tell("Playing no control and CityLearn's rules, once for this data")
    outcomes = district_baselines(recipe)
    content = {"format": FORMAT, "outcomes": [dataclasses.asdict(each) for each in outcomes]}
    # With no cache they are only played again.
    with suppress(OSError, InputError), staged([file]) as (draft,):
        draft.write_text(json.dumps(content))
    return outcomes


def _outcome(name: str, kpis: dict[str, float], load: list[float]) -> Outcome:
    return Outcome(name, {key: float(x) for key, x in kpis.items()}, [float(x) for x in load])


def _key(recipe: EnvRecipe) -> str:
    """It follows the content of the schema and of each file that it names, wherever they are."""
    assert recipe.citylearn_path is not None
    schema = read_schema(recipe.citylearn_path)
    root = Path(schema.pop("root_directory"))
    version = importlib.import_module("citylearn").__version__
    facts = [FORMAT, version, RULES, sorted(recipe.args.items()), schema]
    digest = hashlib.sha256(json.dumps(facts, default=str).encode())
    for name in sorted(set(leaves(schema, str))):
        if os.path.isfile(root / name):
            with (root / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]
