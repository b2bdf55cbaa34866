"""Says in words which group is better, and what could make that misleading."""

from collections.abc import Iterator, Sequence

from rlctl._layout import counted, listed
from rlctl.experiments._comparison import Group, Pair
from rlctl.experiments._groups import Values
from rlctl.experiments._scores import Score

_BASES = {
    "optimistic": "Scored by the evaluation that chose the policy, which is optimistic",
    "training": "Scored by training episodes, for lack of any evaluation",
    "unfinished": "Unfinished, and scored by the best evaluation so far",
}


def verdict(groups: Sequence[Group], pairs: Sequence[Pair], needed: int, is_fair: bool) -> str:
    if not pairs:
        return "There is only one group here. Name runs with other settings to compare it with."
    first, sentences = groups[0].name, []

    def others(outcome: str) -> str:
        return listed([pair.second for pair in pairs if pair.verdict == outcome], most=8)

    if names := others("better"):
        sentences.append(
            f"{first} is better than {names}, by more than the luck of seeds explains."
            if is_fair
            else f"{first} scores better than {names}, but they were not scored alike."
        )
    if names := others("unclear"):
        sentences.append(
            f"No clear difference between {first} and {names}: the luck of seeds could explain "
            "it. More seeds may show one."
        )
    if names := others("too few seeds"):
        among = f", among {len(groups):,} groups" * (len(groups) > 2)
        sentences.append(
            f"Too few seeds to tell {first} from {names}. That takes at least {needed} of "
            f"each{among}: rlctl sweep trains them with --seeds {needed}."
        )
    return " ".join(sentences)


def differences_in_scoring(
    settings: Sequence[Values], scores: Sequence[Score], by: str
) -> Iterator[str]:
    """Notes on whatever makes one group's number mean something else than another's."""
    played = [_as_evaluated(values) for values in settings]
    names = dict.fromkeys(name for values in played for name in values)
    if unlike := [n for n in names if len({repr(values.get(n)) for values in played}) > 1]:
        yield (
            f"These groups were evaluated with different {listed(unlike)}, so their returns and "
            "figures may not compare."
        )
    if len(kinds := _kinds(scores, figure := by.removeprefix("-"))) > 1:
        yield f"{figure} is an episode's {' or '.join(kinds)} by the run, so it does not compare."


def remarks(members: dict[str, list[Score]], by: str) -> Iterator[str]:
    """Notes on the runs of each group, by the group's name."""
    for basis, meaning in _BASES.items():
        counts = {n: sum(s.basis == basis for s in scores) for n, scores in members.items()}
        if names := [name for name, count in counts.items() if count]:
            yield f"{meaning}: {counted(sum(counts.values()), 'run')} of {listed(names, most=8)}."
    scores = [score for each in members.values() for score in each]
    figures = sorted({name for score in scores for name in score.info} - {by.removeprefix("-")})
    if mixed := [name for name in figures if len(_kinds(scores, name)) > 1]:
        yield f"The runs differ in the setting info for {listed(mixed)}, which does not compare."
    if len(choosers := sorted({score.best_by for score in scores})) > 1:
        yield f"The runs kept their best policies by different figures: {listed(choosers)}."
    warned = {name: found for name, each in members.items() if (found := _warned(each))}
    for name, found in list(warned.items())[:3]:
        yield f"{counted(len(found), 'run')} of {name} warned, as in: {found[0]}"
    if len(warned) > 3:
        yield f"Runs of {listed(list(warned)[3:])} warned too."


def _warned(scores: Sequence[Score]) -> list[str]:
    return [score.warnings[0] for score in scores if score.warnings]


def _kinds(scores: Sequence[Score], figure: str) -> list[str]:
    return sorted({score.info_kinds[figure] for score in scores if figure in score.info_kinds})


def _as_evaluated(values: Values) -> Values:
    """Training on other data is no unfairness, as long as evaluation is on the same."""
    own = {n: x for n, x in values.items() if n.startswith("env_args.")}
    held_out = {n[len("eval_") :]: x for n, x in values.items() if n.startswith("eval_env_args.")}
    return own | held_out | {name: values.get(name) for name in ("wrappers", "eval_max_steps")}
