"""What ppo learns, what it stores, and how its rounds end."""

import json

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlctl
from rlctl.agents import PPO
from rlctl.memories._rollout import Minibatch
from rlctl.settings._config_text import read_config
from rlctl.training._starting import reopened
from tests.agents.parts import Strict
from tests.agents.worlds import Aim, Corridor, Forbidden, Noise, agent_for, drive
from tests.envs.toys import cartpoles
from tests.training.short_runs import assert_same, rows, stopped, train
from tests.training.toys import GlobalWalk, Walk

SMALL = {"rollout_steps": 128, "batch_size": 64, "epochs": 4, "lr": 5e-3}


def test_the_clipped_objective():
    agent = agent_for("ppo", Corridor())
    agent._weights.set([0.2, 0.1])
    ratio = torch.tensor([1.5, 1.5, 0.5, 0.5, 1.1], requires_grad=True)
    advantage = torch.tensor([2.0, -2, 2, -2, 2])
    losses = agent.actor_loss(Minibatch(*[None] * 3, advantage, None), ratio, torch.ones(5))
    assert losses.tolist() == pytest.approx([-2.5, 2.9, -1.1, 1.5, -2.3])
    assert torch.autograd.grad(losses.sum(), ratio)[0].tolist() == [0, 2, -2, 0, -2]


def test_its_values_are_those_of_a_task_without_the_time_limit():
    agent = agent_for("ppo", Corridor(), gamma=0.9, reward_scale=1, steps=5000, **SMALL)
    drive(agent, Corridor(), 5000)
    values = agent.networks.value(agent.features(torch.arange(3)))
    assert values.tolist() == pytest.approx([max(pair) for pair in Corridor.VALUES], abs=0.03)


def test_it_learns_amounts_in_their_own_ranges():
    agent = agent_for("ppo", Aim(), steps=8000, **SMALL)
    drive(agent, Aim(), 8000)
    actions = agent.policy()(torch.tensor([[0.3], [0.7]])).detach().numpy()
    shares = (actions - [0, -0.1]) / [10, 0.2]
    np.testing.assert_allclose(shares, [[0.3, 0.3], [0.7, 0.7]], atol=0.05)


class Ratios(PPO):
    def actor_loss(self, batch, ratio, entropy):
        seen.append((ratio.detach().clone(), batch.action.clone()))
        return super().actor_loss(batch, ratio, entropy)


seen = []


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("env", [Aim, Forbidden, Strict])
def test_the_stored_probability_is_that_of_the_action_drawn(env, frames):
    """Even of one that was clipped, or drawn under a mask, so the first ratios are 1."""
    seen.clear()
    settings = {"rollout_steps": 16, "engine": "eager", "normalize_obs": False, "log_std_init": 1}
    spaces_of = env().observation_space, env().action_space
    agent = rlctl.make_agent(Ratios, *spaces_of, masked=True, frame_stack=frames, **settings)
    with torch.no_grad():
        for parameter in agent.networks.actor.parameters():
            parameter.normal_(0, 0.2)
    drive(agent, env(), 16)
    ratios, actions = seen[0]
    assert ratios.tolist() == pytest.approx([1] * len(ratios), abs=1e-4)
    assert env is not Aim or actions.abs().max() > 1


def test_a_time_limit_is_valued_on_the_stack_that_came_of_it():
    box = spaces.Box(0, 99, (1,))
    agent = rlctl.make_agent("ppo", box, box, frame_stack=2)
    for obs, is_last in ((1, False), (2, True), (7, False)):
        agent.act([obs])
        agent.observe(0, [obs + 1], False, is_last)
    stored = agent.rollout._filled()
    assert stored["obs"][..., 0].tolist() == [[1, 1], [1, 2], [7, 7]]
    assert stored["next_obs"][..., 0].tolist() == [[1, 2], [2, 3], [7, 8]]


def test_a_round_ends_at_the_kl_limit():
    counts = []
    for limit in (0, 1e-4):
        agent = agent_for("ppo", Aim(), max_kl=limit, **SMALL | {"epochs": 20})
        drive(agent, Aim(), 128)
        counts.append(agent.updates)
    assert counts[0] == 40 and 1 < counts[1] < 10


def test_schedules():
    given = {"clip_range": 0.4, "clip_end_share": 0.5, "entropy_weight": 0.2, "lr_end_share": 0}
    agent = agent_for("ppo", Aim(), steps=40, entropy_end_share=0, lr=0.01, **given)
    drive(agent, Aim(), 10)
    assert agent._weights.array.tolist() == pytest.approx([0.35, 0.15])
    assert agent.optimizer.state_dict()["lr"][0].item() == pytest.approx(0.0075)


def test_an_entropy_bonus_keeps_the_policy_random():
    deviations = []
    for weight in (0, 1):
        agent = agent_for("ppo", Aim(), entropy_weight=weight, entropy_end_share=1, **SMALL)
        drive(agent, Aim(), 1280)
        deviations.append(agent.networks.log_std.mean().item())
    assert deviations[0] < agent.settings.log_std_init < deviations[1]


def test_amounts_with_no_bound_or_one():
    space = spaces.Box(np.float32([-np.inf, 5, -np.inf]), np.float32([np.inf, np.inf, -5]))
    env = Noise(spaces.Box(-1, 1, (2,)), space)
    actions = np.array(drive(agent_for("ppo", env, log_std_init=1), env, 200))
    assert actions[:, 0].min() < -2 < 2 < actions[:, 0].max()
    assert (actions[:, 1].min(), actions[:, 2].max()) == (5, -5)


