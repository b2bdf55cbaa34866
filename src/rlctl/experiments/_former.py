"""The defaults that a sweep began with, which it keeps so that its later runs compare."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlctl._errors import InputError
from rlctl._nested import leaves
from rlctl._user_code import looks_loadable, names_code
from rlctl.experiments._job import Job
from rlctl.runs._fitting import fitted_in
from rlctl.runs._folder import RunFolder
from rlctl.settings._config import Layer, resolve
from rlctl.settings._config_text import as_stored, config_text, parse_config
from rlctl.settings._schema import Setting


def todays_defaults(agent: str) -> dict[str, Any]:
    """What sweep.json keeps: rlctl's defaults, but for the released ones that are derived."""
    config = resolve([{"agent": agent}])
    names = [
        name
        for name, each in config.schema.items()
        if each.is_ours and (each.has_default or each.rule.as_before) and name != "agent"
    ]
    return as_stored(config, names)


def without_code(defaults: Mapping[str, Any], agent: str) -> dict[str, Any]:
    """No default ever named code, so a sweep.json that says one did is not believed."""
    schema = resolve([{"agent": agent}]).schema
    return {n: x for n, x in defaults.items() if not (n in schema and _may_be_code(schema[n], x))}


def kept_by_runs(jobs: Iterable[Job]) -> dict[str, dict[str, Any]]:
    """By environment, what its first run has and a new one would lack, such as an old preset."""
    found: dict[str, dict[str, Any]] = {}
    for job in jobs:
        if job.env not in found and RunFolder(job.folder).config_file.exists():
            stored = stored_settings(job)
            found[job.env] = settings_to_keep(as_started(job, stored), stored)
    return found


def as_started(job: Job, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The job's settings, with what its environment turned out to decide, such as its size."""
    return {**fitted_in(stored), **job.layer}


def stored_settings(job: Job) -> dict[str, Any]:
    """The config.toml in the job's folder, with each setting that is newer as the run gets it."""
    file = RunFolder(job.folder).config_file
    try:
        stored = parse_config(file.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged: {error}") from None
    bare = resolve([{"agent": job.agent}], presets=False)
    newer = [
        name
        for name, each in bare.schema.items()
        if name not in (*stored, "agent") and (each.has_default or each.rule.as_before)
    ]
    return as_stored(bare, newer) | stored


def settings_to_keep(layer: Layer, former: Mapping[str, Any]) -> dict[str, Any]:
    """What to put beneath `layer` for a run to have the `former` values.

    Those come from a folder, which is data: code that only it names is never taken up.
    """
    free = [
        name
        for name, setting in resolve([layer]).schema.items()
        if name in former and name not in layer and not _may_be_code(setting, former[name])
    ]
    kept: dict[str, Any] = {}
    while True:  # One at a time, since each can mend or move those that are derived from it.
        today = parse_config(config_text(resolve([{**kept, **layer}])))
        name = next((name for name in free if former[name] != today[name]), None)
        if name is None:
            return kept
        kept[name] = former[name]
        free.remove(name)


def _may_be_code(setting: Setting, value: Any) -> bool:
    """An environment may import any text that it gets, and no default or preset gives it any."""
    texts = list(leaves(value, str))
    is_for_env = setting.name in ("env_args", "eval_env_args", "wrappers")
    return any(is_for_env or names_code(text) or looks_loadable(text) for text in texts)
