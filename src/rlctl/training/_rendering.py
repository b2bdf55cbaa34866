"""Getting pictures from an environment, for a window or a video."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rlctl._errors import InputError, RunError, pip_install
from rlctl._writing import drafts_for
from rlctl.envs import Source
from rlctl.training._video import ENCODERS, INSTALL


@contextmanager
def drawing(mode: str | None) -> Iterator[None]:
    """Environments are built and played inside this, with `mode` as their render_mode."""
    if mode is None:
        yield
        return
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    if mode == "human" and sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise InputError("There is no display to open a window on. Record a video instead.")
    # Or pygame greets the user, and complains of the devices that it does not find.
    quiet = {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    if mode == "rgb_array":
        quiet |= {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    added = {name: value for name, value in quiet.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    except gymnasium.error.DependencyNotInstalled as error:
        if "pygame" not in str(error):
            raise InputError(str(error)) from error
        raise InputError(
            f"Drawing needs pygame. Install it with:\n  {pip_install(INSTALL)}"
        ) from error
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def recording(path: Path, source: Source) -> Iterator[Callable[[], None]]:
    """Takes the first picture, and gives the function that takes each further one."""
    encoder = ENCODERS.get(path.suffix.lower())
    if encoder is None:
        raise InputError(f"A video's name must end in {' or '.join(ENCODERS)}, unlike {path}.")
    first = _picture(source.render())
    with drafts_for([path]) as (draft,), encoder(draft, first.shape, source.render_fps) as add:

        def film() -> None:
            frame = _picture(source.render())
            if frame.shape != first.shape:
                raise RunError(
                    f"The environment drew a picture of shape {first.shape} and then one of "
                    f"{frame.shape}. A video needs one size."
                )
            add(frame)

        add(first)
        yield film


def _picture(drawn: Any) -> NDArray[np.uint8]:
    """Height, width and RGB bytes, also from grey, from RGBA, and from floats between 0 and 1."""
    frame = np.asarray(drawn)
    if frame.ndim == 2:
        frame = frame[..., None]
    is_image = frame.ndim == 3 and frame.shape[2] in (1, 3, 4) and frame.dtype.kind in "biuf"
    if not is_image or not frame.size:
        found = f"an array of shape {np.shape(drawn)}" if frame.ndim else type(drawn).__name__
        raise InputError(
            f'With render_mode="rgb_array", the environment\'s render() returned {found}. A video '
            "needs an array of (height, width, 3)."
        )
    if frame.dtype != np.uint8:
        scale = 255 if frame.dtype.kind in "bf" and frame.max() <= 1 else 1
        frame = (frame.astype(np.float32) * scale).round().clip(0, 255)
    return np.array(frame.repeat(3, 2) if frame.shape[2] == 1 else frame[..., :3], np.uint8)
