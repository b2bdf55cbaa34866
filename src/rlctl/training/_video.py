"""GIF and MP4 files. ffmpeg writes frames as they come, so memory does not grow with a video."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlctl._errors import RunError, import_optional

INSTALL = '"rlctl[video]"'
# Browsers slow down a GIF of more than 50 frames a second. Each frame gets its own palette, since
# ffmpeg would hold every frame to make one for all.
_GIF = (
    "-vf fps='min(source_fps,50)':round=up,split[a][b];[a]palettegen=stats_mode=single[palette];"
    "[b][palette]paletteuse=new=1:dither=none -f gif"
)
# What browsers play: H.264 in yuv420p, which needs even sides.
_MP4 = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -movflags +faststart -f mp4"

Frame = NDArray[np.uint8]


@contextmanager
def _encoder(
    coding: str, path: Path, shape: tuple[int, ...], fps: float
) -> Iterator[Callable[[Frame], None]]:
    """Gives the function that adds a frame to the file."""
    try:  # imageio-ffmpeg's own writer ignores ffmpeg's exit status, so only its program is used.
        ffmpeg = import_optional("imageio_ffmpeg", "A video", INSTALL).get_ffmpeg_exe()
    except RuntimeError as error:
        raise RunError(str(error)) from None
    source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {fps:g} -i -"
    words = [ffmpeg, *f"-y -loglevel error {source} {coding}".split(), f"file:{path}"]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=log, stderr=log)
        pipe = process.stdin
        assert pipe is not None

        def finish() -> None:
            with suppress(OSError):
                pipe.close()
            if process.wait():
                log.seek(0)
                said = log.read().decode(errors="replace").strip()
                raise RunError(f"ffmpeg failed with status {process.returncode}: {said}")

        def add(frame: Frame) -> None:
            try:
                pipe.write(frame.tobytes())
            except OSError:
                finish()
                raise

        try:
            yield add
            finish()
        finally:
            process.kill()
            process.wait()
            with suppress(OSError):
                pipe.close()


ENCODERS = {".gif": partial(_encoder, _GIF), ".mp4": partial(_encoder, _MP4)}
