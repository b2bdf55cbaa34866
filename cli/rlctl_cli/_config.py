"""`rlctl config`."""

import sys
from typing import Annotated

from rlctl_cli import _options as options
from rlctl_cli._output import slow_imports, stdout_reserved


def config(
    agent: Annotated[str, options.agent_argument()],
    env: options.Env = None,
    settings: options.Settings = None,
) -> None:
    """Print every setting, its value and its meaning, as TOML for --config."""
    with stdout_reserved():
        with slow_imports():
            from rlctl.settings._config import resolve
            from rlctl.settings._config_text import config_text

        resolved = resolve([options.given_settings(settings, agent=agent, env=env)])
        text = config_text(resolved, template=True)
    sys.stdout.write(text)
