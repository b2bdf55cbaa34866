"""Finds the networks, tensors and arrays of an agent that make its policy, wherever they are."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlctl._declaring import is_ours
from rlctl.learning._state._kinds import (
    PLAIN,
    Kind,
    additions_to,
    attributes_of,
    entries_of,
    kept_by,
    kind_of,
)
from rlctl.learning._state._nodes import MisfitError, all_plain, attribute_path, item_path, root_of
from rlctl.learning._state._outline import describe, explain
from rlctl.learning._state._reads import Reads
from rlctl.networks._normalizer import Normalizer

_OPTIMIZERS = (torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
_DEEPEST = 16
POLICY = "policy()"  # the name of a policy whose networks are in no attribute


@dataclass(frozen=True)
class Part:
    """A network, a tensor, an array or the normalizer, with its path from the agent."""

    name: str
    value: Any
    outer: tuple[str, ...] = ()  # the paths of what it is inside

    @property
    def is_data(self) -> bool:
        return isinstance(self.value, Tensor | np.ndarray)

    @property
    def learns(self) -> bool:
        return any(isinstance(data, Tensor) and data.requires_grad for data in self.data().values())

    @property
    def was_in_format_1(self) -> bool:
        return self.name == root_of(self.name) != POLICY and not isinstance(self.value, np.ndarray)

    def state(self) -> Any:
        return self.value if self.is_data else dict(self.value.state_dict())

    def data(self) -> dict[str | None, Any]:
        """Its tensors or arrays, by their keys in its state."""
        if isinstance(self.value, nn.Module):
            found = self.value.state_dict(keep_vars=True)
            return {key: data for key, data in found.items() if isinstance(data, Tensor)}
        return {None: self.value} if self.is_data else {}

    def load(self, saved: Any) -> None:
        if isinstance(self.value, Tensor):
            self.value.detach().copy_(saved)
        elif self.is_data:
            self.value[...] = saved
        else:
            self.value.load_state_dict(saved)


class Weights:
    """An agent's networks, what else it learns, its own tensors, and all that its policy reads.

    They are those at the places where the agent was built with one: a collection that has grown
    since may be a whole replay.
    """

    def __init__(self, agent: Any) -> None:
        self._ways = _ways_to(_walk(agent))
        self._names: set[str] | None = None

    def parts(self, agent: Any) -> list[Part]:
        found = list(_walk(agent, self._ways))
        if self._names is None:
            self._names = _chosen(agent, found)
            found = [part for part in found if part.name in self._names]
            self._ways = _ways_to(found)
        found += [Part(POLICY, agent.policy())] if POLICY in self._names else []
        return [part for part in found if part.name in self._names]

    def load(self, agent: Any, saved: Mapping[str, Any]) -> list[str]:
        """Loads all the parts that `saved` has, or refuses them all. Returns its other names.

        A tensor that neither learns nor is read by the policy may have another shape, as if it
        has a row for each environment. It then stays as it is.
        """
        parts = {part.name: part for part in self.parts(agent) if part.name in saved}
        fitted = [(part, _fitted(part, saved[name], agent)) for name, part in parts.items()]
        # Backwards, so that an attribute that points to one of several networks overwrites none.
        for part, state in reversed(fitted):
            part.load(state)
        return [name for name in saved if name not in parts]


def networks_of(agent: Any) -> list[Part]:
    """All that it has now, for an agent that is still being built."""
    return [part for part in _walk(agent) if isinstance(part.value, nn.Module)]


def _ways_to(parts: Iterable[Part]) -> set[str]:
    return {path for part in parts for path in (*part.outer, part.name)}


def _chosen(agent: Any, candidates: list[Part]) -> set[str]:
    chosen = [part for part in candidates if part.was_in_format_1 or not part.is_data]
    if len(chosen) < len(candidates) or not is_ours(type(agent)):
        reads, held = Reads(agent), held_by(chosen)
        loose = [part for part in candidates if part.is_data and id(part.value) not in held]
        chosen += [part for part in loose if part.learns or reads.include(part.value)]
        if not held_by(chosen) >= set(map(id, reads.parameters)):
            chosen.append(Part(POLICY, None))
    return {part.name for part in chosen}


def held_by(parts: list[Part]) -> set[int]:
    """The identity of each tensor and array in them."""
    return {id(data) for part in parts for data in part.data().values()}


def _fitted(part: Part, saved: Any, agent: Any) -> Any:
    own = part.state()
    if part.is_data:
        return _fitted_data(own, saved, part.name, agent)
    if not isinstance(saved, dict):
        raise MisfitError(explain(part.name, describe(saved), describe(own)))
    for key in sorted(own.keys() ^ saved.keys()):
        found, expected = (describe(side[key]) if key in side else None for side in (saved, own))
        raise MisfitError(explain(item_path(part.name, key), found, expected))
    return saved | {
        key: _fitted_data(data, saved[key], item_path(part.name, key), agent)
        for key, data in part.data().items()
    }


def _fitted_data(own: Any, saved: Any, path: str, agent: Any) -> Any:
    if nn.parameter.is_lazy(own) or describe(own) == describe(saved):
        return saved
    if isinstance(own, nn.Parameter) or Reads(agent).include(own):
        raise MisfitError(explain(path, describe(saved), describe(own)))
    return own


def _walk(agent: Any, only: Collection[str] | None = None) -> Iterator[Part]:
    """With `only`, it follows no other paths."""
    seen = {id(agent)}

    def within(value: Any, path: str, outer: tuple[str, ...]) -> Iterator[Part]:
        if only is not None and path not in only:
            return
        if isinstance(value, nn.Module | Normalizer) or kind_of(value) in (Kind.TENSOR, Kind.ARRAY):
            yield Part(path, value, outer)
        if id(value) not in seen and len(outer) < _DEEPEST:
            seen.add(id(value))
            for where, inner in _inside(value, path):
                yield from within(inner, where, (*outer, path))

    for name, value in kept_by(agent).items():
        yield from within(value, name, ())


def _inside(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Optimizers, and rlctl's own objects, hold no weights of their own."""
    kind = kind_of(value)
    if isinstance(value, nn.Module) or kind is Kind.BUFFER:
        for way, _, attributes in additions_to(value):
            yield from ((attribute_path(path + way, n), part) for n, part in attributes.items())
    elif kind is Kind.HOLDER or (
        kind is Kind.STATEFUL and not (is_ours(type(value)) or isinstance(value, _OPTIMIZERS))
    ):
        for index, (key, item) in enumerate(entries_of(value)):
            if not (isinstance(item, PLAIN) or (type(item) in (list, tuple) and all_plain(item))):
                yield item_path(path, key, index), item
        yield from ((attribute_path(path, n), part) for n, part in attributes_of(value).items())
