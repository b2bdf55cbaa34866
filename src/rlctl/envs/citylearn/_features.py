"""What one building sees, and what it is paid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_PRICE_HOURS_AHEAD = (0, 1, 3, 6)
_THERMAL_STORES = ("cooling_storage", "heating_storage", "dhw_storage")
# CityLearn's observations that the features below replace. Its weather forecasts are left out
# too: in the data sets they are copies of the future.
_REPLACED = ("hour", "month", "non_shiftable_load", "solar_generation", "electrical_storage_soc")


class BuildingView:
    """Scales come from the building's equipment and tariff, so they hold for any span of data."""

    def __init__(self, building: Any, tariff: NDArray[Any], first: int, lagged: bool) -> None:
        self._building = building
        self._hours_per_step = building.seconds_per_time_step / 3600
        self._lagged = lagged
        self._first = first
        # With no tariff, every kWh counts the same.
        self._tariff = tariff / np.abs(tariff).mean() if tariff.any() else np.ones_like(tariff)
        power = building.electrical_storage.nominal_power / 2 or np.mean(
            building.energy_simulation.non_shiftable_load / self._hours_per_step
        )
        self._unit = float(power or 1.0) * self._hours_per_step
        self.only_stores = set(building.active_actions) <= {"electrical_storage", *_THERMAL_STORES}

        self._others = [
            name
            for name in building.active_observations
            if building.active_actions != ["electrical_storage"]
            and name not in _REPLACED
            and "predicted" not in name
            and name != "electricity_pricing"
        ]
        low, high = building.estimate_observation_space_limits() if self._others else ({}, {})
        self._middle = np.array([(high[name] + low[name]) / 2 for name in self._others])
        self._radius = np.array([(high[name] - low[name]) / 2 or 1.0 for name in self._others])
        self.size = 7 + len(_PRICE_HOURS_AHEAD) + len(self._others)

    def start_episode(self) -> None:
        data = self._building.energy_simulation
        minutes = 0 if getattr(data, "minutes", None) is None else data.minutes
        angle = (np.asarray(data.hour) + np.asarray(minutes) / 60) * (2 * np.pi / 24)
        rows = self._first + np.arange(len(angle))
        ahead = [rows + round(hours / self._hours_per_step) for hours in _PRICE_HOURS_AHEAD]
        prices = [self._tariff.take(later, mode="clip") for later in ahead]
        self._price = prices[0]
        solar = np.asarray(self._building.pv.get_generation(data.solar_generation))
        meter = np.stack([data.non_shiftable_load - solar, solar], axis=1) / self._unit
        if self._lagged:
            meter = np.concatenate([np.zeros((1, 2)), meter[:-1]])
        clock = [np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)]
        self._rows = np.zeros((len(angle), self.size), dtype=np.float32)
        known = np.column_stack([*clock, *(price - 1 for price in prices), meter])
        self._rows[:, : known.shape[1]] = known
        self._charge_column = known.shape[1]

    def observe(self, step: int) -> NDArray[np.float32]:
        row = self._rows[step]
        row[self._charge_column] = 2 * self._charge_before(step) - 1
        if self._others:
            seen = self._building.observations(observation_names=self._others)
            values = np.array([seen[name] for name in self._others], dtype=float)
            # A data set leaves blank what it does not model.
            row[self._charge_column + 1 :] = np.nan_to_num((values - self._middle) / self._radius)
        return row

    def saving(self, step: int) -> float:
        """What storage took off the bill in `step`.

        The bill with no storage does not depend on the action, so measuring from it removes
        noise from the reward and changes no policy's rank.
        """
        building, battery = self._building, self._building.electrical_storage
        net = float(building.net_electricity_consumption[step])
        stored = float(battery.electricity_consumption[step])
        for name in _THERMAL_STORES:
            if name in building.active_actions:
                stored += float(getattr(building, f"{name}_electricity_consumption")[step])
        return float(self._price[step]) * (max(net - stored, 0.0) - max(net, 0.0)) / self._unit

    def _charge_before(self, step: int) -> float:
        # CityLearn records a step's charge at its end.
        battery = self._building.electrical_storage
        return float(battery.soc[step - 1] if step else battery.initial_soc)
