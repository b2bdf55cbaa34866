"""Whom a policy plays against, when it takes one seat of a game at a time."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rlctl._errors import InputError
from rlctl._user_code import load_named, name_of, names_code
from rlctl.deploy._loading import open_trained
from rlctl.deploy._player import Player
from rlctl.envs import Seat, Source
from rlctl.runs._building import takes_turns
from rlctl.runs._seats import require_same_seats
from rlctl.settings._config import Config
from rlctl.training._playing import Evaluation, play
from rlctl.training._rules import RANDOM, random_players, require_rule, rule_players

SELF = "self"
_OTHER_STREAM = 2**70  # than that of random actions in the policy's place


@dataclass(frozen=True)
class Opponent:
    """`players` gives one for each seat, from a source, the policy's players and a seed."""

    name: str
    players: Callable[[Source, Mapping[str, Player], int], Mapping[str, Any]]


def play_against(
    opponent: Opponent | None,
    source: Source,
    players: Mapping[str, Any],
    trained: Mapping[str, Player],
    seed: int,
    **options: Any,
) -> Evaluation:
    """`players` are the `trained` ones, or a baseline in their place."""
    if opponent is None:
        return play(source, players, **options)
    others = opponent.players(source, trained, seed)
    return replace(play(source, players, opponents=others, **options), opponent=opponent.name)


def opponent_for(
    given: Any, seats: Mapping[str, Seat], sample: bool = False, trust_code: bool = False
) -> Opponent | None:
    """Random moves, a function or its name, or a run. None if the policy is to take every seat."""
    if given == SELF:
        return None
    if len(seats) < 2:
        raise InputError(
            "An opponent needs a seat of its own, and this environment has one agent. To compare "
            "with another player, give it as a baseline."
        )
    if given == RANDOM:
        return Opponent(
            RANDOM,
            lambda source, ours, seed: random_players(source, ours, abs(seed) + _OTHER_STREAM),
        )
    is_path = isinstance(given, os.PathLike | str)
    if is_path and (os.path.isdir(os.path.expanduser(given)) or not names_code(os.fspath(given))):
        return _from_run(given, seats, sample, trust_code)
    function = load_named(os.fspath(given), "opponent") if is_path else given
    name = os.fspath(given) if is_path else getattr(given, "__name__", name_of(given))
    require_rule(function, name, "opponent")
    return Opponent(name, lambda source, *_: rule_players(source, function, name, "opponent"))


def training_opponent(config: Config, seats: Mapping[str, Seat]) -> Opponent | None:
    """The one by which a run chooses its best policy."""
    if not takes_turns(seats) or len(seats) < 2:
        return None
    with config.untrusted.barred():
        return opponent_for(config.run.opponent, seats)


def _from_run(path: Any, seats: Mapping[str, Seat], sample: bool, trust_code: bool) -> Opponent:
    if not os.path.isdir(os.path.expanduser(path)):
        raise InputError(
            f"There is no opponent {os.fspath(path)}. Give {RANDOM}, the folder of a run, or a "
            "function as file.py:name."
        )
    trained = open_trained(path, "best", {}, trust_code=trust_code)
    require_same_seats(trained.folder.seats, seats)
    players = trained.players(sample and trained.can_sample)
    return Opponent(os.fspath(path), lambda *_: players)
