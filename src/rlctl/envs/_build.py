"""From an EnvRecipe to one environment."""

import dataclasses
import os
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from rlctl._errors import InputError, import_optional, pip_install
from rlctl._user_code import load_module, load_named, names_code, require_named
from rlctl.envs._arguments import accepts, fitted, parameters
from rlctl.envs._atari import atari_layers
from rlctl.envs._families import MinAtarFixes, route_mujoco_warnings, with_seeded_pool
from rlctl.envs._game import Game
from rlctl.envs._observed_masks import with_mask_in_info
from rlctl.envs._old_interface import seed_refusal, with_old_results_explained, with_resets_fitted
from rlctl.envs._pettingzoo import TeamSpec
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs._registry import extra_for, family_of, find_spec, is_registered
from rlctl.envs._team import Team
from rlctl.envs._team_wrappers import GameTimeLimit, TeamTimeLimit
from rlctl.envs._wrappers import require_fixed_size, split_wrapper, wrap

_TIME_LIMIT = "max_episode_steps"

# An environment, and the wrappers that are still to be put around it.
_Layers = tuple[Any, Sequence[Any]]


def build(recipe: EnvRecipe, render_mode: str | None = None, evaluation: bool = False) -> Any:
    """A Gymnasium environment, a vector of them, a Team or a Game."""
    if render_mode == "rgb_array" and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
    env, wrappers = _layers(recipe, render_mode, evaluation)
    for entry in wrappers:
        env = _accepted(wrap(env, entry), f"The wrapper {split_wrapper(entry)[0]}", recipe)
    require_fixed_size(env, recipe.wrappers)
    if not isinstance(env, gymnasium.Env | VectorEnv):
        return Game(env) if hasattr(env, "agent_iter") else Team(env, recipe.mask_in_obs)
    env = with_old_results_explained(env)
    return with_mask_in_info(env) if recipe.mask_in_obs else env


def _layers(recipe: EnvRecipe, render_mode: str | None, evaluation: bool) -> _Layers:
    reference, args = recipe.env, dict(recipe.args)
    if not isinstance(reference, str):
        return _from_factory(reference, recipe.name, args, render_mode, recipe), recipe.wrappers
    if recipe.data_set:
        return recipe.data_set.build(render_mode, evaluation), recipe.wrappers
    require_named(reference, "environment", "with --env, or pass env=")
    if not names_code(reference):
        return _from_spec(find_spec(reference), recipe, render_mode, evaluation, installed=True)

    module, name = load_module(reference, "environment")
    is_attribute = all(part.isidentifier() for part in name.split("."))
    if not is_attribute or (not hasattr(module, name) and is_registered(name)):
        return _from_spec(find_spec(name), recipe, render_mode, evaluation, installed=False)
    factory = load_named(reference, "environment")
    if isinstance(factory, ModuleType):
        names = ("env", "parallel_env") if recipe.keeps_turns else ("parallel_env", "env")
        factory = next((getattr(factory, n) for n in names if hasattr(factory, n)), factory)
    if not callable(factory):
        raise InputError(f"{reference} must be a class or a function that builds an environment.")
    return _from_factory(factory, reference, args, render_mode, recipe), recipe.wrappers


def _from_spec(
    spec: EnvSpec | TeamSpec,
    recipe: EnvRecipe,
    render_mode: str | None,
    evaluation: bool,
    installed: bool,
) -> _Layers:
    args, wrappers = dict(recipe.args), recipe.wrappers
    if isinstance(spec, TeamSpec):
        spec = spec.with_turns() if recipe.keeps_turns else spec
        return _from_factory(spec.make, spec.id, args, render_mode, recipe), wrappers
    if render_mode:
        args["render_mode"] = render_mode
    family = family_of(spec)
    if family == "atari":
        limit = _time_limit(args) or spec.max_episode_steps
        args, wrappers = atari_layers(args, wrappers, limit, evaluation)
        spec = dataclasses.replace(spec, max_episode_steps=None)
    env = _make(spec, args, installed)
    return MinAtarFixes(env) if family == "minatar" else env, wrappers


def _make(spec: EnvSpec, args: dict[str, Any], installed: bool) -> Any:
    """Errors from an `installed` environment are put in a line; the user's keep their traceback."""
    limit = _time_limit(args)
    try:
        entry = spec.entry_point
        creator = load_env_creator(entry) if isinstance(entry, str) else entry
        if "mujoco" in sys.modules:
            route_mujoco_warnings()
        if creator is None:
            raise InputError(f"{spec.id} is registered only as a vector environment.")
        if args.get("render_mode") and not accepts(creator, "render_mode"):
            raise InputError(f"{spec.id} cannot be drawn: it takes no render_mode.")
        # The source checks every value and resets in order, for less than these wrappers cost.
        bare = dataclasses.replace(spec, order_enforce=False, disable_env_checker=True)
        env = gymnasium.make(bare, limit, **fitted(creator, spec.kwargs | args, spec.id))
        return with_resets_fitted(env, spec.id)
    except InputError:
        raise
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        if not installed:
            raise
        raise InputError(_cannot_import(spec, error)) from error
    except Exception as error:
        _refuse_unknown_argument(error, args, spec.id)
        if installed and args:
            reason = str(error).partition(" was raised from the environment creator")[0]
            given = ", ".join(f"{name}={value!r}" for name, value in args.items())
            raise InputError(f"{spec.id} cannot be built with {given}: {reason}") from error
        raise


