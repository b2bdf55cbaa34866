"""Games of turns: their transitions, self-play, and play against opponents."""

import json

import numpy as np
import pytest
from gymnasium import spaces

import rlctl
from rlctl.envs import EnvRecipe, open_source
from rlctl.settings._config_text import read_config
from rlctl.training._playing import Evaluation
from rlctl.training._starting import reopened, started
from tests.training import games
from tests.training.games import Nim, Roles, perfect, take_one
from tests.training.short_runs import assert_same, rows, short, stopped, train
from tests.training.toys import CoinFlipping, Walk

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
NIM = f"{games.__file__}:Nim"


def transitions(moves, game=Nim, **args):
    """Each is (seat, obs, reward, next_obs, terminated, truncated), as they come after a move."""
    found = []
    with open_source(EnvRecipe(game, args), seed=0) as source:
        for move in moves:
            (seat,) = source.observe()
            steps = source.step({seat: [move]}).items()
            fields = ("obs", "reward", "next_obs", "terminated", "truncated")
            found.append({(n, *(getattr(x, each).item() for each in fields)) for n, x in steps})
        return found, source.finished


@pytest.mark.parametrize("mask_in", ["obs", "info"])
def test_a_transition_runs_to_the_next_move_and_the_loser_gets_its_last_reward(mask_in):
    found, (episode,) = transitions([0, 1, 2], stones=(6, 7), fee=0.25, blind=2, mask_in=mask_in)
    assert found == [
        set(),
        {("a", 6, -0.25, 3, False, False)},
        {("a", 3, 0.75, 0, True, False), ("b", 5, -3.25, 0, True, False)},
    ]
    assert (episode.by_agent, episode.length) == ({"a": 0.5, "b": -3.25}, 3)


def test_a_player_who_never_moved_has_a_return_and_no_transition():
    found, (episode,) = transitions([0, 0], stones=(2, 3), players=3)
    assert {seat for seat, *_ in found[1]} == {"a", "b"}
    assert episode.by_agent == {"a": -1, "b": 1, "c": -1}


def test_a_time_limit_truncates_every_players_game():
    found, _ = transitions([0, 0], stones=(9, 10), fee=1, max_episode_steps=2)
    assert found[1] == {("a", 9, -1, 7, False, True), ("b", 8, -1, 7, False, True)}


class Undying(Nim):
    def step(self, action):
        return None if action is None else super().step(action)


def test_a_game_that_keeps_its_dead_is_told_so(tmp_path):
    with pytest.raises(rlctl.RunError, match=r"still to move after its game has ended.*step\(None"):
        train(tmp_path, env=Undying)


@pytest.mark.parametrize("shared", ["auto", False])
def test_each_stored_move_is_the_one_that_was_made(shared, tmp_path):
    """With a fee of 0 but for the taker's, the stones that are left show it."""
    settings = short("ppo", env=Nim, num_envs=4, steps=3000, rollout_steps=5000, shared=shared)
    with started([settings | {"seat_ids": False}], tmp_path) as training:
        training.run()
        for agent in training.roster.agents.values():
            steps = agent.rollout._filled()
            left = steps["obs"] - (steps["action"] + 1)
            assert ((left == 0) == (steps["reward"] == 1)).all()
            replies = (left - steps["next_obs"])[left > 0]
            assert set(replies) == {1, 2, 3}
        stored = sum(len(agent.rollout) for agent in training.roster.agents.values())
    # Of the games against the pool, only one seat's moves are learned from.
    assert stored / 3000 == pytest.approx(1 - training.config.run.pool_share / 2, abs=0.06)


@pytest.fixture(scope="module", params=["dqn", "ppo"])
def trained(request, tmp_path_factory):
    more = {"rollout_steps": 256, "batch_size": 64} if request.param == "ppo" else {}
    out = tmp_path_factory.mktemp("nim") / "run"
    return rlctl.train(
        request.param, NIM, steps=10_000, hidden=[32], final_episodes=60, out=out, **more
    )


def test_self_play_finds_the_winning_moves(trained):
    policy = rlctl.load(trained)
    for seat in policy:
        for stones in (1, 2, 3, 5, 6, 7):
            obs = {"observation": stones, "action_mask": [1, stones > 1, stones > 2]}
            assert policy.act({seat: obs}) == {seat: perfect(obs)}


def test_best_is_chosen_against_a_fixed_opponent(trained):
    assert {row["return"] for row in rows(trained.path, "episode")} == {0}
    last = rows(trained.path, "eval")[-1]
    games_played = last["wins"] + last["draws"] + last["losses"]
    assert last["return_mean"] == pytest.approx((last["wins"] - last["losses"]) / games_played)
    assert trained.return_mean > 0.5


