"""Finding and reading a CityLearn schema, without importing CityLearn."""

import json
import os
import re
from pathlib import Path
from typing import Any

from rlctl._errors import InputError

# CityLearn imports whatever a "type" names. These modules hold its own models.
_OWN_TYPE = re.compile(
    r"citylearn\.(building|citylearn|dynamics|electric_vehicle|electric_vehicle_charger"
    r"|energy_model|power_outage|reward_function)\.\w*"
    r"(Building|Dynamics|Vehicle|Charger|Battery|PV|Pump|Heater|Tank|Device|Appliance|Machine"
    r"|Escalator|Outage|Reward|RewardFunction|MARL)"
)


def read_schema(path: Path) -> dict[str, Any]:
    """The schema at `path` or in that folder, with the folder of its data made absolute."""
    file = path / "schema.json" if os.path.isdir(path) else path
    if not os.path.isfile(file):
        raise InputError(
            f"There is no CityLearn schema at {file}. Give citylearn:PATH, where PATH is a data "
            "set's folder or its schema.json."
        )
    try:
        schema = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is not a CityLearn schema in JSON: {error}") from None
    if not isinstance(schema, dict) or not isinstance(schema.get("buildings"), dict):
        raise InputError(f"{file} is not a CityLearn schema: it lists no buildings.")
    root = Path(str(schema.get("root_directory") or ".")).expanduser()
    return schema | {"root_directory": str(file.parent / root)}


def schema_code(path: Path) -> list[str]:
    """The classes that the schema would import from elsewhere, and the models it would unpickle."""
    try:
        schema = read_schema(path)
    except InputError:
        return []  # Building it fails in the same way, before anything runs.
    schema.pop("agent", None)
    found = []
    pending: list[tuple[str, Any]] = [("", schema)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            # A reward's type may be a table with one class for each building.
            pending += [(key if key == "type" else name, part) for name, part in value.items()]
        elif isinstance(value, list):
            pending += [(key, part) for part in value]
        elif key == "type" and isinstance(value, str) and not _OWN_TYPE.fullmatch(value):
            found.append(value)
    return sorted({name for name in found if "." in name})
