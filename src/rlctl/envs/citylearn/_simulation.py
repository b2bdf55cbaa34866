"""CityLearn's own simulation, over a chosen span of its data, with its quirks contained."""

import contextlib
import functools
import importlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rlctl._errors import InputError, pip_install, suggest
from rlctl.envs.citylearn._schema import read_schema
from rlctl.envs.citylearn._sizing import sizing_advice, sizing_tables_found

# The shortcuts reach into CityLearn, and are tested to change no result in this version alone.
TESTED_VERSION = "3.0.2"
_NO_FILES = {"render": False, "render_mode": "none", "export_kpis_on_episode_end": False}


@contextlib.contextmanager
def logging_untouched() -> Iterator[None]:
    """CityLearn configures the root logger when it is imported, and again in its constructors."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    try:
        yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers


def import_citylearn(module: str) -> ModuleType:
    try:
        with logging_untouched():
            return importlib.import_module(f"citylearn.{module}")
    except ImportError as error:
        steps = '"rlctl[citylearn]"', f"--no-deps citylearn=={TESTED_VERSION}"
        raise InputError(
            f"CityLearn environments need {error.name or 'citylearn'}. Install it with:\n"
            f"  {' && '.join(map(pip_install, steps))}"
        ) from error


class Simulation:
    """Every episode covers the same span. `env` is the CityLearnEnv.

    `is_random` says that the data set leaves something to chance, such as noise or outages.
    """

    def __init__(
        self,
        path: Path,
        months: int | Sequence[int] | None,
        span: Sequence[int] | None,
        buildings: str | Sequence[str] | None,
    ) -> None:
        schema = read_schema(path)
        if schema.get("topology_mode") == "dynamic":
            raise InputError("CityLearn schemas with a dynamic topology are not supported.")
        if buildings is not None:
            schema["buildings"] = _chosen(schema["buildings"], buildings)
        constructor = import_citylearn("citylearn").CityLearnEnv
        before = np.random.get_state(legacy=False)
        try:
            with logging_untouched(), sizing_tables_found(Path(schema["root_directory"])):
                self.env = env = constructor(
                    schema | _NO_FILES | {"episode_time_steps": None},
                    offline=True,
                    central_agent=False,
                    interface="flat",
                )
        except Exception as error:
            raise InputError(
                f"CityLearn cannot load {path}: {type(error).__name__}: {error}"
                f"{sizing_advice(error)}"
            ) from error
        # Loading includes a reset. With no seed in the schema, the equipment is drawn as well.
        self.is_random = schema.get("random_seed") is None or _has_drawn_since(before)

        # Until an episode is chosen, each building's series cover all of the data.
        self.tariffs = [np.array(b.pricing.electricity_pricing, float) for b in env.buildings]
        calendar = np.array(env.buildings[0].energy_simulation.month)
        self.first, last = _window(calendar, months, span)
        offset = env.episode_tracker.simulation_start_time_step
        env.episode_time_steps = [[offset + self.first, offset + last]]
        self._shortcuts = importlib.import_module("citylearn").__version__ == TESTED_VERSION
        if self._shortcuts:
            for building in env.buildings:
                _skip_idle_work(building)
            if all(set(each.active_actions) <= {"electrical_storage"} for each in env.buildings):
                env._runtime_service.parse_actions = _battery_actions

    def reset(self) -> None:
        self.env.episode_tracker.reset_episode_index()
        self.env.reset()

    def step(self, actions: list[list[float]]) -> None:
        """A step that computes neither CityLearn's observations nor its reward."""
        if self._shortcuts:
            self.env._runtime_service.step_without_feedback(actions)
        else:
            self.env.step(actions)

    def kpis(self) -> dict[str, float]:
        """CityLearn's indicators for the district so far, except those left undefined."""
        table = self.env.evaluate()
        district = table[table["level"] == "district"]
        return {
            name: float(value)
            for name, value in zip(district["cost_function"], district["value"], strict=True)
            if value is not None and np.isfinite(value)
        }

    def load(self) -> list[float]:
        """The district's net electricity consumption in each step so far, in kWh."""
        return [float(kwh) for kwh in self.env.net_electricity_consumption[: self.env.time_step]]


def _has_drawn_since(before: Any) -> bool:
    now: Any = np.random.get_state(legacy=False)
    return now["has_gauss"] != before["has_gauss"] or not all(
        np.array_equal(now["state"][part], before["state"][part]) for part in ("pos", "key")
    )


def _chosen(listed: dict[str, Any], names: str | Sequence[str]) -> dict[str, Any]:
    names = [str(name) for name in (names if isinstance(names, list | tuple) else [names])]
    for name in names:
        if name not in listed:
            raise InputError(f"The schema has no building {name}. {suggest(name, listed)}")
    return {name: listed[name] | {"include": True} for name in listed if name in names}


def _window(calendar: Any, months: Any, span: Any) -> tuple[int, int]:
    """The first row that is played, and the row after the last, which is only observed."""
    end = len(calendar) - 1
    if span is not None:
        if months is not None:
            raise InputError("Give CityLearn months or span, not both.")
        if not (_are_whole(span) and len(span) == 2 and 0 <= span[0] < span[1] <= end):
            raise InputError(f"span must be [first, end] within [0, {end}], not {span!r}.")
        return span[0], span[1]
    if months is None:
        return 0, end

    months = [months] if isinstance(months, int) else months
    if not _are_whole(months) or not set(months) <= set(calendar.tolist()):
        held = ", ".join(map(str, dict.fromkeys(calendar.tolist())))
        raise InputError(f"months must be among those of the data ({held}), not {months!r}.")
    edges = np.flatnonzero(np.diff(np.isin(calendar, months), prepend=False, append=False))
    first, after = max(edges.reshape(-1, 2).tolist(), key=lambda run: run[1] - run[0])
    if set(calendar[first:after].tolist()) != set(months):
        raise InputError(f"The months {months} do not follow one another in the data.")
    return first, min(after, end)


def _are_whole(values: Any) -> bool:
    return isinstance(values, list | tuple) and {type(value) for value in values} == {int}


def _battery_actions(actions: list[list[float]]) -> list[dict[str, float]]:
    """Without CityLearn's check of their shapes, which rlctl has made already."""
    return [{"electrical_storage_action": each[0]} if len(each) else {} for each in actions]


def _skip_idle_work(building: Any) -> None:
    """Much of a step goes to devices that the building lacks and to records that nothing reads."""

    def nothing(*_: Any) -> None:
        pass

    building._ops_service._record_storage_action_feedback = nothing
    building._ops_service._record_storage_post_apply_feedback = nothing
    if hasattr(building, "dynamics"):
        return  # Its demands are computed as it goes.
    tick = import_citylearn("base").Environment.next_time_step
    for use in ("cooling", "heating", "dhw"):
        storage = getattr(building, f"{use}_storage")
        if not storage.capacity and not np.any(
            getattr(building.energy_simulation, f"{use}_demand")
        ):
            setattr(building, f"update_energy_from_{use}_device", nothing)
            setattr(building, f"update_{use}_storage", nothing)
            storage.next_time_step = functools.partial(tick, storage)
