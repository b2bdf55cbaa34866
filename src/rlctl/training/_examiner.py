"""Where a run plays its evaluations: in a new environment, or else in the one that it trains in."""

from typing import Any

from rlctl._errors import in_brief, warn
from rlctl.deploy._player import Player
from rlctl.engine._engine import Engine
from rlctl.envs import Source, borrow_source, open_source
from rlctl.learning._roster import Roster
from rlctl.settings._config import Config
from rlctl.training._opponents import play_against, training_opponent
from rlctl.training._playing import Evaluation
from rlctl.training._process import torch_state
from rlctl.training._rules import random_players


class BusyError(Exception):
    """The only instance of the environment is in the middle of a training episode."""


class Examiner:
    """Plays a run's policy, or random actions, on the episodes that a seed stands for."""

    def __init__(self, config: Config, roster: Roster, source: Source) -> None:
        self._config, self._source, self._device = config, source, roster.engine.device.type
        self.borrows = config.run.single_env
        engine = Engine(roster.engine.name, roster.engine.device)
        engine.steady = roster.engine.steady
        self.players = {seat: Player(roster.policy(seat), engine) for seat in source.seats}
        self.opponent = training_opponent(config, source.seats)

    @property
    def must_wait(self) -> bool:
        return self.borrows and not self._source.is_between_episodes

    def play(
        self, seed: int, episodes: int, waits: bool = False, random: bool = False, **options: Any
    ) -> Evaluation:
        """If it `waits`, it raises `BusyError` rather than end a training episode."""
        run = self._config.run
        if options["max_steps"] < run.eval_max_steps:
            options["limit_by"] = "To go on to eval_max_steps, give eval_episodes a number"
        with (
            torch_state(run.seed, run.threads, self._device),
            self._opened(seed, episodes, waits) as source,
        ):
            players = random_players(source, self.players, seed) if random else self.players
            evaluation = play_against(
                self.opponent,
                source,
                players,
                self.players,
                seed,
                episodes=episodes,
                draws=random,
                **options,
            )
        self._source.events |= evaluation.events
        return evaluation._with_events(self._source.events, self._source.figure_kinds)

    def _opened(self, seed: int, episodes: int, waits: bool) -> Source:
        source = None if self.borrows else self._second_instance(seed, episodes)
        if waits and self.must_wait:
            raise BusyError
        return source or borrow_source(self._source, seed)

    def _second_instance(self, seed: int, episodes: int) -> Source | None:
        """A new one each time: some carry state past a reset, which no checkpoint holds."""
        try:
            return open_source(self._config.recipe_for(episodes), seed=seed, evaluation=True)
        except Exception as error:
            if self._config.run.eval_env_args or not self._source.is_one_instance:
                raise
            self.borrows = True
            warn(
                f"A second instance of the environment failed to start ({in_brief(error)}), "
                "so evaluation uses the one that is training, between its episodes. "
                "--set single_env=true does so from the start."
            )
            return None
