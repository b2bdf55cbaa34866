"""Without a GPU, checks that no tensor is left on the CPU when an agent is built elsewhere."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rlctl._nested import leaves
from rlctl._values import leaf_spaces, pick
from rlctl.engine._engine import Engine
from rlctl.engine._shared import Shared
from rlctl.engine._trace import Recorder
from rlctl.envs import Seat
from rlctl.learning._roster import Roster
from rlctl.settings._config import resolve
from tests.agents.parts import SPACES
from tests.agents.test_engines import NESTED
from tests.agents.worlds import ALL, REPLAYING, noise_for

RECURRENT = [("recurrent dqn", ""), ("recurrent ppo", "mixed")]


class OneDevice(TorchDispatchMode):
    """Tensors on the meta device have shapes and no data. Here they stand for a GPU's."""

    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        devices = {tensor.device.type for tensor in leaves((args, kwargs), torch.Tensor)}
        assert devices <= {"meta"}, f"{func} takes a tensor on the CPU"
        self.operations += 1
        if func.overloadpacket is torch.ops.aten._fused_adam_:  # it has no meta version
            return None
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        *((name, "") for name in ALL),
        ("ppo", "mixed"),
        ("dqn", "uneven"),
        ("sac", "amounts"),
        *RECURRENT,
    ],
)
def test_recorded_functions_stay_on_their_device(name, actions, monkeypatch):
    kind, _, name = name.rpartition(" ")
    monkeypatch.setattr(Shared, "upload", lambda self: None)
    monkeypatch.setattr(Shared, "get", lambda self: self.array)
    settings = {"agent": name, "hidden": 8, "normalize_obs": True, "frame_stack": 2}
    settings |= {"recurrent": True, "sequence_length": 2} if kind else {}
    replay = {"prioritized": True, "buffer_size": 10} if name in REPLAYING else {}
    config, engine = resolve([settings, replay, {"max_grad_norm": 1}]), Engine("eager", "meta")
    seat = Seat(NESTED, SPACES[actions] if actions else noise_for(name).action_space, masked=True)
    roster = Roster.built(config.kind, config.agent, {"": seat}, {"": [""]}, engine=engine, seed=0)
    agent = roster.agents[""]
    for function in engine.recorded:
        with OneDevice() as mode:
            function()
        assert mode.operations > 0
    policy = agent.policy()
    extras = [agent.inputs.tensors[key] for key in policy.inputs if key != "action_mask"]
    with OneDevice():
        action = policy(
            agent.inputs.obs,
            *extras,
            *[agent.inputs.mask] * policy.masked,
        )
    for path, leaf in leaf_spaces(seat.action_space):
        assert pick(action[0] if kind else action, path).shape == (1, *leaf.shape)


def test_a_value_from_the_cpu_is_not_frozen_into_another_devices_trace():
    x, scale = torch.ones(3, device="meta"), torch.ones(())
    assert "on cpu" in Recorder(x.device).run(lambda: x * scale).obstacle
    assert "another device" in Recorder(x.device).run(lambda: x * torch.rand(())).obstacle
    assert Recorder(x.device).run(lambda: x * torch.tensor(2.0)).obstacle is None
