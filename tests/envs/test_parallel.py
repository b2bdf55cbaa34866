import multiprocessing
import os
import signal
import traceback

import gymnasium
import numpy as np
import pytest

from rlctl._errors import InputError, RlctlWarning, RunError
from rlctl.envs import EnvRecipe, Episode, open_source
from tests.envs.toys import (
    Counter,
    Drift,
    Faulty,
    Recorder,
    advance,
    cartpoles,
    counters,
    play,
    transitions,
)

MODES = ["NextStep", "SameStep", "Disabled"]


@pytest.mark.parametrize(
    ("recipe", "options"),
    [(EnvRecipe(counters, {"mode": mode, "masked": True}), {}) for mode in MODES]
    + [(EnvRecipe(Counter, {"masked": True}), {"workers": w}) for w in (False, True)],
)
def test_no_transition_spans_a_reset(recipe, options):
    with open_source(recipe, seed=0, num_envs=2, **options) as source:
        streams = play(source, 6)[""].streams
    assert source.finished == [Episode(6.0, 3)] * 4
    for steps in streams.values():
        seen = [(s.obs[0], s.action, s.next_obs[0], s.truncated) for s in steps]
        assert seen == [(0, 0, 1, False), (1, 1, 2, False), (2, 2, 3, True)] * 2
        assert steps[2].next_mask.all()


def test_a_step_that_only_resets_is_not_counted():
    source = open_source(EnvRecipe(counters, {"mode": "NextStep", "lengths": (1, 3)}), seed=0)
    drivers = {"": Recorder(source.seats[""].action_space)}
    assert [advance(source, drivers) for _ in range(3)] == [2, 1, 2]


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_environment_can_be_evaluated_one_episode_at_a_time(mode):
    recipe = EnvRecipe(counters, {"mode": mode, "lengths": (3, 2)})
    source = open_source(recipe, seed=0, evaluation=True)
    assert source.play_at_most(1) == 1
    assert list(play(source, 6)[""].streams) == [0]
    assert source.finished == [Episode(6.0, 3)] * 2


def unshared_counters(mode: str, lengths):
    makers = [lambda length=length: Counter(length) for length in lengths]
    return gymnasium.vector.AsyncVectorEnv(makers, shared_memory=False, autoreset_mode=mode)


@pytest.mark.parametrize(("mode", "length"), [("NextStep", 1), *((mode, 3) for mode in MODES)])
def test_no_evaluation_begins_with_a_hidden_reset(mode, length):
    recipe = EnvRecipe(unshared_counters, {"mode": mode, "lengths": (length, 2)})
    with open_source(recipe, seed=0, evaluation=True) as source:
        source.play_at_most(1)
        play(source, 3 * length)
    assert [episode.length for episode in source.finished] == [length] * 3


def test_no_training_begins_with_a_hidden_reset_after_a_failed_replay():
    with open_source(
        EnvRecipe(unshared_counters, {"mode": "NextStep", "lengths": (5, 5)}), seed=0
    ) as source:
        play(source, 2)
        state = source.state()
    with open_source(
        EnvRecipe(unshared_counters, {"mode": "NextStep", "lengths": (2, 3)}), seed=0
    ) as source:
        with pytest.warns(RlctlWarning, match="cannot be restored"):
            source.restore(state)
        assert [steps[0].reward for steps in play(source, 1)[""].streams.values()] == [1, 1]


def test_a_vector_environment_is_not_multiplied():
    with pytest.raises(InputError, match="already a vector of 3"):
        open_source(EnvRecipe(cartpoles), seed=0, num_envs=2)


def test_workers_change_no_result():
    def observations(workers):
        with open_source(EnvRecipe(Drift), seed=3, num_envs=3, workers=workers) as source:
            return np.array([[s.obs for s in x] for x in play(source, 40)[""].streams.values()])

    local = observations(False)
    assert np.array_equal(local, observations(True))
    assert not np.array_equal(local[0, 0], local[1, 0])


def test_each_worker_has_global_random_numbers_of_its_own():
    class Careless(Counter):
        def reset(self, **options):
            return np.random.random(1), {}

    def first_observations():
        with open_source(EnvRecipe(Careless), seed=0, num_envs=2, workers=True) as source:
            return [steps[0].obs[0] for steps in play(source, 1)[""].streams.values()]

    first = first_observations()
    assert first == first_observations()
    assert first[0] != first[1]


@pytest.mark.parametrize("workers", [False, True])
def test_an_environments_error_keeps_its_traceback(workers):
    with pytest.raises(KeyError, match="lost the valve") as caught:
        transitions(Faulty, 1, args={"fault": "key"}, num_envs=2, workers=workers)
    assert 'raise KeyError("lost the valve")' in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [("odd", RuntimeError, "TwoPartError: this and that"), ("exit", RunError, "worker .* died")],
)
def test_a_worker_that_fails_badly_is_reported_and_cleared_away(fault, kind, message):
    before = multiprocessing.active_children()
    with pytest.raises(kind, match=message):
        transitions(Faulty, 1, args={"fault": fault}, num_envs=2, workers=True)
    assert multiprocessing.active_children() == before


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_workers_outlive_a_signal_so_that_the_parent_can_save(number):
    before = set(multiprocessing.active_children())
    with open_source(EnvRecipe(Counter), seed=0, num_envs=2, workers=True) as source:
        for worker in set(multiprocessing.active_children()) - before:
            os.kill(worker.pid, number)
        play(source, 3)
    assert len(source.finished) == 2


def test_a_spawned_worker_imports_the_users_file(tmp_path, monkeypatch):
    file = tmp_path / "spawned_env.py"
    file.write_text("from tests.envs.toys import Counter\nclass Mine(Counter): pass\n")
    spawn = multiprocessing.get_context("spawn")
    monkeypatch.setattr(multiprocessing, "get_context", lambda method=None: spawn)
    assert transitions(f"{file}:Mine", 2, workers=True)[1].reward == 2