def test_the_policy_takes_each_seat_in_turn(trained):
    """From seven stones the first player wins, whatever the second does."""
    given = {"env": Nim, "env_args": {"stones": [7, 12]}}
    played = rlctl.evaluate(trained, 6, opponent=perfect, **given)
    assert [seat for seat, _ in played.outcomes] == ["a", "b"] * 3
    assert played.returns == [outcome for _, outcome in played.outcomes]
    assert [info["place"] for info in played.infos] == [0, 1] * 3
    assert played.wins + played.losses == 6 and min(played.wins, played.losses) > 0


def test_the_command_counts_wins_draws_and_losses(trained, shell):
    line = f"rlctl eval {trained.path} --trust-code --episodes 40"
    for opponent in ("random", f"{games.__file__}:take_one", trained.path):
        counts = json.loads(shell(f"{line} --opponent {opponent} --json").out)
        assert counts["wins"] + counts["draws"] + counts["losses"] == 40
        assert counts["wins"] > (10 if opponent == trained.path else 30)
    assert "Wins" in (text := shell(f"{line} --baseline random").out)
    assert "better than random actions" in text
    assert "no opponent nobody" in shell(f"{line} --opponent nobody").err
    assert json.loads(shell(f"{line} --opponent self --json").out)["return_mean"] == 0


def test_games_that_never_vary_claim_no_interval(tmp_path):
    run = train(tmp_path, env=Nim, env_args={"stones": [9, 10]})
    assert rlctl.evaluate(run, 30, env=Nim, opponent=take_one).return_interval is None
    assert rlctl.evaluate(run, 30, env=Nim).return_interval is not None


def test_an_exported_file_plays_the_same_games(trained, tmp_path):
    assert rlctl.export(trained, tmp_path).keys() == {"a", "b"}
    own, files = (rlctl.evaluate(trained, 20, env=Nim, policy=x) for x in (None, tmp_path))
    assert own.outcomes == files.outcomes


@pytest.mark.parametrize(
    ("agent", "more"),
    [
        ("dqn", {"num_envs": 1, "frame_stack": 2}),
        ("dqn", {"num_envs": 2, "workers": True, "env_args": {"players": 3, "stones": [2, 9]}}),
        ("ppo", {"num_envs": 3}),
        ("ppo", {"num_envs": 3, "shared": False}),
    ],
)
def test_a_resumed_run_is_the_same_with_its_pool(agent, more, tmp_path, monkeypatch):
    monkeypatch.setattr("rlctl.learning._self_play._FIRST_GAP", 10)
    monkeypatch.setattr("rlctl.learning._self_play._STINT", 7)
    more = {"env": Nim, "pool_size": 2, **more}
    whole = train(tmp_path / "whole", agent, **more)
    with reopened(stopped(tmp_path / "cut", 65, agent, **more), {"env": Nim}, False) as training:
        assert 0 < len(training.loop.seating._pool) <= 2
        training.run()
    assert_same(whole.path, tmp_path / "cut")


def test_an_opponent_of_ones_own_chooses_best_and_is_not_run_unasked(tmp_path):
    run = train(tmp_path, env="classic/tictactoe-v3", opponent=f"{games.__file__}:first_free")
    assert rlctl.evaluate(run, 2).opponent == "random"
    with pytest.raises(rlctl.InputError, match="first_free"):
        rlctl.resume(run, 160)
    assert rlctl.resume(run, 160, trust_code=True).steps == 160


