"""`rlctl list`."""

from rlctl_cli import _options as options
from rlctl_cli._output import out, print_json


def list_agents(as_json: options.Json = False) -> None:
    """List the agents, the spaces that each takes, and their presets."""
    from rich.table import Column, Table

    from rlctl.settings._catalogue import AGENTS
    from rlctl.settings._presets import presets_of

    agents = {
        name: {"actions": entry.actions, "presets": list(presets_of(name))}
        for name, entry in AGENTS.items()
    }
    if as_json:
        return print_json(agents)
    actions = Table(Column("Agent", no_wrap=True), "Actions", box=None, pad_edge=False)
    presets = Table(Column("Agent", no_wrap=True), "Presets", box=None, pad_edge=False)
    for name, entry in AGENTS.items():
        actions.add_row(name, entry.actions)
        presets.add_row(name, ", ".join(agents[name]["presets"]) or "none")
    out.print(actions)
    out.print("\nAll take any observation space of a fixed size, Dict and Tuple included.\n")
    out.print(presets)
    out.print("\nAn environment's preset applies by itself. --set preset=NAME chooses another.")
