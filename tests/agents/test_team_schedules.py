"""An agent that takes part in few of a run's steps still gets to the end of its schedules."""

import numpy as np
import pytest
from gymnasium import spaces

from rlctl.runs._checkpoint import read_checkpoint
from rlctl.training._starting import reopened, started
from tests.training.short_runs import assert_same, short, stopped, train


class Shift:
    """Episodes of 10 steps, which `early` leaves after 5."""

    possible_agents, metadata = ("early", "late"), {}

    def observation_space(self, name):
        return spaces.Box(0, 1, (1,))

    def action_space(self, name):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, np.zeros(1, np.float32)), {}

    def step(self, actions):
        self.time += 1
        ended = {name: self.time == (5 if name == "early" else 10) for name in actions}
        self.agents = [name for name in actions if not ended[name]]
        obs = dict.fromkeys(actions, np.zeros(1, np.float32))
        return obs, {n: float(a) for n, a in actions.items()}, ended, {}, {}


SETTINGS = {"env": Shift, "steps": 200, "train_every": 1, "lr": 1.0, "lr_end_share": 0.0}


@pytest.mark.parametrize(("by", "last_step"), [("run", 195), ("agent", 100)])
def test_schedules_count_the_runs_steps(by, last_step, tmp_path):
    settings = short(schedule_by=by, epsilon_steps=180, epsilon_end=0, **SETTINGS)
    with started([settings], tmp_path) as training:
        early, epsilons = training.roster.agents["early"], []
        explore = early.exploration.choose
        early.exploration.choose = lambda e, *rest: epsilons.append(e) or explore(e, *rest)
        training.run()
    (rate,) = read_checkpoint(tmp_path / "last")["agents"]["early"]["optimizer"]["lr"]
    assert early.steps == 100
    assert rate.item() == pytest.approx(1 - last_step / 200)
    assert epsilons[-1] == pytest.approx(max(0, 1 - (last_step - 1) / 180))


def test_they_go_on_where_they_were_after_a_resume(tmp_path):
    whole = train(tmp_path / "whole", **SETTINGS)
    with reopened(stopped(tmp_path / "parts", 107, **SETTINGS), {}, trust_code=True) as training:
        assert_same(training.run().path, whole.path)
