"""What stepping through a source costs, beside Gymnasium and CityLearn on the same work.

python benchmarks/environments.py [CITYLEARN_FOLDER]
"""

import sys
import time

import gymnasium
import numpy as np

from rlctl.envs import EnvRecipe, open_source

NET_LOAD = 8
INDICATORS = (
    "cost_total",
    "carbon_emissions_total",
    "daily_peak_average",
    "ramping_average",
    "all_time_peak_average",
)


class Balancer:
    """Keeps CartPole up, so that resets weigh as little as they do for a trained agent."""

    def act(self, obs, mask, stream):
        return 1 if obs[2] + obs[3] > 0 else 0

    def observe(self, reward, next_obs, terminated, truncated, next_mask, stream):
        pass


class SelfConsumer(Balancer):
    """Stores a building's surplus, and covers its deficit from the battery."""

    def act(self, obs, mask, stream):
        return np.clip(-obs[NET_LOAD : NET_LOAD + 1] / 2, -1, 1)


def take_step(source, driver):
    steps = source.observe().items()
    source.step({seat: [driver.act(obs, None, 0) for obs in step.obs] for seat, step in steps})


def through_rlctl(recipe, driver, **options):
    source = open_source(recipe, seed=0, **options)

    def run(steps):
        for _ in range(steps // source.num_envs):
            take_step(source, driver)

    return run


def through_gymnasium(env):
    driver = Balancer()

    def run(steps):
        obs, _ = env.reset()
        for _ in range(steps):
            obs, reward, terminated, truncated, _ = env.step(driver.act(obs, None, 0))
            driver.observe(reward, obs, terminated, truncated, None, 0)
            if terminated or truncated:
                obs, _ = env.reset()

    return run


def through_sync_vector(count):
    envs, driver = gymnasium.make_vec("CartPole-v1", count, "sync"), Balancer()

    def run(steps):
        obs, _ = envs.reset()
        for _ in range(steps // count):
            actions = [driver.act(seen, None, i) for i, seen in enumerate(obs)]
            obs, rewards, terminations, truncations, _ = envs.step(actions)
            for i in range(count):
                driver.observe(rewards[i], obs[i], terminations[i], truncations[i], None, i)

    return run


def compare(cases, steps, rounds):
    """The best of interleaved rounds."""
    best = dict.fromkeys(cases, np.inf)
    for _ in range(rounds):
        for name, run in cases.items():
            start = time.perf_counter()
            run(steps)
            best[name] = min(best[name], (time.perf_counter() - start) / steps)
    for name, seconds in best.items():
        print(f"{name:40} {seconds * 1e6:8.1f} µs a step")


def cartpole():
    recipe, made = EnvRecipe("CartPole-v1"), gymnasium.make("CartPole-v1")
    bare = gymnasium.wrappers.TimeLimit(gymnasium.make("CartPole-v1").unwrapped, 500)
    cases = {
        "CartPole, time limit only": through_gymnasium(bare),
        "gymnasium.make": through_gymnasium(made),
        "rlctl": through_rlctl(recipe, Balancer()),
        "SyncVectorEnv of 8": through_sync_vector(8),
        "rlctl, num_envs=8": through_rlctl(recipe, Balancer(), num_envs=8),
    }
    compare(cases, steps=2000, rounds=60)


def citylearn(folder):
    from citylearn.citylearn import CityLearnEnv

    recipe = EnvRecipe(f"citylearn:{folder}")
    plain = CityLearnEnv(folder, offline=True, central_agent=False)
    plain.reset()

    def through_citylearn(steps):
        for step in range(steps):
            plain.step([[np.sin(step) / 4]] * len(plain.buildings))

    cases = {"CityLearnEnv": through_citylearn, "rlctl": through_rlctl(recipe, SelfConsumer())}
    compare(cases, steps=48, rounds=20)


def controllers(folder):
    """What is reached with no learning, over the year and over the months held out from DDPG."""
    for span in ({}, {"months": [4, 5, 6, 7]}):
        recipe = EnvRecipe(f"citylearn:{folder}", span)
        outcomes = {outcome.name: outcome.kpis for outcome in recipe.data_set.play_baselines()}
        for meter in ("current", "previous"):
            metered = EnvRecipe(recipe.env, span | {"meter": meter})
            with open_source(metered, seed=0, evaluation=True) as source:
                while not source.finished:
                    take_step(source, SelfConsumer())
                outcomes[f"self-consumption, meter={meter}"] = source.scenario.report()["kpis"]
        print(span or "the whole year", *INDICATORS)
        for name, kpis in outcomes.items():
            print(f"{name:40}", *(f"{kpis[key]:.3f}" for key in INDICATORS))


if __name__ == "__main__":
    cartpole()
    for folder in sys.argv[1:]:
        citylearn(folder)
        controllers(folder)