def _cannot_import(spec: EnvSpec, error: Exception) -> str:
    # In Gymnasium 1.1, the old MuJoCo ids ask for mujoco_py, which no extra holds.
    if (extra := extra_for(spec)) and "mujoco_py" not in str(error):
        install = pip_install(f'"rlctl[{extra}]"')
        return f"{spec.id} needs {extra}. Install it with:\n  {install}"
    latest = find_spec(spec.id.rpartition("-v")[0] or spec.id)
    hint = f" Did you mean {latest.id}?" if latest.id != spec.id else ""
    return f"{spec.id} cannot be built: {str(error).rstrip('.')}.{hint}"


def _from_factory(
    factory: Callable[..., Any],
    name: str,
    args: dict[str, Any],
    render_mode: str | None,
    recipe: EnvRecipe,
) -> Any:
    limit = None if _TIME_LIMIT in (parameters(factory) or ()) else _time_limit(args)
    passes_mode = bool(render_mode) and accepts(factory, "render_mode")
    if passes_mode:
        args["render_mode"] = render_mode
    env = _made_by(factory, name, args, recipe)
    if limit and isinstance(env, VectorEnv):  # Only its maker can give each part a limit.
        env.close()
        env, limit = _made_by(factory, name, args | {_TIME_LIMIT: limit}, recipe), None
    if render_mode and not passes_mode and getattr(env, "render_mode", None) != render_mode:
        if render_mode not in getattr(env, "metadata", {}).get("render_modes", ()):
            raise InputError(f"{name} cannot be drawn: it takes no render_mode.")
        env.unwrapped.render_mode = render_mode
    if not limit or limit < 0:
        return env
    if isinstance(env, gymnasium.Env):
        return wrap(env, {"name": "TimeLimit", _TIME_LIMIT: limit})
    return (GameTimeLimit if hasattr(env, "agent_iter") else TeamTimeLimit)(env, limit)


def _made_by(
    factory: Callable[..., Any], name: str, args: dict[str, Any], recipe: EnvRecipe
) -> Any:
    try:
        return _accepted(factory(**fitted(factory, args, name)), name, recipe)
    except TypeError as error:
        _refuse_unknown_argument(error, args, name)
        raise


def _time_limit(args: dict[str, Any]) -> int | None:
    limit = args.pop(_TIME_LIMIT, None)
    if limit is None:
        return None
    if isinstance(limit, str) and re.fullmatch(r"-?[0-9]{1,18}", limit):
        limit = int(limit)
    if type(limit) not in (int, float) or limit % 1 != 0 or not (limit > 0 or limit == -1):
        raise InputError(f"{_TIME_LIMIT} must be a whole number above 0, or -1, not {limit!r}.")
    return int(limit)


def _refuse_unknown_argument(error: Exception, args: dict[str, Any], owner: str) -> None:
    """For constructors that take **kwargs, and so show a wrong name only by failing."""
    unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    if isinstance(error, TypeError) and unknown and unknown[1] in args:
        raise InputError(f"{owner} has no argument {unknown[1]}.") from error


def _accepted(env: Any, maker: str, recipe: EnvRecipe) -> Any:
    if isinstance(env, VectorEnv):
        return with_resets_fitted(with_seeded_pool(env), maker)
    if isinstance(env, gymnasium.Env):
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(env, space, None), gymnasium.Space):
                raise InputError(
                    f"The environment from {maker} has no Gymnasium {space}. Set self.{space} "
                    "in __init__, to one of gymnasium.spaces such as Discrete or Box."
                )
        if not accepts(env.reset, "seed"):
            raise seed_refusal(maker)
        return with_resets_fitted(env, maker)
    if not hasattr(env, "possible_agents"):
        hint = " Derive it from gymnasium.Env." if hasattr(type(env), "step") else ""
        raise InputError(
            f"{maker} returned {type(env).__name__}, which is neither a gymnasium.Env nor a "
            f"PettingZoo environment with possible_agents.{hint}"
        )
    if not accepts(env.reset, "seed"):
        raise InputError(
            f"The reset() of {maker} takes no seed. Begin it with:\n"
            "  def reset(self, seed=None, options=None):"
        )
    is_parallelizable = getattr(env, "metadata", {}).get("is_parallelizable")
    if recipe.keeps_turns or not (hasattr(env, "agent_iter") and is_parallelizable):
        return env
    conversions = import_optional("pettingzoo.utils.conversions", maker, '"rlctl[pettingzoo]"')
    return conversions.aec_to_parallel(env)
