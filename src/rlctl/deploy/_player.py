"""A policy that takes one observation at a time."""

from collections.abc import Callable, Iterator, Mapping, Sized
from typing import Any

import numpy as np
from torch import Tensor

from rlctl._errors import InputError, suggest
from rlctl.acting._actions import NONE_LEGAL
from rlctl.acting._policy import Policy, after_step
from rlctl.acting._runner import Inputs
from rlctl.engine._engine import Engine
from rlctl.engine._shared import Readout, Shared
from rlctl.envs._streams import MASK_KEY
from rlctl.envs._team import holds_mask
from rlctl.envs._values import BadValueError, read_mask, reader
from rlctl.networks._inference import Inference

Command = tuple[float, float]


class Player:
    """`module` is the torch module, which takes batches. `forward` may stand in for it."""

    def __init__(
        self, module: Policy, engine: Engine, forward: Callable[..., Tensor] | None = None
    ) -> None:
        self.module = module
        self._actions: Any = module.actions
        mask_size: Any = self._actions.mask_size if module.masked else None
        self._reorders = module.masked and self._actions.places is not None
        self._inputs = inputs = Inputs(module.features, mask_size, engine.device)
        self._command = Shared.zeros((2, 1), engine.device)
        self._read = reader(module.features.space, "the observation")
        self._commanded = module.command is not None
        extras = [*self._command.tensor] if self._commanded else []
        extras += [] if inputs.mask is None else [inputs.mask]
        inference, call = Inference([module]), forward or module

        def policy() -> Tensor:
            with inference:
                return call(inputs.obs, *extras)

        policy.__qualname__ = "The policy"
        self._decide = Readout(engine.record(policy).__call__).__call__
        self.reset()

    @property
    def command(self) -> Command | None:
        """The desired return and horizon that the run would ask for; None unless it is `udrl`."""
        return None if self.module.command is None else tuple(self.module.command.tolist())

    def reset(self) -> None:
        """Call this at an episode's start. It clears the stacked frames."""
        self._first = True
        self._default_command = self.command

    def act(self, obs: Any, action_mask: Any = None, command: Command | None = None) -> Any:
        """The action for one observation, as the environment takes it.

        `command` is the desired return and horizon from here on. Without one, the run's own is
        used, and only its horizon counts down.
        """
        if command is not None and not self._commanded:
            raise InputError("This policy takes no command: only udrl does.")
        if action_mask is not None and not self.module.masked:
            raise InputError("This policy was trained without action masks, and takes none.")
        try:
            obs, action_mask = self._checked(obs, action_mask)
        except BadValueError as error:
            raise InputError(f"Cannot act: {error}.") from None
        if command is None and self._default_command:
            command = self._default_command
            self._default_command = after_step(*command, reward=0)
        return self._act(obs, action_mask, command)

    def _checked(self, obs: Any, mask: Any) -> tuple[Any, Any]:
        if mask is not None:
            actions = self._actions
            is_of_list = isinstance(mask, Sized) and len(mask) == actions.count
            size = actions.count if is_of_list else actions.mask_size
            mask = actions._spread(actions._listed(read_mask(mask, size, MASK_KEY)))
            if not mask.any():
                raise BadValueError(f"{MASK_KEY} allows no action")
        return self._read(obs), mask

    def _act(self, obs: Any, action_mask: Any, command: Command | None) -> Any:
        """For values that a world has checked already."""
        if self._reorders and not self._actions._listed(action_mask).any():
            raise InputError(NONE_LEGAL)
        self._inputs.show(obs, action_mask, 0, self._first)
        self._first = False
        if command:
            self._command.set(((command[0],), (command[1],)))
        action = self._decide()
        if type(action) is np.int64:  # the usual one, for which `item` takes five times as long
            return int(action)
        return action.copy() if isinstance(action, np.ndarray) else action.item()


class TeamPlayer(Mapping[str, Player]):
    """One policy for each agent, by name. It takes and gives dicts, as PettingZoo does."""

    def __init__(self, players: dict[str, Player]) -> None:
        self._players = players

    def __getitem__(self, name: str) -> Player:
        return self._players[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._players)

    def __len__(self) -> int:
        return len(self._players)

    def reset(self) -> None:
        for player in self._players.values():
            player.reset()

    def act(
        self,
        obs: Mapping[str, Any],
        action_mask: Mapping[str, Any] | None = None,
        command: Mapping[str, Command] | None = None,
    ) -> dict[str, Any]:
        masks, commands = action_mask or {}, command or {}
        actions = {}
        for name, seen in obs.items():
            if str(name) not in self._players:
                raise InputError(f"This run has no agent {name}. {suggest(str(name), self)}")
            player, mask = self[str(name)], masks.get(name)
            if player.module.masked and holds_mask(seen):
                seen, mask = seen["observation"], seen[MASK_KEY] if mask is None else mask
            actions[name] = player.act(seen, mask, commands.get(name))
        return actions
