"""Which episodes udrl keeps, and what it asks of itself."""

import numpy as np
import pytest

from tests.agents.worlds import agent_for, noise_for

OBS = np.zeros(4, np.float32)


def after_episodes(episodes, **settings):
    agent = agent_for("udrl", noise_for("udrl"), **settings)
    for rewards in episodes:
        play(agent, rewards)
    return agent


def play(agent, rewards):
    for step, reward in enumerate(rewards, 1):
        agent.act(OBS)
        agent.observe(reward, OBS, step == len(rewards), False)


def kept(returns, **settings):
    agent = after_episodes([[total] for total in returns], **settings)
    return agent.memory.buffer.returns.tolist()


def test_after_the_warm_up_only_the_top_share_is_kept():
    # 3 is second of five, 2.5 is fourth of six, and 1.5 is sixth of seven.
    returns = [4, 2.75, 2, 1, 3, 2.5, 1.5]
    assert kept(returns, warmup_episodes=4, keep_share=0.5) == [4, 3, 2.75, 2, 1]
    assert kept(returns, warmup_episodes=4, keep_share=1) == sorted(returns, reverse=True)


def test_equal_failures_do_not_push_out_a_rare_success():
    assert kept([0, 0, 1, *[0] * 200], max_episodes=3) == [1, 0, 0]


def test_episodes_as_good_as_the_best_are_kept_however_common():
    assert kept([0, 0, *[1] * 60], max_episodes=55) == [1] * 55


@pytest.mark.parametrize("reward", [-np.inf, np.nan])
def test_an_episode_with_a_broken_reward_is_refused_and_not_just_dropped(reward):
    with pytest.raises(ValueError, match="finite"):
        kept([1, 1, 1, reward])


@pytest.mark.parametrize(
    ("episodes", "goal"),
    [
        ([[1] * 2, [1] * 6], (7, 7)),  # the average is 4 in 4 steps
        ([[-1] * 4, [-1] * 12], (-2, 2)),  # the average is -8 in 8 steps
        ([[5], [0] * 9], (6.25, 1)),  # no horizon is under a step
    ],
)
def test_evaluation_asks_for_half_of_the_best_episodes_lead_again(episodes, goal):
    agent = after_episodes(episodes, best_episodes=1)
    agent.update()
    assert tuple(agent.policy().command.tolist()) == goal


def test_training_asks_for_return_and_time_beyond_the_best_together():
    commands = []
    for seed in range(8):
        agent = after_episodes([[2] * 2, [2] * 6], best_episodes=1, optimism=2, seed=seed)
        agent.act(OBS)
        commands.append(agent.commands[0].tolist())
    desired, horizons = np.transpose(commands)
    assert desired == pytest.approx(2 * horizons)
    assert 6 < horizons.min() < 8 < horizons.max() < 10


def test_a_saved_agent_ranks_new_episodes_as_the_first_would():
    first = after_episodes([[9], [9], [8], [8], [8]])
    second = after_episodes([])
    second.load_state_dict(first.state_dict())
    for agent in (first, second):
        play(agent, [7])
        assert agent.memory.buffer.returns.tolist() == [9, 9]
