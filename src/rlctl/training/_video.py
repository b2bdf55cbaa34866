"""GIF and MP4 encoders. Each writes frames as they come, so memory does not grow with a video."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlctl._errors import RunError, import_optional

INSTALL = '"rlctl[video]"'
_SHORTEST_DELAY = 2  # hundredths of a second; browsers stretch anything shorter to 10

Frame = NDArray[np.uint8]


@contextmanager
def _gif(path: Path, shape: tuple[int, ...], fps: float) -> Iterator[Callable[[Frame], None]]:
    """Pillow's `save` would hold every frame. Frames above 50 a second are dropped."""
    image, gif = (
        import_optional(f"PIL.{name}", "A GIF", INSTALL) for name in ("Image", "GifImagePlugin")
    )
    shown: Frame | None = None
    frames = elapsed = 0

    def add(frame: Frame) -> None:
        nonlocal shown, frames, elapsed
        frames += 1
        delay = round(100 * frames / fps) - elapsed
        if delay < _SHORTEST_DELAY and shown is not None:
            return
        delay = max(delay, _SHORTEST_DELAY)
        rows, columns = _changed(shown, frame)
        patch = image.fromarray(frame[rows, columns]).quantize(method=image.Quantize.MAXCOVERAGE)
        options = {"duration": 10 * delay, "disposal": 1, "include_color_table": True}
        file.writelines(gif.getdata(patch, (columns.start, rows.start), **options))
        shown, elapsed = frame, elapsed + delay

    with path.open("wb") as file:
        file.writelines(gif.getheader(image.new("P", (shape[1], shape[0])), info={"loop": 0})[0])
        yield add
        file.write(b";")


def _changed(before: Frame | None, after: Frame) -> tuple[slice, slice]:
    """The rows and columns around all that differs, and one pixel where nothing does."""
    if before is None:
        return slice(0, None), slice(0, None)
    differs = (before != after).reshape(len(after), -1)
    rows, columns = np.flatnonzero(differs.any(axis=1)), np.flatnonzero(differs.any(axis=0)) // 3
    if not len(rows):
        return slice(0, 1), slice(0, 1)
    return slice(int(rows[0]), rows[-1] + 1), slice(int(columns[0]), columns[-1] + 1)


@contextmanager
def _mp4(path: Path, shape: tuple[int, ...], fps: float) -> Iterator[Callable[[Frame], None]]:
    """imageio-ffmpeg's own writer ignores ffmpeg's exit status, so only its program is used."""
    try:
        ffmpeg = import_optional("imageio_ffmpeg", "An MP4", INSTALL).get_ffmpeg_exe()
    except RuntimeError as error:
        raise RunError(str(error)) from None
    source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {fps:g} -i -"
    # What browsers play: H.264 in yuv420p, which needs even sides.
    coding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -pix_fmt yuv420p -movflags +faststart"
    words = [ffmpeg, *f"-y -loglevel error {source} {coding} -f mp4".split(), f"file:{path}"]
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


ENCODERS = {".gif": _gif, ".mp4": _mp4}
