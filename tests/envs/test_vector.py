"""Vector environments, whose arrays are checked and passed on whole."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

import rlctl
from rlctl import InputError, RunError
from rlctl.envs import EnvRecipe, Episode, open_source
from tests.envs.test_resume import assert_resumes
from tests.envs.toys import Counter, Drift, counters, play
from tests.training.short_runs import train

MODES = ["NextStep", "SameStep", "Disabled"]


class Clocks(VectorEnv):
    """In NumPy, and in one array that it overwrites. Part i counts to i + 2, for a reward of 1."""

    single_observation_space, single_action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def __init__(self, mode="NextStep", num_envs=3, spoil=lambda outcome: outcome):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode(mode)}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.time, self.mode, self.spoil = np.zeros((num_envs, 1), np.float32), mode, spoil

    def reset(self, *, seed=None, options=None):
        self.time[options["reset_mask"] if options else ...] = 0
        return self.time, {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        lengths, info = np.arange(self.num_envs) + 2, {}
        resetting = self.time[:, 0] == lengths
        self.time[:, 0] = np.where(resetting, 0, self.time[:, 0] + 1)
        ended = self.time[:, 0] == lengths
        if self.mode == "SameStep":
            info["final_obs"], self.time[ended] = self.time.copy(), 0
        return self.spoil((self.time, 1.0 - resetting, ended, ended & False, info))


@pytest.mark.parametrize("delays", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_each_mode_gives_the_same_transitions(mode, delays):
    source = open_source(EnvRecipe(Clocks, {"mode": mode}, delay_reward=delays), seed=0)
    for row, steps in play(source, 12)[""].streams.items():
        end = row + 2
        episode = [(t, t + 1, (end * (t + 1 == end) if delays else 1)) for t in range(end)]
        assert [(s.obs[0], s.next_obs[0], s.reward) for s in steps[: 2 * end]] == episode * 2
        assert [s.terminated for s in steps[:end]] == [False] * (end - 1) + [True]
    assert set(source.finished) == {Episode(2.0, 2), Episode(3.0, 3), Episode(4.0, 4)}


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, np.float32([[0], [np.nan], [0]]), "the observation holds NaN"),
        (0, np.zeros(2), r"the observation has shape \(2,\)"),
        (1, [0, np.nan, 0], "the reward is NaN"),
        (1, [0, 0, 1e39], "the reward is 1e\\+39, too large"),
        (1, 1.0, r"the reward has shape \(\), and there are 3 environments"),
        (2, [False, False], r"the terminated flag has shape \(2,\)"),
        (3, {}, r"step\(\) did not return"),
    ],
)
def test_a_bad_value_stops_the_run(place, value, message):
    def spoil(outcome):
        return (*outcome[:place], value, *outcome[place + 1 :])

    with pytest.raises(RunError, match=f"At step 1, {message}"):
        play(open_source(EnvRecipe(lambda: Clocks(spoil=spoil)), seed=0), 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", [np.asarray, list])
def test_masks_follow_parts_that_end_apart(mode, form):
    class Masked(Counter):
        def info(self):
            return {"action_mask": form(super().info()["action_mask"])}

    def make(lengths):
        return SyncVectorEnv([lambda n=n: Masked(n, True) for n in lengths], autoreset_mode=mode)

    streams = play(open_source(EnvRecipe(lambda: make((2, 3))), seed=0), 9)[""].streams
    for step in [*streams[0], *streams[1]]:
        assert step.mask.tolist() == [step.obs[0] == action for action in range(3)]
        assert step.next_mask.tolist() == [step.next_obs[0] in (3, action) for action in range(3)]
    with pytest.raises(RunError, match="allows no action, though the episode goes on"):
        play(open_source(EnvRecipe(lambda: make((2, 4))), seed=0), 3)


def test_nested_actions_reach_the_parts_and_are_replayed():
    assert_resumes(EnvRecipe(lambda: SyncVectorEnv([Drift] * 2)), 17)


@pytest.mark.parametrize("mode", MODES)
def test_evaluation_takes_one_episode_of_each_part_so_that_short_ones_weigh_no_more(mode, tmp_path):
    env = {"env": counters, "env_args": {"mode": mode, "lengths": [1, 5, 3]}}
    run = train(tmp_path, **env)
    assert sorted(rlctl.evaluate(run, 7, **env).lengths) == [1, 1, 1, 3, 3, 5, 5]
    with pytest.warns(rlctl.RlctlWarning, match="stopped episodes at 4 steps"):
        cut = rlctl.evaluate(run, 6, eval_max_steps=4, **env)
    assert (sorted(cut.lengths), cut.cut_off) == ([1, 1, 3, 3, 4, 4], 2)


def test_evaluation_builds_no_more_parts_than_it_plays(tmp_path):
    sizes = []

    def make(num_envs):
        sizes.append(num_envs)
        return gymnasium.make_vec("CartPole-v1", num_envs)

    train(tmp_path, env=make, env_args={"num_envs": 8}, eval_every=0, final_episodes=3)
    assert sizes == [8, 2, 3, 3]  # to train, to choose, to score, and for random actions


def pool(**more):
    envpool = pytest.importorskip("envpool")
    return envpool.make_gymnasium(**{"task_id": "CartPole-v1", "num_envs": 3} | more)


@pytest.mark.filterwarnings("error:.*seed")
@pytest.mark.parametrize("wrappers", [(), ["RecordEpisodeStatistics"]])
def test_an_envpool_follows_the_runs_seed(wrappers):
    def first(**options):
        with open_source(EnvRecipe(pool, wrappers=wrappers), **options) as source:
            return source.observe()[""].obs.tolist()

    assert first(seed=1) == first(seed=1) != first(seed=2) != first(seed=2, evaluation=True)


@pytest.mark.parametrize(("agent", "task"), [("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")])
def test_an_envpool_trains_and_resumes(agent, task, tmp_path):
    assert_resumes(EnvRecipe(pool, {"task_id": task}), 40)
    assert train(tmp_path, agent, env=pool, env_args={"task_id": task}).updates > 0


def test_an_envpool_that_steps_in_parts_is_refused():
    with pytest.raises(InputError, match="Leave its batch_size"):
        open_source(EnvRecipe(pool, {"batch_size": 2}), seed=0)


class Strict(gymnasium.Env):
    """One action is legal in each step, and episodes differ in length."""

    observation_space = spaces.Discrete(9)

    def __init__(self, actions):
        sizes = actions.nvec if actions.shape else [actions.n]
        self.action_space, self.choices = actions, [*np.ndindex(*sizes)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, 8)
        return self.seen()

    def seen(self):
        self.legal = self.np_random.integers(len(self.choices))
        return self.left, {"action_mask": np.arange(len(self.choices)) == self.legal}

    def step(self, action):
        assert tuple(np.ravel(action - self.action_space.start)) == self.choices[self.legal]
        self.left -= 1
        obs, info = self.seen()
        return obs, 1, self.left == 0, False, info


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("actions", [spaces.Discrete(5, start=2), spaces.MultiDiscrete([2, 3])])
def test_a_part_that_evaluation_does_not_count_gets_legal_actions(mode, actions, tmp_path):
    def strict():
        return SyncVectorEnv([lambda: Strict(actions)] * 4, autoreset_mode=mode)

    assert train(tmp_path, env=strict, eval_episodes=3).return_mean >= 1


def test_a_time_limit_goes_to_the_function_that_builds_the_vector(tmp_path):
    args = {"id": "CartPole-v1", "num_envs": 2, "max_episode_steps": 4}
    assert train(tmp_path / "a", env="gymnasium:make_vec", env_args=args).return_mean == 4
    with pytest.raises(InputError, match="no argument max_episode_steps"):
        train(tmp_path / "b", env=Clocks, env_args={"max_episode_steps": 4})
