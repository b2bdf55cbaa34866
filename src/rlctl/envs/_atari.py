"""The wrappers that turn the Atari emulator's frames into an agent's steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from rlctl._errors import InputError, import_optional
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs._registry import family_of
from rlctl.envs._wrappers import split_wrapper

_PREPROCESSING = "AtariPreprocessing"


def atari_layers(
    args: Mapping[str, Any], wrappers: Sequence[Any], limit: int | None, evaluation: bool
) -> tuple[dict[str, Any], list[Any]]:
    """The emulator's arguments, and all that wraps it, with the user's `wrappers` in their place.

    The time `limit` lies just outside the preprocessing, where it counts steps and not frames.
    """
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    options = _preprocessing(args)
    args = {name: value for name, value in args.items() if name != "preprocessing"}
    if not isinstance(options, bool | Mapping):
        raise InputError(f"preprocessing must be true, false or a table, not {options!r}.")
    timer = [{"name": "TimeLimit", "max_episode_steps": limit}] if limit and limit > 0 else []

    names = [split_wrapper(entry)[0] for entry in wrappers]
    if _PREPROCESSING in names:
        place = names.index(_PREPROCESSING)
        inner, outer = wrappers[:place], wrappers[place + 1 :]
        entry = {"name": _PREPROCESSING} | split_wrapper(wrappers[place])[1]
        args = {"frameskip": 1} | args
    elif options is False:
        return args, [*timer, *wrappers]
    else:
        import_optional("cv2", "Atari's preprocessing", '"rlctl[atari]"')
        inner, outer = (), wrappers
        entry = {"name": _PREPROCESSING, "frame_skip": args.get("frameskip", 4)}
        entry |= {} if options is True else options
        # The wrapper skips frames, because it pools the last two. The emulator must not as well.
        args["frameskip"] = 1
    if evaluation:
        entry.pop("terminal_on_life_loss", None)  # A score is that of a whole game.
    return args, [_taking_no_ops, *inner, entry, *timer, *outer]


def corrections_since(state: Mapping[str, Any], recipe: EnvRecipe) -> list[str]:
    """What is played otherwise than when a source's `state` was saved. `recipe` has been built."""
    spec = gymnasium.registry.get(recipe.name.rpartition(":")[2])
    if state.get("version") != 1 or spec is None or family_of(spec) != "atari":
        return []
    listed = [args for name, args in map(split_wrapper, recipe.wrappers) if name == _PREPROCESSING]
    options = listed[0] if listed else _preprocessing(recipe.args)
    found = []
    if options is not False and float(recipe.args.get("max_episode_steps") or 0) > 0:
        found.append("max_episode_steps counts the agent's steps, where it counted frames")
    if isinstance(options, Mapping) and options.get("terminal_on_life_loss"):
        found.append("evaluation plays whole games, where it played one life")
    return found


def _preprocessing(args: Mapping[str, Any]) -> Any:
    return args.get("preprocessing", args.get("obs_type") != "ram")


def _taking_no_ops(env: Any) -> Any:
    return _RestingJoystick(env) if isinstance(env.action_space, gymnasium.spaces.Box) else env


class _RestingJoystick(gymnasium.ActionWrapper):
    """A continuous joystick that also takes AtariPreprocessing's no-op, the number 0."""

    def action(self, action: Any) -> Any:
        return np.zeros(3, np.float32) if isinstance(action, int) else action
