"""Pack the installed cxrgate as a wheel, so that a registered version's requirements can load it.

Its name cannot be listed there instead: on PyPI that name is not ours.
"""

import base64
import hashlib
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

WHEEL = "Wheel-Version: 1.0\nGenerator: cxrgate\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
PACKAGE = Path(__file__).parents[1]


def wheel_name() -> str:
    return f"cxrgate-{metadata.version('cxrgate')}-py3-none-any.whl"


def write_wheel(folder: Path) -> Path:
    """Write the package's files with its metadata, which names its dependencies and plug-ins."""
    installed = metadata.distribution("cxrgate")
    about = f"cxrgate-{installed.version}.dist-info"
    files = {
        path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(PACKAGE.rglob("*"))
        if path.is_file() and path.parent.name != "__pycache__"
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{about}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{about}/WHEEL"] = WHEEL.encode()
    listing = [
        f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()
    ]
    files[f"{about}/RECORD"] = "".join([*listing, f"{about}/RECORD,,\n"]).encode()

    folder.mkdir(parents=True, exist_ok=True)
    with ZipFile(path := folder / wheel_name(), "w", ZIP_DEFLATED, compresslevel=1) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
