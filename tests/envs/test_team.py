import numpy as np
import pytest
from gymnasium import spaces

from rlctl._errors import InputError, RunError
from rlctl.envs import EnvRecipe, Episode, open_source
from tests.envs.toys import Relay, play


@pytest.mark.parametrize("options", [{}, {"num_envs": 2}, {"num_envs": 2, "workers": True}])
def test_agents_leave_and_join(options):
    with open_source(EnvRecipe(Relay), seed=0, **options) as source:
        drivers = play(source, 6)
    b, c = drivers["B"].streams[0], drivers["C"].streams[0]
    assert [(s.obs, s.next_obs, s.terminated) for s in b] == [
        (0, 1, False),
        (1, 2, True),
        (0, 1, False),
    ]
    assert [(s.obs[0], s.truncated) for s in c] == [(2, False), (3, False), (4, True)]
    assert drivers["never"].streams == {}
    assert source.finished[0] == Episode(10 / 3, 5, {"A": 5.0, "B": 2.0, "C": 3.0})


def test_an_agent_that_vanishes_is_terminated():
    source = open_source(EnvRecipe(Relay, {"silent_exit": True}), seed=0)
    last = play(source, 3)["B"].streams[0][-1]
    assert (last.obs, last.reward, last.terminated) == (1, 1.0, True)


def test_an_agent_that_leaves_at_a_time_limit_is_not_terminated():
    last = play(open_source(EnvRecipe(Relay), seed=0), 5)["A"].streams[0][-1]
    assert (last.terminated, last.truncated) == (False, True)


def test_each_agents_delayed_reward_comes_when_it_leaves():
    drivers = play(open_source(EnvRecipe(Relay, delay_reward=True), seed=0), 5)
    assert [step.reward for step in drivers["B"].streams[0]] == [0, 2]
    assert [step.reward for step in drivers["C"].streams[0]] == [0, 0, 3]


def test_a_mask_may_come_with_the_observation():
    class Masked(Relay):
        def observation_space(self, agent):
            inner = super().observation_space(agent)
            return spaces.Dict(observation=inner, action_mask=spaces.MultiBinary(2))

        def action_space(self, agent):
            return spaces.Discrete(2)

        def seen(self, agents):
            inner = super().seen(agents)
            return {name: {"observation": inner[name], "action_mask": [0, 1]} for name in agents}

    source = open_source(EnvRecipe(Masked), seed=0)
    assert source.seats["A"].observation_space == spaces.Discrete(10)
    first = play(source, 3)["C"].streams[0][0]
    assert (first.obs.tolist(), first.mask.tolist()) == ([2, 2], [False, True])


def test_a_bad_value_names_its_agent():
    class Broken(Relay):
        def seen(self, agents):
            return super().seen(agents) | {"C": [np.nan, 0]}

    with pytest.raises(RunError, match="At step 2, C's observation holds NaN"):
        play(open_source(EnvRecipe(Broken), seed=0), 2)


def test_gymnasiums_wrappers_are_refused():
    with pytest.raises(InputError, match="environments with one agent"):
        open_source(EnvRecipe(Relay, wrappers=["ClipAction"]), seed=0)


@pytest.mark.parametrize(
    "env",
    ["mpe2:simple_spread_v4", "mpe2.simple_spread_v4:parallel_env", "mpe2.simple_spread_v4:env"],
)
def test_a_real_pettingzoo_environment(env):
    pytest.importorskip("mpe2")
    source = open_source(EnvRecipe(env, {"N": 2, "continuous_actions": True}), seed=0)
    assert list(source.seats) == ["agent_0", "agent_1"]
    steps = play(source, 25)["agent_1"].streams[0]
    assert steps[-1].truncated
    assert source.finished[0].by_agent["agent_1"] == pytest.approx(sum(s.reward for s in steps))
