"""Where pitboard keeps its files on the cockpit's machine."""

import os
import tempfile
from pathlib import Path


def _folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    return (Path(base) if os.path.isabs(base) else Path.home() / default) / "pitboard"


def config_dir() -> Path:
    return _folder("XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    return _folder("XDG_STATE_HOME", ".local/state")


def cache_dir() -> Path:
    return _folder("XDG_CACHE_HOME", ".cache")


def make_private(folder: Path) -> Path:
    """Create a folder, and any missing parent, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def replace_file(path: Path, content: bytes) -> None:
    """Write by rename, so that a crash or a full disk leaves the old content whole."""
    descriptor, draft = tempfile.mkstemp(dir=make_private(path.parent), prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
