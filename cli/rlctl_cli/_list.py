"""`rlctl list`."""

from rlctl_cli import _options as options
from rlctl_cli._output import out, print_json


def list_agents(as_json: options.Json = False) -> None:
    """List the agents, the spaces that each takes, and their presets."""
    from rich.table import Table

    from rlctl.runs._catalogue import AGENTS
    from rlctl.runs._presets import presets_of

    agents = {
        name: {"actions": entry.actions, "presets": list(presets_of(name))}
        for name, entry in AGENTS.items()
    }
    if as_json:
        return print_json(agents)
    table = Table("Agent", "Actions", "Presets", box=None, pad_edge=False, leading=1)
    table.columns[0].no_wrap = True
    for name, entry in AGENTS.items():
        table.add_row(name, entry.actions, ", ".join(agents[name]["presets"]))
    out.print(table)
    out.print("\nAll take any observation space of a fixed size, Dict and Tuple included.")
