"""Keeps a policy that has diverged out of the checkpoints."""

from torch import nn

from rlctl._errors import RunError
from rlctl.agents._team import Team


def require_finite(team: Team, step: int) -> None:
    """A loss shows a weight that is NaN only at the next update, which may come after a save."""
    team.check()
    for seat, agent in team.learners.items():
        modules = {name: part for name, part in vars(agent).items() if isinstance(part, nn.Module)}
        for prefix, module in modules.items():
            for name, weight in module.named_parameters(prefix):
                if not weight.isfinite().all():
                    whose = f"{seat}'s " if seat else ""
                    raise RunError(
                        f"At step {step:,}, {whose}{name} is not finite: learning has diverged. "
                        "Try a lower lr."
                    )
