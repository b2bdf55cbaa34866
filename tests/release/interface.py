"""The public interface as data, and what a later one may and may not change of it."""

import dataclasses
import importlib
import inspect
import json
import math
import re
import typing
import warnings
from pathlib import Path
from unittest import mock

import typer

import rlctl
from rlctl.bench import _buffers, _scores, _speed
from rlctl.envs import Outcome
from rlctl.settings._config import resolve
from rlctl_cli._app import app
from tests.envs.district import write_district
from tests.release.readings import ENV, REPLAY, command, plain
from tests.release.user_code import Broken, Drift, Pair, Plain

MODULES = ("rlctl", "rlctl.buffers", "rlctl.engine", "rlctl.agents")
_PROTOCOLS = {"__call__", "__fspath__", "__getitem__", "__iter__", "__len__"}
_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_BY_THE_DATA = r"(kpis|no control)\.(?!cost_total$)|baselines\.(?!no control)"
_PROBES = [None, True, False, -1, 0, 1, 2**62, 1e-30, 0.5, 1e30, "", "text", "module:Name"]
_PROBES += [[], [1], [0, 0], [2**62, 1], [0.5, 0.5], [[1, 2]], ["text"], {}, {"key": 1}]


def describe():
    """Each part of the interface, by name. It writes runs in the working directory."""
    parts = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            parts |= _code(f"{module.__name__}.{name}", getattr(module, name))
    for name, result in _results().items():
        parts |= _members(name, result)
    parts |= _commands("rlctl", typer.main.get_command(app))
    for name, printed in _printed().items():
        parts |= _keys(f"{name} --json ", printed)
    for agent, listed in json.loads(command("list", "--json")).items():
        parts |= {f"preset {agent} {name}": {} for name in listed["presets"]}
    for agent, schema in schemas().items():
        parts |= {f"setting {agent} {name}": _setting(each) for name, each in schema.items()}
    return json.loads(json.dumps(parts))


def describe_district():
    """The part that needs CityLearn, with one indicator and one baseline standing for the rest."""
    env, settings = f"citylearn:{write_district(Path('data'))}", REPLAY | {"steps": 10}
    rlctl.train("ddpg", env, env_args={"span": [10, 40]}, out="district", **settings)
    with mock.patch("platformdirs.user_cache_path", Path):
        printed = json.loads(command("eval", "district", "--baselines", "--json"))
        details = rlctl.evaluate("district").details
    parts = _keys("eval district --json ", printed) | _keys("evaluate().details", details)
    return {n: facts for n, facts in parts.items() if not re.search(_BY_THE_DATA, n)}


def breaks(released, today):
    """A line for each part of `released` that is gone or means something else."""
    found, schema = [], schemas()
    for name, was in released.items():
        if name not in today:
            found.append(f"{name} is gone")
            continue
        for fact, old in was.items():
            new = today[name].get(fact)
            if fact == "accepts":
                _, agent, setting = name.split()
                new = _accepted(schema[agent][setting], old)
            if not _KEEPS.get(fact, _same)(old, new):
                found.append(f"{name}: {fact} was {old}, and is {new}")
    return found


def _same(old, new):
    return repr(old) == repr(new)  # 1, 1.0 and True differ


def _takes_the_same_calls(old, new):
    """An argument is its name, its kind, and its default if it has one."""
    if new is None:
        return False
    places = {name: place for place, (name, *_) in enumerate(new)}
    for place, (name, kind, *default) in enumerate(old):
        if kind.startswith("VAR"):
            kept = any(other[1] == kind for other in new)
        else:
            _, new_kind, *new_default = new[places[name]] if name in places else (name, None)
            kept = new_kind in (kind, "POSITIONAL_OR_KEYWORD") and default in ([], new_default)
            kept = kept and (kind not in _BY_POSITION or places[name] == place)
        if not kept:
            return False
    needed = {name for name, kind, *default in new if not default and not kind.startswith("VAR")}
    return needed <= {name for name, *_ in old}


_KEEPS = {
    "arguments": _takes_the_same_calls,
    "bases": lambda old, new: set(old) <= set(new or ()),
    "needs": lambda old, new: new is not None and set(new) <= set(old),
    "lowest": lambda old, new: new is None or (old is not None and new <= old),
    "highest": lambda old, new: new is None or (old is not None and new >= old),
}


def _code(name, value):
    facts = {}
    if isinstance(value, type):
        bases = [base for base in value.__mro__[1:] if not base.__name__.startswith("_")]
        facts["bases"] = [base.__name__ for base in bases if base.__name__ not in ("Stored", "ABC")]
        facts["needs"] = sorted(getattr(value, "__abstractmethods__", ()))
        if issubclass(value, BaseException):
            return {name: facts}
    return {name: facts | arguments_of(value)} | (_members(name, value) if facts else {})


def arguments_of(function):
    is_settings = function.__name__.endswith("Settings")  # whose defaults may change
    listed = []
    for each in inspect.signature(function).parameters.values():
        default = [] if each.default is each.empty else ["" if is_settings else repr(each.default)]
        listed.append([each.name, each.kind.name, *default])
    return {"arguments": listed}


def _members(name, owner):
    """Of a class or an object, without what it inherits from other libraries."""
    kind = owner if isinstance(owner, type) else type(owner)
    names = {*vars(owner)} if owner is not kind and hasattr(owner, "__dict__") else set()
    names |= {*getattr(owner, "__dataclass_fields__", ())}
    for base in kind.__mro__:
        names |= {*vars(base)} if base.__module__.startswith("rlctl") else set()
    members = {}
    for member in sorted(n for n in names if n in _PROTOCOLS or not n.startswith("_")):
        value = getattr(owner, member, None)
        is_method = inspect.isfunction(value) or inspect.ismethod(value)
        members[f"{name}.{member}"] = arguments_of(value) if is_method else {"called": False}
    return members