@pytest.mark.parametrize("agent", ["udrl", "expected-sarsa", CoinFlipping])
def test_an_agent_that_cannot_wait_for_an_outcome_is_refused(agent, tmp_path):
    with pytest.raises(rlctl.InputError, match=r"take turns\. Try dqn or ppo"):
        rlctl.train(agent, Nim, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_opponent_needs_a_seat(tmp_path):
    with pytest.raises(rlctl.InputError, match="has one agent"):
        rlctl.evaluate(train(tmp_path), 1, env=Walk, opponent="random")


def test_a_team_that_moves_at_once_can_have_an_opponent_too(tmp_path):
    played = rlctl.evaluate(train(tmp_path, env=Roles), 6, env=Roles, opponent=lambda obs: 3)
    assert [seat for seat, _ in played.outcomes] == ["x", "y", "z"] * 2
    assert played.losses == 0 and played.draws == played.returns.count(0)


def test_a_game_has_defaults_of_its_own_beneath_the_users(tmp_path):
    def stored(name, **given):
        with started([{"env": Nim, "agent": "dqn", **given}], tmp_path / name) as training:
            return read_config(training.folder.config_file)

    usual, given = stored("a"), stored("b", n_step=4, num_envs=2, steps=1000)
    assert (usual["n_step"], usual["num_envs"]) == (1, 16)
    assert stored("c", task_kind="plain")["n_step"] == 3
    assert (given["n_step"], given["num_envs"], given["lr_steps"]) == (4, 2, 1000)


@pytest.mark.filterwarnings("ignore:.*leading runs warned")
def test_a_game_is_checked_plotted_and_swept(tmp_path):
    assert (report := rlctl.check(Nim)).can_train and report.agent == "ppo"
    settings = {name: x for name, x in short("ppo", env=NIM).items() if name != "agent"}
    for _ in range(2):  # the second finds its runs finished
        rlctl.sweep("ppo", out=tmp_path / "sweep", seeds=1, workers=1, **settings)
    (run,) = (file.parent for file in (tmp_path / "sweep").rglob("rlctl.json"))
    rlctl.evaluate(run, 2, env=Nim, plot=tmp_path / "game.svg")
    assert (tmp_path / "game.svg").stat().st_size


def test_the_returns_of_self_play_are_no_cause_for_a_warning(tmp_path, judged):
    assert train(tmp_path, env=Nim, eval_episodes=0).warnings == []


class Abrupt(Nim):
    def step(self, action):
        super().step(action)
        self.agents = self.agents if self.stones else []


def test_a_game_may_end_by_emptying_its_agents():
    found, (episode,) = transitions([0, 2], Abrupt, stones=(4, 5))
    assert {(seat, reward, ended) for seat, _, reward, _, ended, _ in found[1]} == {
        ("a", -1, True),
        ("b", 1, True),
    }
    assert episode.length == 2


class Dealt(Nim):
    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.terminations = dict.fromkeys(self.agents, self.stones > 6)


def test_a_game_that_is_over_at_the_deal_is_dealt_again(tmp_path):
    assert max(row["length"] for row in rows(train(tmp_path, env=Dealt).path, "episode")) <= 6


class OneArray(Nim):
    view = np.zeros(1, np.float32)

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def observe(self, agent):
        self.view[0] = agent == "b"
        return self.view


def test_each_player_keeps_its_own_last_view_though_the_array_is_reused():
    found, _ = transitions([0, 0], OneArray, mask_in="info", max_episode_steps=2)
    assert {(seat, next_obs) for seat, _, _, next_obs, *_ in found[1]} == {("a", 0), ("b", 1)}


class Forgetful(Nim):
    def _accumulate_rewards(self):
        pass


def test_rewards_that_last_never_reports_are_pointed_out():
    with pytest.warns(rlctl.RlctlWarning, match="_accumulate_rewards"):
        transitions([0], Forgetful, stones=(1, 2))


class WithTurn(Nim):
    def observation_space(self, agent):
        return spaces.Dict({**super().observation_space(agent), "turn": spaces.Discrete(2)})

    def observe(self, agent):
        return super().observe(agent) | {"turn": int(agent == "b")}


def test_a_mask_among_further_keys_is_honoured(tmp_path):
    policy = rlctl.load(train(tmp_path, env=WithTurn))
    for move, mask in enumerate(np.eye(3, dtype=int)):
        assert policy.act({"b": {"observation": 5, "action_mask": mask, "turn": 1}}) == {"b": move}


class Flagged(Nim):
    def __init__(self):
        super().__init__()
        self.metadata, self.render_mode = {"is_parallelizable": True}, None


def test_a_game_that_claims_to_be_parallel_can_keep_its_turns(tmp_path):
    with (
        pytest.warns(rlctl.RlctlWarning, match="add --set task_kind=game"),
        started([short(env=Flagged)], tmp_path / "a"),
    ):
        pass
    for name, env in (("b", Flagged), ("c", "classic/rps-v2")):
        assert "wins" in rows(train(tmp_path / name, env=env, task_kind="game").path, "eval")[0]


def test_a_team_whose_returns_cancel_out_is_sent_to_an_opponent(tmp_path, judged):
    with pytest.warns(rlctl.RlctlWarning, match="rlctl eval --opponent random"):
        run = train(tmp_path, env="classic/rps-v2", env_args={"max_cycles": 5}, final_episodes=9)
    assert len(run.warnings) == 1
    assert len(rlctl.evaluate(run, 4, opponent="random").outcomes) == 4


def test_best_does_not_slide_down_nor_stick_to_a_lucky_few(tmp_path):
    def kept(*results):
        with started([short(env=Nim)], tmp_path / str(results[0][1])) as training:
            for step, (wins, games_played) in enumerate(results):
                returns = [1.0] * wins + [-1.0] * (games_played - wins)
                evaluation = Evaluation(step, returns, [], opponent="random")
                training.evaluator.note(training.loop, evaluation)
            return training.evaluator.best.step

    assert kept(*((wins, 100) for wins in (95, 90, 82, 72, 62, 50))) == 1
    assert kept((12, 12), (900, 1000)) == 1
    assert kept((990, 1000), (970, 1000), (930, 1000)) == 1