def test_images_pass_through_one_network_unless_told_otherwise():
    env = Noise(spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Discrete(3))
    for given, layers in (({}, 1), ({"one_network": False}, 2)):
        agent = agent_for("ppo", env, **given)
        drive(agent, env, 12)
        assert sum(isinstance(x, torch.nn.Conv2d) for x in agent.networks.modules()) == layers


@pytest.mark.parametrize(
    "more",
    [{"frame_stack": 2}, {"train_between_episodes": True}, {"env": cartpoles, "num_envs": 3}],
)
def test_it_resumes_exactly_in_the_middle_of_a_rollout(more, tmp_path):
    whole = train(tmp_path / "whole", "ppo", **more)
    cut = stopped(tmp_path / "cut", 47, "ppo", **more)
    with reopened(cut, {"env": more.get("env", Walk)}, False) as training:
        assert len(training.roster.agents[""].rollout) > 0
        training.run()
    assert_same(whole.path, cut)


def test_it_reports_its_figures(tmp_path):
    figures = rows(train(tmp_path, "ppo").path, "train")[-1]
    assert figures.keys() >= {"loss", "actor_loss", "entropy", "kl", "value", "explained"}
    assert 0 < figures["entropy"] <= np.log(3) and figures["value"] < 0


class Alone(Walk):
    open_ones = 0

    def __init__(self):
        if Alone.open_ones:
            raise OSError("the port is in use")
        Alone.open_ones += 1
        super().__init__()

    def close(self):
        Alone.open_ones -= 1


def copies_in(tmp_path, env, **more):
    run = rlctl.train("ppo", env, steps=48, rollout_steps=16, out=tmp_path, **more)
    return read_config(run.path / "config.toml")["num_envs"]


def test_it_chooses_the_number_of_environments(tmp_path):
    assert copies_in(tmp_path / "a", Walk) == 16
    assert copies_in(tmp_path / "b", Walk, num_envs=2) == 2
    assert copies_in(tmp_path / "c", Alone, single_env=True) == 1
    assert copies_in(tmp_path / "d", lambda: gymnasium.make_vec("CartPole-v1", 5)) == 5
    assert agent_for("ppo", Walk()).task.streams == 1


class LateLicence(Walk):
    holder = None

    def reset(self, **options):
        if LateLicence.holder not in (None, self):
            raise OSError("the licence is taken")
        LateLicence.holder = self
        return super().reset(**options)

    def close(self):
        LateLicence.holder = None if LateLicence.holder is self else LateLicence.holder


class OneSimulator(Walk):
    place = property(lambda _: simulator[0], lambda _, x: simulator.__setitem__(0, x))


class FourLicences(Alone):
    def __init__(self):
        if Alone.open_ones == 4:
            raise OSError("no licence is left")
        Alone.open_ones += 1
        Walk.__init__(self)


simulator, built = [None], Walk()


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Alone, "port is in use"),
        (LateLicence, "licence is taken"),
        (OneSimulator, "shared a simulator"),
        (lambda: built, "the same object"),
        (FourLicences, "no licence is left"),
    ],
)
def test_an_environment_whose_copies_clash_gets_one(env, cause, tmp_path):
    with pytest.warns(rlctl.RlctlWarning, match=cause) as caught:
        assert copies_in(tmp_path / "a", env) == 1
    name, value = str(caught[0].message).partition("--set ")[2].split()[0].split("=")
    assert copies_in(tmp_path / "b", env, **{name: json.loads(value)}) == 1
    assert rows(tmp_path / "a", "episode") == rows(tmp_path / "b", "episode") != []
    assert Alone.open_ones == 0


def test_copies_that_the_user_asks_for_are_not_given_up(tmp_path):
    with pytest.raises(OSError, match="no licence is left"):
        copies_in(tmp_path, FourLicences, num_envs=16)
    assert Alone.open_ones == 0


class Unseeded(Walk):
    def noise(self):
        return np.random.default_rng().normal(size=2)


@pytest.mark.parametrize("env", [GlobalWalk, Unseeded])
def test_chance_is_not_taken_for_a_shared_simulator(env, tmp_path):
    assert copies_in(tmp_path, env) == 16


def test_a_run_too_short_for_a_rollout_says_how_long_to_train(tmp_path, judged):
    with pytest.warns(rlctl.RlctlWarning, match="before its first update") as caught:
        train(tmp_path / "short", "ppo", rollout_steps=200)
    steps = int(str(caught[0].message).rpartition(" ")[2].rstrip("."))
    assert steps >= 200


def test_a_rollout_beyond_the_memory_is_refused_at_once():
    screen = spaces.Box(0, 255, (200, 200, 3), np.uint8)
    with pytest.raises(rlctl.InputError, match=r"GB of memory.*Lower rollout_steps"):
        rlctl.make_agent("ppo", screen, spaces.Discrete(2), rollout_steps=2**30)


def test_a_loss_of_the_wrong_shape_is_refused():
    class Mean(PPO):
        def critic_loss(self, batch, value):
            return super().critic_loss(batch, value).mean()

    agent = rlctl.make_agent(Mean, Aim.observation_space, Aim().action_space, rollout_steps=4)
    with pytest.raises(rlctl.InputError, match="critic_loss must return one loss for each"):
        drive(agent, Aim(), 4)
