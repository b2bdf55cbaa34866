"""Every action space of a fixed size, with a mask for each choice, from training to its file."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

import rlctl
from rlctl._masks import MaskReader
from rlctl._values import BadValueError
from rlctl.deploy._export import export_files
from rlctl.deploy._usage import usage
from rlctl.training._starting import reopened
from tests.agents.parts import CHOICES, MIXED, SPACES, Strict, is_legal, strict_vector
from tests.agents.test_engines import assert_engines_agree
from tests.agents.worlds import agent_for, drive
from tests.training.short_runs import assert_same, stopped, train

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PAIRS = [
    *(("ppo", name) for name in SPACES),
    *(("dqn", name) for name in CHOICES),
    *((agent, "amounts") for agent in ("sac", "td3", "ddpg")),
]


def strict(actions, **more):
    return {"env": Strict, "env_args": {"actions": actions, "masked": actions != "amounts"}, **more}


@pytest.mark.parametrize(("agent", "actions"), PAIRS)
def test_no_illegal_action_reaches_the_environment(agent, actions, tmp_path):
    more = {"epsilon_repeat": 5} if agent == "dqn" else {}
    run = train(tmp_path, agent, **strict(actions, num_envs=3, **more))
    assert (run.engine, run.updates > 0) == ("native", True)
    rlctl.evaluate(run, 3, baseline="random", env=Strict, sample=agent in ("ppo", "sac"))
    policy, env = rlctl.load(run), Strict(**strict(actions)["env_args"])
    obs, info = env.reset(seed=0)
    for _ in range(3):
        obs, *_, info = env.step(policy.act(obs, info.get("action_mask")))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(("agent", "actions"), [("ppo", "mixed"), ("dqn", "uneven")])
def test_nor_one_of_a_vector(agent, actions, mode, tmp_path):
    given = {"env": strict_vector, "env_args": {"actions": actions, "mode": mode}, "num_envs": 3}
    assert train(tmp_path, agent, **given).updates


@pytest.mark.parametrize(
    ("agent", "actions"),
    [
        ("ppo", "mixed"),
        ("ppo", "million"),
        ("dqn", "uneven"),
        ("dqn", "switches"),
        ("sac", "amounts"),
    ],
)
def test_the_native_engine_agrees_with_eager_torch(agent, actions):
    masked = actions != "amounts"
    assert_engines_agree(agent, lambda: Strict(actions, masked), masked=masked)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("agent", "actions"), [("ppo", "mixed"), ("dqn", "uneven")])
def test_cuda_graphs(agent, actions):
    assert_engines_agree(agent, lambda: Strict(actions), device="cuda", masked=True)


@pytest.mark.parametrize(
    ("agent", "actions", "more"),
    [("ppo", "mixed", {"workers": True}), ("dqn", "nested", {}), ("sac", "amounts", {})],
)
def test_a_resumed_run_is_the_same(agent, actions, more, tmp_path):
    settings = strict(actions, num_envs=2, **more)
    whole = train(tmp_path / "whole", agent, **settings)
    with reopened(stopped(tmp_path / "cut", 47, agent, **settings), {"env": Strict}, False) as run:
        run.run()
    assert_same(whole.path, tmp_path / "cut")


@pytest.mark.parametrize(
    ("agent", "actions", "format"),
    [
        *(("ppo", "mixed", format) for format in ("torchscript", "onnx", "pt2")),
        ("ppo", "deep", "torchscript"),
        ("dqn", "uneven", "torchscript"),
        ("td3", "amounts", "pt2"),
    ],
)
def test_an_exported_file_gives_the_same_nesting(agent, actions, format, tmp_path):
    run = train(tmp_path / "run", agent, **strict(actions))
    file = export_files(run, tmp_path, format, "best", {}, trust_code=False)[""]
    scope = {}
    exec(usage(file), scope)
    if format != "onnx" and actions == "mixed":
        assert scope["action"].keys() == MIXED.keys()
        assert [part.shape for part in scope["action"]["valves"]] == [(1, 2), (1, 1)]
    played = (rlctl.evaluate(run, 4, env=Strict, policy=policy) for policy in (None, file.path))
    assert next(played).returns == pytest.approx(next(played).returns, rel=1e-4)


class Copying(gymnasium.Env):
    """One step, which pays for each of 24 switches that copies its number's sign."""

    observation_space, action_space = spaces.Box(-1, 1, (24,)), spaces.MultiBinary(24)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.choice(np.float32([-1, 1]), 24)
        return self.obs, {}

    def step(self, action):
        return self.obs, float((action == (self.obs > 0)).sum()), True, False, {}


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_sixteen_million_joint_actions_are_learned(agent, tmp_path):
    more = {"rollout_steps": 512} if agent == "ppo" else {"num_envs": 8, "train_every": 8}
    run = rlctl.train(agent, Copying, steps=16_000, out=tmp_path, eval_every=0, **more)
    assert run.return_mean > 22  # Random actions get 12.


def test_the_cost_is_that_of_the_sum_of_the_choices():
    space = spaces.MultiDiscrete([1000, *[2] * 100])
    for name in ("ppo", "dqn"):
        agent = rlctl.make_agent(name, spaces.Box(0, 1, (1,)), space, hidden=[8])
        assert agent.policy().network(torch.zeros(1, 1)).shape == (1, 1200)


