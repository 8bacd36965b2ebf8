"""Where a path lies, and a name that is safe to give a folder."""

import os
import re


def stays_inside(name: str) -> bool:
    """Whether it lands within any folder that it is joined to, links apart."""
    return "\0" not in name and not {"", ".", ".."} & set(name.split("/"))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")
