"""The one module from raw observations to actions, which evaluation and export both use."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rlctl.acting._distribution import outputs_for
from rlctl.acting._parts import Actions
from rlctl.acting._recurrent import Carried
from rlctl.acting._runner import COMMAND, STATE, Command, Inference, State, frames_for
from rlctl.networks._features import Features, SeatFeatures
from rlctl.networks._recurrent import Recurrence


class Policy(nn.Module):
    """A torch module from a batch of raw observations to the environment's actions.

    `network` gives a score for each action of a list, or an action between -1 and 1.
    `inputs` names what `forward` takes after the observation. `command` is the desired return and
    horizon that an episode starts with, for a network that takes them. With a `recurrence` it takes
    a state, and gives the action and the next state.
    """

    def __init__(
        self,
        features: Features,
        network: nn.Module,
        actions: Actions,
        masked: bool = False,
        command: Tensor | None = None,
        recurrence: Recurrence | None = None,
    ) -> None:
        super().__init__()
        self.features, self.network, self.actions = features, network, actions
        self.masked, self.command, self.recurrence = masked, command, recurrence
        carried = [STATE] if recurrence else () if command is None else COMMAND
        self.inputs = (*carried, *(["action_mask"] if masked else []))

    def forward(self, obs: Any, *inputs: Tensor) -> Any:
        if len(inputs) != len(self.inputs):
            raise TypeError(f"This policy takes ({', '.join(['obs', *self.inputs])}).")
        carried, mask = (inputs[:-1], self._listed(inputs[-1])) if self.masked else (inputs, None)
        outputs, memory = self._outputs(obs, *carried)
        action = self.actions(outputs, mask)
        return action if memory is None else (action, self._next_state(outputs, memory, mask))

    def _outputs(self, obs: Any, *carried: Tensor) -> tuple[Tensor, Tensor | None]:
        """The network's, and the recurrent layer's if there is one."""
        features = self.features(obs)
        if self.recurrence is None:
            return self.network(features, *carried), None
        memory = self.recurrence(features, *carried)
        return self.network(self.recurrence.joined(features, memory)), memory

    def _next_state(self, outputs: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        actions: Any = self.actions
        assert self.recurrence
        count, _ = outputs_for(actions)
        chosen = actions._best(outputs[:, :count], mask) if count else None
        return torch.cat([memory, self.recurrence.action_code(chosen, outputs)], dim=1)

    def _initial_state(self, num_envs: int) -> dict[str, State]:
        """What a runner carries through each episode, to make the arguments of `forward` from."""
        state = frames_for(self.features, num_envs)
        if self.command is not None:
            state["command"] = Command(num_envs, lambda: self.command)
        if self.recurrence:
            state[STATE] = Carried(self.recurrence.state_size, num_envs)
        return state

    def _listed(self, mask: Tensor | None) -> Tensor | None:
        """With one flag for each action of the list, which `mask` may have already."""
        actions: Any = self.actions
        if mask is None or getattr(actions, "places", None) is None:
            return mask
        follows_space = torch.jit.is_tracing() or mask.shape[-1] == actions.mask_size
        return mask.bool().index_select(-1, actions.places) if follows_space else mask


class InSeat(Policy):
    """A shared learner's policy for one of its seats, whose place among them it fills in."""

    def __init__(self, policy: Policy, place: int) -> None:
        features: Any = SeatFeatures(policy.features, place)
        parts = policy.network, policy.actions, policy.masked, policy.command, policy.recurrence
        super().__init__(features, *parts)
        self.shared = policy

    def forward(self, obs: Any, *inputs: Tensor) -> Any:
        features: Any = self.features
        return self.shared(features.with_id(obs), *inputs)


def try_out(
    make: Callable[[], Policy], observations: Iterable[Any], device: torch.device
) -> list[Any]:
    """A new policy's action for each observation, with all legal. No random stream is moved."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(0)
        policy = make()
        command = [] if policy.command is None else [*policy.command.to(device)[:, None]]
        if policy.recurrence:
            command = [torch.zeros(1, policy.recurrence.state_size, device=device)]
        flags = getattr(policy.actions, "mask_size", 0)
        masks = [torch.ones(1, flags, dtype=torch.bool, device=device)] * policy.masked
        with Inference([policy]):
            results = [policy(obs, *command, *masks) for obs in observations]
        return [action for action, _ in results] if policy.recurrence else results


def with_gumbel_noise(logits: Tensor) -> Tensor:
    """The argmax of the result is a draw from softmax(logits)."""
    return logits - (-torch.rand_like(logits).clamp(min=1e-30).log()).log()
