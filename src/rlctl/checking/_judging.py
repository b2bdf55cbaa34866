"""Draws conclusions from what random actions have shown: on episodes, rewards and time."""

from typing import Any

import gymnasium
import numpy as np

from rlctl._layout import counted, number, time_text
from rlctl.checking._driver import Driver
from rlctl.checking._report import Check, Finding
from rlctl.checking._survey import Survey
from rlctl.settings._config import Config

_SUGGESTED_LIMIT = 1000
_STEPS_TO_BE_SURE = 5000
_SHORT_EPISODE = 20
_LONG_RUN = 600  # seconds
_SLOW_STEP = 0.002  # Below this, sending a step to a worker costs much of what it saves.


def judge_episodes(report: Check, survey: Survey, driver: Driver, config: Config) -> None:
    episodes, cap = report.episodes, config.run.eval_max_steps
    limit = _time_limit(driver.env, config)
    longest = max(episodes.longest if episodes else 0, survey.unfinished_length)
    takes_limit = isinstance(driver.env, gymnasium.Env)
    how = "--env-arg max_episode_steps=N gives it one" if takes_limit else "give it one"
    if config.recipe.data_set:  # Its episodes end with its data.
        return
    if longest > cap and (limit or (episodes and episodes.longest == longest)):
        text = (
            f"Episodes take up to {limit or longest:,} steps, and evaluation stops them at "
            f"{cap:,}. eval_max_steps lets it play them whole."
        )
        report.add_problem(Finding("long episodes", text, fix={"eval_max_steps": limit or longest}))
    elif not limit and survey.unfinished_length >= cap:
        steps = min(_SUGGESTED_LIMIT, cap)
        text = f"An episode had not ended after {survey.unfinished_length:,} steps. " + (
            f"max_episode_steps gives it a time limit: choose a length that suits the task, or "
            f"start with {steps:,}."
            if takes_limit
            else "Return truncated=True after as many steps as suit the task."
        )
        fix = {"env_args": {"max_episode_steps": steps}} if takes_limit else {}
        report.add_problem(Finding("endless", text, fix=fix))
    elif not limit and not episodes:
        text = (
            f"No episode ended in the {counted(longest, 'step')} that there was time for. If the "
            f"environment has no end and no time limit, {how}."
        )
        report.notes.append(Finding("no end seen", text))
    elif episodes and episodes.terminated == episodes.count > 2 and longest > _SHORT_EPISODE:
        if episodes.shortest == episodes.longest:
            text = (
                f"Every episode terminates at step {longest:,}. If the task would go on, and this "
                "is only a time limit, return truncated=True and terminated=False."
            )
            report.notes.append(Finding("terminates on time", text))
        elif not limit and not driver.is_vector:
            text = f"No episode was cut by a time limit. If a policy could go on for ever, {how}."
            report.notes.append(Finding("no time limit", text))


def judge_signals(report: Check, survey: Survey) -> None:
    """Whether there is anything to learn from. Few steps prove little, so then it is a note."""
    found, rewards, steps = [], report.rewards, counted(report.steps, "step")
    totals = {episode.total for episode in survey.finished}
    if rewards and rewards.low == rewards.high and len(totals) < 2:
        text = (
            f"The reward was {number(rewards.low)} in all {steps}, so random actions found "
            "nothing to learn from. If a goal is rarely reached, also reward progress towards it."
        )
        found.append(Finding("constant reward", text))
    if survey.ranges and all(np.array_equal(*pair) for pair in survey.ranges.values()):
        text = f"The observation was the same in all {steps}, so a policy has nothing to go by."
        # That is as it should be in a game of one move.
        if not report.episodes or report.episodes.longest > 1:
            found.append(Finding("constant observation", text))
    for finding in found:
        is_sure = survey.calls >= _STEPS_TO_BE_SURE
        (report.add_problem if is_sure else report.notes.append)(finding)


def judge_time(report: Check, config: Config, is_vector: bool) -> None:
    run, step = config.run, report.step_seconds or 0.0
    if report.episodes and not is_vector:
        step += (report.reset_seconds or 0.0) / report.episodes.length_mean
    total = run.steps * step / (report.num_envs if is_vector else 1)
    if total < _LONG_RUN or run.max_seconds or run.workers:
        return
    text = (
        f"The run's {run.steps:,} steps would spend about {time_text(total)} in the environment. "
        "--set max_seconds=600 ends it after ten minutes."
    )
    is_apart = report.instances in ("independent", "none seen") and not is_vector
    if is_apart and step >= _SLOW_STEP and "train_between_episodes" not in report.fixes:
        text += " --set num_envs=4 --set workers=true steps four copies at once."
    report.notes.append(Finding("slow", text))


def _time_limit(env: Any, config: Config) -> int | None:
    """As far as it can be seen from outside. An environment may also count its steps itself."""
    limits = [config.run.env_args.get("max_episode_steps")]
    env = env.envs[0] if isinstance(env, gymnasium.vector.SyncVectorEnv) else env
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min((int(x) for x in limits if isinstance(x, int | float) and x > 0), default=None)
