"""What the Tab key offers, without importing torch. Where nothing fits, the shell offers files."""

from collections.abc import Callable


def one_of(*words: str) -> Callable[[], list[str]]:
    return lambda: list(words)


def agents() -> list[str]:
    from rlctl.settings._catalogue import AGENTS

    return list(AGENTS)


def environments() -> list[str]:
    import gymnasium

    return list(gymnasium.registry)
