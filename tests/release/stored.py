"""The files that the release wrote, and how today's results are compared with its own."""

import json
import math
import tarfile
from pathlib import Path

RELEASE = Path(__file__).with_name("0.1.0")
INTERFACE = json.loads((RELEASE / "interface.json").read_bytes())
DEFAULTS = json.loads((RELEASE / "defaults.json").read_bytes())


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")


def names_in(folder):
    with tarfile.open(RELEASE / "stored.tar.xz") as archive:
        paths = [Path(name) for name in archive.getnames()]
    return [path.stem for path in paths if path.parent == Path("expected", folder)]


def expected(name):
    return json.loads(Path("expected", f"{name}.json").read_bytes())


def differences(found, wanted, place=""):
    """Numbers may differ by rounding, and a table may have more keys."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        pairs = [(f"{place}.{key}", found.get(key, "absent"), wanted[key]) for key in wanted]
    elif isinstance(wanted, list) and isinstance(found, list) and len(found) == len(wanted):
        pairs = [(f"{place}[{i}]", *pair) for i, pair in enumerate(zip(found, wanted, strict=True))]
    else:
        is_close = isinstance(wanted, float) and isinstance(found, float)
        is_close = is_close and math.isclose(found, wanted, rel_tol=2e-4, abs_tol=5e-5)
        return [] if is_close or found == wanted else [f"{place} is {found}, not {wanted}"]
    return [line for inner, one, other in pairs for line in differences(one, other, inner)]
