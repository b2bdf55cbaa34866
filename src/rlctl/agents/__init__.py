"""What an agent of your own is made of. See docs/your-agent.md."""

from rlctl.agents._actions import ActionList, ActionRange, legal, select
from rlctl.agents._agent import Agent, Task
from rlctl.agents._policy import Policy
from rlctl.agents._replay import Batch
from rlctl.agents._replay_agent import ReplayAgent
from rlctl.agents._settings import AgentSettings, ReplaySettings, setting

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