FLAGS = [1, 0, 1, 0, 1]


@pytest.mark.parametrize(
    "mask",
    [
        (np.int8([1, 0, 1]), np.int8([0, 1])),
        [[True, False, True], [False, True]],
        np.array([np.array([1, 0, 1]), np.array([0, 1])], object),
        FLAGS,
        np.array([FLAGS], float),
    ],
)
def test_the_ways_to_write_a_mask(mask):
    read = MaskReader(spaces.MultiDiscrete([3, 2]), "mask", by_choice=True)
    assert read(mask, None).tolist() == FLAGS


def test_a_table_a_missing_key_and_gymnasiums_switches():
    def flags(space, mask):
        return "".join(map(str, MaskReader(space, "mask", True)(mask, None).astype(int)))

    assert flags(spaces.MultiDiscrete([3, 3]), np.array([[1, 0, 1], [0, 1, 1]])) == "101011"
    assert flags(MIXED, {"valves": ((None, [0, 1]), None)}) == "11111" + "111" + "01"
    for mask in (np.int8([0, 1, 2]), [0, 1, 2], [[1, 0], [0, 1], [1, 1]], [1, 0, 0, 1, 1, 1]):
        assert flags(spaces.MultiBinary(3), mask) == "100111"


@pytest.mark.parametrize(
    ("space", "mask", "cause"),
    [
        (MIXED, {"valve": None}, "has the key 'valve'"),
        (MIXED, {"valves": ([1, 1, 1],)}, r"\['valves'\] is .* must be a tuple of 2"),
        (MIXED, {"valves": (([1, 1], [1, 1]), None)}, r"\['valves'\]\[0\]\[0\] has shape \(2,\)"),
        (MIXED, {'say "go".now': "yes"}, "where numbers are expected"),
        (spaces.MultiBinary(2), np.array([True, False]), "2 to leave it free"),
        (CHOICES["million"], ([1] * 10,) * 5, "has 5 rows, and there are 6 choices"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused_with_the_cause(space, mask, cause):
    with pytest.raises(BadValueError, match=cause):
        MaskReader(space, "mask", by_choice=True)(mask, None)


class Stuck(Strict):
    def seen(self):
        obs, _ = super().seen()
        return obs, {"action_mask": {"valves": (([1, 1, 1], [0, 0]), None)}}


def test_a_choice_with_no_legal_value_is_named(tmp_path):
    with pytest.raises(rlctl.RunError, match=r"allows no value of action\['valves'\]\[0\]\[1\]"):
        train(tmp_path, "ppo", env=Stuck)


class Different(gymnasium.Env):
    """Its two choices must differ, which no mask for each choice can say."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.MultiDiscrete([3, 3])

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {"action_mask": 1 - np.eye(3, dtype=int).ravel()}

    def step(self, action):
        assert action[0] != action[1]
        return self.reset()[0], float(action.sum()), True, False, {}


def test_ppo_follows_a_mask_of_combinations(tmp_path):
    assert train(tmp_path, "ppo", env=Different).updates


@pytest.mark.parametrize("agent", ["dqn", "expected-sarsa", "ppo"])
def test_a_list_follows_a_row_of_flags_for_each_choice(agent):
    env = Strict("uneven")
    listed = [[[-3, 0], [10, 1]], [[5, 1], [20, 3]]]
    learner = agent_for(agent, env, masked=True, actions=listed)
    flags = np.ones(125, int)
    flags[0] = 0
    assert {learner.act(np.zeros(3), flags)[0, 0] for _ in range(20)} == {5}


def test_a_loop_of_ones_own_gives_nested_masks():
    env = Strict()
    learner = agent_for("ppo", env, masked=True)
    action = drive(learner, env, 25)[-1]
    assert learner.updates and isinstance(action['say "go".now'], int)
    assert is_legal(MIXED, learner.act(np.zeros(3), env.mask), env.mask)


@pytest.mark.parametrize("actions", ["mixed", "million", "few"])
def test_check_plays_legal_actions(actions):
    report = rlctl.check(Strict, env_args={"actions": actions})
    assert report.can_train, report.problems


class Few(gymnasium.Env):
    """Its first choice must be 1, and its second 0."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, switches, mask, by_method):
        self.action_space = spaces.MultiBinary(3) if switches else spaces.MultiDiscrete([3, 2])
        self.info = {} if by_method else {"action_mask": np.int8(mask)}
        if by_method:
            self.action_masks = lambda: [*map(bool, mask)]

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), self.info

    def step(self, action):
        assert action[:2].tolist() == [1, 0]
        return np.ones(1, np.float32), float(action.sum()), False, False, self.info


@pytest.mark.parametrize("agent", ["dqn", "expected-sarsa", "ppo"])
@pytest.mark.parametrize(
    "form",
    [
        (False, [0, 1, 0, 1, 0], False),
        (False, [0, 1, 0, 1, 0], True),
        (True, [0, 1, 1, 0, 1, 1], True),
        (True, [1, 0, 2], False),
    ],
)
def test_the_masks_of_sb3_contrib_and_gymnasium_where_combinations_are_few(agent, form, tmp_path):
    run = train(tmp_path, agent, env=lambda: TimeLimit(Few(*form), 4))
    assert rlctl.load(run).act([1], form[1])[:2].tolist() == [1, 0]
