"""What an agent of your own is made of. See docs/your-agent.md."""

from rlctl.acting._actions import ActionList, ActionRange, legal, select
from rlctl.acting._policy import Policy
from rlctl.learning._agent import Agent, Task
from rlctl.learning._replay_agent import ReplayAgent
from rlctl.learning._settings import AgentSettings, ReplaySettings, setting
from rlctl.memories._transitions import Batch

__all__ = [
    "ActionList",
    "ActionRange",
    "Agent",
    "AgentSettings",
    "Batch",
    "Policy",
    "ReplayAgent",
    "ReplaySettings",
    "Task",
    "legal",
    "select",
    "setting",
]
