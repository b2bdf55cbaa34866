"""Measures the two ends of each task's scale in the proving ground: random actions, and its rule.

    python benchmarks/references.py [TASK...]

It takes a few minutes. It prints the figures for src/rlctl/bench/ground.toml, with their standard
errors, and renews the table in docs/proving-ground.md from that file.
"""

import functools
import sys
from collections import deque

import numpy as np
from manual import markdown_table, publish
from rules import returns

from rlctl.bench._score_tables import shown
from rlctl.bench._suites import chosen_rows
from rlctl.envs import EnvRecipe
from rlctl.envs._build import build
from rlctl.examples import admission, battery, generators, line, stock

EPISODES = 1000
OTHER_EPISODES = {
    "action-q-blackjack": 100_000,
    "sarsa-acrobot": 200,
    "sac-mountaincar": 200,
    "dqn-door-key": 300,
    "dqn-lava-gap": 500,
    "dqn-taxi": 300,
    "dqn-freeway": 50,
    "dqn-highway": 100,
}


def basic_strategy(env, obs):
    """Blackjack. 1 takes a card."""
    total, dealer, soft = obs
    if soft:
        return int(total < (19 if dealer in (1, 9, 10) else 18))
    return int(total < (12 if 4 <= dealer <= 6 else 13 if dealer in (2, 3) else 17))


def cross_when_clear(env, obs, frames=4):
    """Freeway. Goes up, or else waits, or else goes back, where no car is about to pass."""
    row = obs[:, 4, 0].argmax()

    def is_clear(lane):
        if not 1 <= lane <= 8:
            return True
        car = obs[lane, :, 1].argmax()
        trail, slowness = np.argwhere(obs[lane, :, 2:])[0]
        cells_away = (4 - car) * (car - trail) % 10 if abs(car - trail) == 1 else 4
        return cells_away > 0 and (cells_away - 1) * (slowness + 2) + 1 >= frames

    wait, up, down = range(3)
    return up if is_clear(row - 1) else wait if is_clear(row) or not is_clear(row + 1) else down


def shortest_path(env, obs):
    """MiniGrid, with at most one key and one door. It sees the whole map, as no agent does."""
    world = env.unwrapped
    left, right, forward, pick_up, _, toggle, _ = range(7)
    opened = any(cell and cell.type == "door" and cell.is_open for cell in world.grid.grid)
    start = (*world.agent_pos, world.agent_dir, world.carrying is not None, opened)
    queue, first_action = deque([start]), {start: None}
    while True:
        x, y, facing, has_key, opened = state = queue.popleft()
        dx, dy = [(1, 0), (0, 1), (-1, 0), (0, -1)][facing]
        ahead = getattr(world.grid.get(x + dx, y + dy), "type", None)
        if ahead == "goal":
            return forward if state == start else first_action[state]
        moves = {
            left: (x, y, (facing - 1) % 4, has_key, opened),
            right: (x, y, (facing + 1) % 4, has_key, opened),
        }
        if ahead is None or (ahead == "key" and has_key) or (ahead == "door" and opened):
            moves[forward] = (x + dx, y + dy, facing, has_key, opened)
        elif ahead == "key":
            moves[pick_up] = (x, y, facing, True, opened)
        elif ahead == "door" and has_key:
            moves[toggle] = (x, y, facing, True, True)
        for action, reached in moves.items():
            if reached not in first_action:
                first_action[reached] = action if state == start else first_action[state]
                queue.append(reached)


def plan_ahead(env, obs, caution=3.0, discount=0.8):
    """highway-env. Plans lanes and speeds over its table of times to collision."""
    from highway_env.envs.common.finite_mdp import compute_ttc_grid

    risk = compute_ttc_grid(env.unwrapped, time_quantization=1, horizon=6)  # speed, lane, second
    speeds, lanes, seconds = risk.shape
    moves = [(0, -1), (0, 0), (0, 1), (1, 0), (-1, 0)]  # left, on, right, faster, slower

    @functools.cache
    def value(speed, lane, second):
        if not (0 <= speed < speeds and 0 <= lane < lanes):
            return -np.inf
        if second == seconds:
            return 0
        later = max(value(speed + faster, lane + right, second + 1) for faster, right in moves)
        return 0.2 * speed + 0.05 * lane - caution * risk[speed, lane, second] + discount * later

    car = env.unwrapped.vehicle
    speed, lane = car.speed_index, car.target_lane_index[2]
    return int(np.argmax([value(speed + faster, lane + right, 1) for faster, right in moves]))


RULES = {
    "action-q-blackjack": basic_strategy,
    "dqn-freeway": cross_when_clear,
    "dqn-door-key": shortest_path,
    "dqn-lava-gap": shortest_path,
    "dqn-highway": plan_ahead,
    "sac-stock": lambda env, obs: stock.rule(obs),
    "sac-battery": lambda env, obs: battery.rule(obs),
    "ppo-line": lambda env, obs: line.rule(obs),
    "ppo-generators": lambda env, obs: generators.rule(obs),
    "dqn-admission": lambda env, obs: admission.rule(obs),
}


def measure(name, row, episodes):
    """The returns of random actions, and of the task's rule if it has one."""
    recipe = EnvRecipe(row.env, row.settings.get("env_args", {}), row.settings.get("wrappers", ()))
    with build(recipe) as env:
        env.action_space.seed(0)
        policies = {"random": lambda obs: env.action_space.sample()}
        if name in RULES:
            policies["good"] = functools.partial(RULES[name], env)
        return {end: returns(env, policy, range(episodes)) for end, policy in policies.items()}


if __name__ == "__main__":
    for name, row in chosen_rows(sys.argv[1:] or ["defaults"]).items():
        for end, found in measure(name, row, OTHER_EPISODES.get(name, EPISODES)).items():
            error = found.std(ddof=1) / len(found) ** 0.5
            print(f"{name}: {end} = {found.mean():.6g} ± {error:.2g}", flush=True)
    table = [["Task", "Environment", "Held out", "Random", "Good", "Whose"]]
    for name, row in chosen_rows(["defaults"]).items():
        ends = shown(row.random), shown(row.good)
        table.append([name, f"`{row.env}`", "yes" if row.held_out else "", *ends, row.source])
    publish("proving-ground.md", "references", markdown_table(table))