def _results():
    """What the functions return, and what an agent finds in its attributes."""
    run, env = rlctl.train("dqn", Drift, out="run", **REPLAY), Drift()
    team = rlctl.train("dqn", Pair, out="team", **REPLAY)
    agent = rlctl.make_agent(Plain, env.observation_space, env.action_space)
    return {
        "train()": run,
        "evaluate()": rlctl.evaluate(run, 2, trust_code=True),
        "evaluate().baselines[]": Outcome,
        "load()": rlctl.load(run),
        "load(team)": rlctl.load(team),
        "sweep()": rlctl.sweep("dqn", ENV, seeds=2, workers=1, out="sweep", **REPLAY),
        "record()": rlctl.engine.record(lambda: None),
        "make_agent()": agent,
        "make_agent().replay": agent.replay,
        "ActionList()": agent.actions,
        "ActionRange()": rlctl.agents.ActionRange(Drift(box=True).action_space),
    }


def _commands(name, group):
    parts, places = {}, iter(range(1, 100))
    needs, hints = [], typing.get_type_hints(group.callback) if group.callback else {}
    for each in group.params:
        is_option = each.param_type_name == "option"
        words = [*each.opts, *each.secondary_opts] if is_option else [f"argument {next(places)}"]
        needs += words[:1] * each.required
        for word in words:
            parts[f"{name} {word}"] = {
                "type": re.sub(r"typing.Optional|None|class|[^\w.]", "", str(hints.get(each.name))),
                "default": each.default,
                "switches to": word in each.opts if is_option and each.is_flag else None,
                "repeats": each.multiple or each.nargs == -1,
                "lowest": getattr(each, "min", None),
                "highest": getattr(each, "max", None),
            }
    for word, inner in getattr(group, "commands", {}).items():
        parts |= _commands(f"{name} {word}", inner)
    return {name: {"needs": needs}} | parts


def _printed():
    """It goes on from the runs of `_results`."""
    small = [f"--set={name}={value}" for name, value in REPLAY.items()]
    udrl = ["--env-arg", "flags=5", "--steps", 400, "--set", "final_episodes=1", "--out", "udrl"]
    lines = {
        "train": ["train", "udrl", "--env", ENV, *udrl],
        "eval": ["eval", "run", "--episodes", 2, "--trust-code"],
        "eval team": ["eval", "team", "--episodes", 2, "--trust-code"],
        "eval udrl": ["eval", "udrl", "--episodes", 2, "--trust-code"],
        "export": ["export", "udrl"],
        "export team": ["export", "team"],
        "sweep": ["sweep", "dqn", "--env", ENV, "--seeds", 2, "--out", "sweep", *small],
        "list": ["list"],
    }
    printed = {name: json.loads(command(*words, "--json")) for name, words in lines.items()}
    with warnings.catch_warnings(action="ignore"):
        failed = rlctl.sweep("dqn", Broken, seeds=1, workers=1, out="failed", **REPLAY)
    printed["failed sweep"] = {"failures": failed.failures}

    # The benchmarks take minutes. They print these records field by field.
    def fields(record, **inner):
        return {field.name: None for field in dataclasses.fields(record)} | inner

    timings, memory = [fields(_buffers.Timing)], [fields(_buffers.Footprint)]
    case = fields(_speed.CaseReport, timings={"CONTENDER": fields(_speed.Timing)})
    return printed | {
        "benchmark buffers": fields(_buffers.BufferReport, timings=timings, memory=memory),
        "benchmark speed": fields(_speed.SpeedReport, cases={"CASE": case}),
        "benchmark scores": {"scores": [fields(_scores.Score)]},
    }


def _keys(name, value):
    parts = {} if name.endswith(" ") else {name: {}}
    if parts and value is not None:
        parts[name]["type"] = type(value).__name__
    if isinstance(value, dict):
        for key, item in value.items():
            parts |= _keys(f"{name}.{key}", item)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        parts |= _keys(f"{name}[]", value[0])
    return parts


def schemas():
    """The settings of each of rlctl's agents, and of a user's on either base class."""
    return {name: resolve([{"agent": agent}]).schema for name, agent in _agents().items()}


def defaults(**options):
    """Each agent's settings when none is given. `options` go to `resolve`."""
    agents = _agents().items()
    found = {name: resolve([{"agent": agent}], **options).values for name, agent in agents}
    return {name: plain(values | {"agent": name}) for name, values in found.items()}


def _agents():
    agents = {name: name for name in json.loads(command("list", "--json"))}
    return agents | {"Agent": rlctl.agents.Agent, "ReplayAgent": rlctl.agents.ReplayAgent}


def _setting(setting):
    """Its type and limits are held by values at their edges."""
    rule = setting.rule
    edges = [limit for limit in (rule.low, rule.high) if limit is not None]
    edges += [math.nextafter(rule.above, math.inf)] if rule.above is not None else []
    edges += [math.nextafter(rule.below, -math.inf)] if rule.below is not None else []
    values = _accepted(setting, [*_PROBES, *rule.choices, *edges, *([x, x] for x in edges)])
    facts = {"accepts": list({repr(value): value for value in values}.values())}
    return facts | {
        fact: getattr(rule, fact) for fact in ("follows", "code") if getattr(rule, fact)
    }


def _accepted(setting, values):
    """Each that is not refused, as the setting then holds it."""
    held = []
    for value in values:
        try:
            held.append(json.loads(json.dumps(setting.checked(value))))
        except rlctl.InputError:
            continue
    return held
