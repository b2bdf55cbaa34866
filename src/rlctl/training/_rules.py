"""Players that are no trained policy: random actions, and the user's own function."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlctl._errors import InputError, warn
from rlctl._values import MASK_KEY, reader, unstack
from rlctl.acting._actions import ActionRange
from rlctl.deploy._player import Player
from rlctl.envs import Seat, Source, Step
from rlctl.envs._arguments import parameters

RANDOM = "random"
Choose = Callable[[Any, Any], Any]  # from an observation and its mask, or None, to an action


class Rule:
    """Plays one seat by asking a function about each row. It has what `play` needs of a player."""

    command = None

    def __init__(self, seat: Seat, choose: Choose) -> None:
        self._space, self._choose = seat.observation_space, choose

    def _for_rows(self, width: int) -> "Rule":
        return self

    def _act_on_rows(self, step: Step) -> list[Any]:
        masks = [None] * len(step.rows) if step.mask is None else step.mask.astype(np.int8)
        return [*map(self._choose, unstack(self._space, step.obs), masks)]

    def _advance(self, step: Step) -> None:
        pass


def random_players(source: Source, trained: Mapping[str, Player], seed: int) -> dict[str, Rule]:
    """Uniform over each seat's legal actions, and with a stream of their own."""
    random = np.random.default_rng(abs(seed))
    return {
        name: Rule(seat, _at_random(seat, trained[name].module.actions, random))
        for name, seat in source.seats.items()
    }


def _at_random(seat: Seat, actions: Any, random: np.random.Generator) -> Choose:
    space = copy.deepcopy(seat.action_space)
    space.seed(int(random.integers(2**31)))

    def choose(obs: Any, mask: Any) -> Any:
        if mask is not None and isinstance(space, spaces.Discrete) and len(mask) == space.n:
            return space.sample(mask)
        if mask is not None and not isinstance(
            actions, ActionRange
        ):  # which the mask's flags follow
            return actions.for_env(actions.random(random, actions._listed(mask)))
        return space.sample()

    return choose


def require_rule(function: Any, name: str, role: str = "baseline") -> None:
    if isinstance(function, type) or not callable(function):
        raise InputError(f"The {role} {name} must be a function from an observation to an action.")
    known = parameters(function)
    positional = [p for p in (known or {}).values() if p.kind <= p.VAR_POSITIONAL]
    needed = [
        each.name
        for each in list((known or {}).values())[1:]
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if (known is not None and not positional) or set(needed) - {MASK_KEY}:
        raise InputError(
            f"The {role} {name} takes ({', '.join(known or ())}). It is given an observation, "
            f"and {MASK_KEY} if it has that argument. Give any other argument a default."
        )


def rule_players(
    source: Source, function: Callable[..., Any], name: str, role: str = "baseline"
) -> dict[str, Rule]:
    """The same function in every seat. Where there are no masks, its `action_mask` is None."""
    takes_mask = MASK_KEY in (parameters(function) or ())
    clipped: list[Any] = []

    def chooser(seat: Seat, has_mask_in_obs: bool) -> Choose:
        space, read = seat.action_space, reader(seat.action_space, "its action")

        def choose(obs: Any, mask: Any) -> Any:
            raw = {"observation": obs, MASK_KEY: mask} if has_mask_in_obs else obs
            action = read(function(raw, action_mask=mask) if takes_mask else function(raw))
            if not isinstance(space, spaces.Box) or space.contains(action):
                return action
            if not clipped:
                clipped.append(action)
                warn(
                    f"The {role} {name} gave the action {action.tolist()}, which is outside "
                    f"{space}. Its actions are clipped to those bounds, as the policy's are."
                )
            return action.clip(space.low, space.high)

        return choose

    return {
        n: Rule(seat, chooser(seat, n in source.mask_in_obs)) for n, seat in source.seats.items()
    }
