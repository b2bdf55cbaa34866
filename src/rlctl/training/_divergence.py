"""Keeps a policy that has diverged out of the checkpoints."""

from torch import nn

from rlctl._errors import RunError
from rlctl.learning._roster import Roster


def require_finite(roster: Roster, step: int) -> None:
    """A loss shows a weight that is NaN only at the next update, which may come after a save."""
    for seat, agent in roster.agents.items():
        agent._reported_figures.check(agent.steps, wait=True)
        for part in agent._keeper.weights.parts(agent):
            is_network = isinstance(part.value, nn.Module)
            for name, weight in part.value.named_parameters(part.name) if is_network else ():
                if not weight.isfinite().all():
                    whose = f"{seat}'s " if seat else ""
                    raise RunError(
                        f"At step {step:,}, {whose}{name} is not finite: learning has diverged. "
                        "Try a lower lr."
                    )
