"""Choosing the kind of source that an environment needs."""

import copy
import functools
from contextlib import ExitStack
from typing import Any

from gymnasium import Env
from gymnasium.vector import VectorEnv

from rlctl._errors import InputError, RunError, in_brief, warn
from rlctl._user_code import load_module, names_code
from rlctl._values import BadValueError
from rlctl.envs._build import build
from rlctl.envs._copies import Copies, InProcess
from rlctl.envs._game import Game, GameCopies
from rlctl.envs._global_random import GlobalRandomKept, seed_global_random, seeded_reset
from rlctl.envs._goals import goals_of
from rlctl.envs._recipe import EnvRecipe
from rlctl.envs._source import Seat, Source, episode_seed, has_mask, split_start
from rlctl.envs._team import Team, TeamCopies
from rlctl.envs._vector import Vector
from rlctl.envs._workers import WorkerPool

MAX_WORKERS = 256


def open_source(
    recipe: EnvRecipe,
    *,
    seed: int,
    num_envs: int = 1,
    workers: bool = False,
    evaluation: bool = False,
    render_mode: str | None = None,
    single: bool = False,
    may_differ: bool = False,
) -> Source:
    """Build and reset the environments. Evaluation has one, in this process.

    `num_envs` `may_differ` if the user did not choose it: a vector has its own, and an environment
    may allow only one instance.

    The source takes over `random` and `np.random`, and gives them back when its `with` block ends.
    """
    if evaluation:
        num_envs, workers = 1, False
    with ExitStack() as borrowed:
        borrowed.enter_context(GlobalRandomKept())
        source = _open(recipe, seed, num_envs, workers, evaluation, render_mode, single, may_differ)
        borrowed.push(source.borrowed)
        source.borrowed = borrowed.pop_all()
    return source


def borrow_source(owner: Source, seed: int) -> Source:
    """For evaluation in the owner's own environment, whose episode this ends."""
    with ExitStack() as borrowed:
        borrowed.enter_context(GlobalRandomKept())
        source = owner.lent(seed)
        source.scenario, source.deterministic = owner.scenario, owner.deterministic
        source.pursue(copy.copy(owner.goals))
        source.is_borrowed, source.borrowed = True, borrowed.pop_all()
    return source


def _open(
    recipe: EnvRecipe,
    seed: int,
    num_envs: int,
    workers: bool,
    evaluation: bool,
    render_mode: str | None,
    single: bool,
    may_differ: bool,
) -> Source:
    if workers and num_envs > MAX_WORKERS:
        raise InputError(f"With workers, num_envs may be {MAX_WORKERS} at most, not {num_envs}.")

    make = functools.partial(_make, recipe, render_mode, seed, evaluation)
    options: dict[str, Any] = {
        "seed": seed,
        "evaluation": evaluation,
        "delay_reward": recipe.delay_reward,
        "figures": recipe.figures,
        "masks_by_choice": recipe.masks_by_choice,
    }
    source: Source
    with ExitStack() as on_failure:
        env = make(0)
        on_failure.callback(env.close)
        try:
            if isinstance(env, VectorEnv):
                _check_own_vector(env, 1 if may_differ else num_envs, workers)
                source = Vector(env, **options)
                source.pursue(goals_of(env))
                on_failure.pop_all()
                return source
            if single and num_envs > 1:
                raise InputError(
                    f"single_env allows one instance, and num_envs is {num_envs}. Leave out "
                    "num_envs. A run keeps its number, but --init-from starts a new one from it."
                )
            start = seeded_reset(env, episode_seed(seed, 0, 0, evaluation))
            seats = _seats(env, start)
        except BadValueError as error:
            raise RunError(f"At step 1, {error}.") from None

        options |= {"num_envs": num_envs, "metadata": env.metadata}
        kind = {Game: GameCopies, Team: TeamCopies}.get(type(env), Copies)
        scenario = env.env.unwrapped if recipe.data_set else None
        repeats = bool(scenario and scenario.repeats)
        goals = goals_of(env)
        if workers:
            if single or not goals:
                on_failure.pop_all().close()
            pool = WorkerPool(make, num_envs)
            on_failure.callback(pool.close)
            source = kind(pool, seats, None, **options)
            if goals and not single:  # whose functions are this instance's
                source.borrowed.callback(env.close)
        else:
            envs = [env]
            on_failure.callback(lambda: [each.close() for each in envs[1:]])
            for index in range(1, num_envs):
                try:
                    envs.append(make(index))
                except Exception as error:
                    if not may_differ:
                        raise
                    _warn_of_fewer(index, error)
                    while len(envs) > 1:  # which leaves room for evaluation's
                        envs.pop().close()
                    break
            options["num_envs"] = len(envs)
            source = kind(InProcess(envs), seats, start, **options)
            source.scenario = scenario
        source.deterministic = repeats
        source.pursue(goals)
        if getattr(env, "is_converted", False) and not evaluation:
            _warn_of_stale_masks(seats)
        source.mask_in_obs = env.mask_in_obs if isinstance(env, Team) else ()
        on_failure.pop_all()
    return source


def _warn_of_stale_masks(seats: dict[str, Seat]) -> None:
    if any(seat.masked for seat in seats.values()):
        warn(
            "The environment's metadata says is_parallelizable, so all its agents choose at once, "
            "each before it sees another's move. If they take turns, add --set task_kind=game."
        )


def _warn_of_fewer(count: int, error: Exception) -> None:
    warn(
        f"Copy {count + 1} of the environment failed to start ({in_brief(error)}), "
        f"so the run trains on one. --set num_envs=1 does so from the start."
    )


def _make(
    recipe: EnvRecipe, render_mode: str | None, seed: int, evaluation: bool, index: int
) -> Any:
    with recipe.untrusted.barred():
        if isinstance(recipe.env, str) and names_code(recipe.env) and not recipe.data_set:
            # A module runs only once, so what it draws must not shift what the constructor draws.
            seed_global_random(episode_seed(seed, index, -4, evaluation))
            load_module(recipe.env, "environment")
        seed_global_random(episode_seed(seed, index, -3, evaluation))
        env = build(recipe, render_mode, evaluation)
    if isinstance(env, Env) and not isinstance(env, VectorEnv):
        # Small environments often draw their observations from their own space.
        env.observation_space.seed(episode_seed(seed, index, -1, evaluation))
        env.action_space.seed(episode_seed(seed, index, -2, evaluation))
    return env


def _seats(env: Any, start: Any) -> dict[str, Seat]:
    if isinstance(env, Team):
        return env.seats(start)
    _, info = split_start(start)
    return {"": Seat(env.observation_space, env.action_space, has_mask(info))}


def _check_own_vector(env: VectorEnv, num_envs: int, workers: bool) -> None:
    if workers or num_envs not in (1, env.num_envs):
        raise InputError(
            f"The environment is already a vector of {env.num_envs}. Set num_envs=1 and "
            "workers=false, or return a single environment."
        )
