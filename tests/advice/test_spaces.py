"""A refusal of a space names only what takes that space."""

import pytest
from gymnasium.wrappers import FlattenObservation

import rlctl
from rlctl.envs import Seat
from rlctl.runs._choosing import choose_agent
from tests.advice.following import QUICK, WORLDS, agents_in, flags_in, refusal, succeeds
from tests.advice.worlds import ACTIONS, World


@pytest.mark.parametrize(
    ("agent", "env", "actions", "more"),
    [
        ("sac", "World", "choice", ""),
        ("dqn", "World", "box", ""),
        ("dqn", "World", "wide_box", ""),
        ("action-q", "World", "huge_box", ""),
        ("dqn", "World", "counts", ""),
        ("expected-sarsa", "World", "dials", ""),
        ("action-q", "World", "switches", ""),
        ("dqn", "World", "switches", "--set factored=false"),
        ("udrl", "World", "dials", ""),
        ("sac", "World", "dials", ""),
        ("td3", "World", "switches", ""),
        ("sac", "World", "mixed", "--set wrappers=RecordEpisodeStatistics"),
        ("dqn", "World", "mixed", ""),
        ("action-q", "World", "pair", ""),
        ("sac", "vector", "mixed", ""),
        ("udrl", "vector", "pair", ""),
        ("sac", "Pair", "box", ""),
        ("dqn", "Pair", "box", ""),
        ("ddpg", "Pair", "switches", ""),
        ("dqn", "Pair", "mixed", ""),
    ],
)
def test_each_agent_and_flag_that_is_named_takes_the_actions(shell, agent, env, actions, more):
    rest = f"--env {WORLDS}:{env} --env-arg actions={actions} {more} {QUICK}"
    message = refusal(shell, f"rlctl train {agent} {rest}")
    others, flags = agents_in(message.partition("\n")[2]), flags_in(message)
    assert others or flags
    if "without factored" in message:
        rest = rest.replace(more, "")
    for other in others[:1]:
        succeeds(shell, f"rlctl train {other} {rest}")
    for other in others[1:]:  # Building one is where it would refuse, and is quicker.
        for space in [ACTIONS[actions], *[ACTIONS["choice"]] * (env == "Pair")]:
            rlctl.make_agent(other, ACTIONS["box"], space, hidden=[4], engine="eager")
    if flags:
        assert all(word in flags for word in more.split("=")[1:])
        succeeds(shell, f"rlctl train {agent} {rest} {flags}")


@pytest.mark.parametrize("agent", ["dqn", "action-q", "sac", "udrl"])
def test_unbounded_actions_are_sent_to_ppo_alone(shell, agent):
    rest = f"--env {WORLDS}:World --env-arg actions=unbounded {QUICK}"
    advice = refusal(shell, f"rlctl train {agent} {rest}").partition("\n")[2]
    assert "finite low and high" in advice
    assert (agents_in(advice), flags_in(advice)) == (["ppo"], "")
    succeeds(shell, f"rlctl train ppo {rest}")


def test_leaving_out_clip_action(shell):
    line = f"rlctl train sac --env Pendulum-v1 --env-arg max_episode_steps=3 {QUICK}"
    assert "ClipAction took them away" in refusal(shell, f"{line} --set wrappers=ClipAction")
    succeeds(shell, line)


def test_another_agent_is_not_to_be_given_this_ones_grid(shell):
    line = f"rlctl train dqn --env {WORLDS}:World --env-arg actions=wide_box --set action_bins=9"
    assert "Try sac, td3, ddpg or ppo, without action_bins." in refusal(shell, line)


@pytest.mark.parametrize("actions", ACTIONS)
def test_an_agent_is_chosen_for_every_space_and_takes_it(actions):
    name, _ = choose_agent({"": Seat(ACTIONS["box"], ACTIONS[actions])})
    agent = rlctl.make_agent(name, ACTIONS["box"], ACTIONS[actions], hidden=[4], engine="eager")
    assert ACTIONS[actions].contains(agent.act(ACTIONS["box"].sample()))


@pytest.mark.parametrize(
    ("env", "seen", "more"),
    [
        ("World", "mission", ""),
        ("World", "mission", "--set 'wrappers=[{name=TimeLimit, max_episode_steps=2}]'"),
        ("World", "nested", "--set num_envs=2 --set workers=true"),
        ("World", "tuple", ""),
        ("vector", "mission", ""),
        ("Pair", "nested", ""),
    ],
)
def test_the_flag_drops_a_part_with_no_fixed_size(shell, env, seen, more):
    line = f"rlctl train dqn --env {WORLDS}:{env} --env-arg seen={seen} {more} {QUICK}"
    flags = flags_in(refusal(shell, line))
    assert ("TimeLimit" in flags) == ("TimeLimit" in more)
    succeeds(shell, f"{line} {flags}")


def test_minigrids_mission(shell):
    pytest.importorskip("minigrid")
    line = f"rlctl train dqn --env minigrid:MiniGrid-Empty-5x5-v0 --env-arg max_steps=4 {QUICK}"
    message = refusal(shell, line)
    assert "obs['mission']" in message
    succeeds(shell, f"{line} {flags_in(message)}")


def test_an_observation_that_is_all_text_needs_a_wrapper(tmp_path):
    given = {"env_args": {"seen": "text"}, "steps": 4, "engine": "eager", "out": tmp_path}
    with pytest.raises(rlctl.InputError, match="Use a wrapper to turn it into Box"):
        rlctl.train("dqn", World, **given)
    rlctl.train("dqn", World, wrappers=[FlattenObservation], **given)
