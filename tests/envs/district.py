"""A made-up CityLearn data set: three houses, over four months that last two days each."""

import csv
import json

import numpy as np

# The first row belongs to the last month, so that this month comes twice.
MONTHS = np.array([2, *np.repeat([11, 12, 1, 2], 48)])
HOURS = (np.arange(len(MONTHS)) - 1) % 24 + 1
SUN = np.sin((HOURS - 6) * np.pi / 12).clip(0)
PRICE = np.where((HOURS >= 17) & (HOURS <= 21), 0.5, 0.125)
SOLAR = (700 * SUN).round()  # watts for each kW of panel
PANEL_KW, BATTERY_KW = 3.0, 4.0
LOADS = {
    f"House_{number}": np.random.default_rng(number).uniform(0.25, 2, len(HOURS)).round(2)
    for number in (1, 2, 3)
}


def write_district(folder, edit=lambda schema: None):
    """`edit` may change the schema in place."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, load in LOADS.items():
        _write_table(
            folder / f"{name}.csv",
            month=MONTHS,
            hour=HOURS,
            day_type=(np.arange(len(HOURS)) - 1) // 24 % 7 + 1,
            indoor_dry_bulb_temperature=21,
            non_shiftable_load=load,
            solar_generation=SOLAR,
            **dict.fromkeys(["dhw_demand", "cooling_demand", "heating_demand"], 0),
        )
    weather = _with_forecasts(
        outdoor_dry_bulb_temperature=5 + 8 * SUN,
        outdoor_relative_humidity=70 - 20 * SUN,
        diffuse_solar_irradiance=100 * SUN,
        direct_solar_irradiance=500 * SUN,
    )
    _write_table(folder / "sky.csv", **weather)
    _write_table(folder / "tariff.csv", **_with_forecasts(electricity_pricing=PRICE))
    _write_table(folder / "grid.csv", carbon_intensity=0.4 - 0.2 * SUN)
    schema = _schema()
    edit(schema)
    (folder / "schema.json").write_text(json.dumps(schema))
    return folder


def _schema():
    seen = ["hour", "non_shiftable_load", "electrical_storage_soc", "net_electricity_consumption"]
    return {
        "random_seed": 7,
        "central_agent": False,
        "seconds_per_time_step": 3600,
        "simulation_start_time_step": 0,
        "simulation_end_time_step": len(HOURS) - 1,
        "observations": {name: {"active": True} for name in seen},
        "actions": {"electrical_storage": {"active": True}},
        "reward_function": {"type": "citylearn.reward_function.RewardFunction"},
        "buildings": {name: _house(name) for name in LOADS},
    }


def _house(name):
    return {
        "energy_simulation": f"{name}.csv",
        "weather": "sky.csv",
        "pricing": "tariff.csv",
        "carbon_intensity": "grid.csv",
        "electrical_storage": device("Battery", capacity=8.0, nominal_power=BATTERY_KW),
        "pv": device("PV", nominal_power=PANEL_KW),
    }


def device(kind, **attributes):
    return {"type": f"citylearn.energy_model.{kind}", "attributes": attributes}


def _with_forecasts(**columns):
    return columns | {
        f"{name}_predicted_{ahead}": np.roll(values, -ahead)
        for name, values in columns.items()
        for ahead in (1, 2, 3)
    }


def _write_table(file, **columns):
    rows = np.column_stack([np.broadcast_to(values, HOURS.shape) for values in columns.values()])
    with file.open("w", newline="") as lines:
        csv.writer(lines).writerows([columns, *([f"{x:g}" for x in row] for row in rows)])
