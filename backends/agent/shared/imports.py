"""What a Python script cannot start without."""

import re
from typing import List, Optional, Sequence

_IMPORT = re.compile(r"(?m)^(?:from (\w+)[\w.]* import|import ([\w., ]+))")
_STRING = re.compile("(?s)\"\"\".*?\"\"\"|'''.*?'''")


def script_named(command: Sequence[str]) -> Optional[str]:
    found = re.search(r"""(?:^|[\s'"])([\w./~-]+\.(?:py|sh))(?=[\s'";]|$)""", " ".join(command))
    return found.group(1) if found else None


def modules_in(text: str) -> List[str]:
    """Those of its unindented imports. Any other may be optional."""
    found = _IMPORT.findall(_STRING.sub("", text))
    listed = [each for package, names in found for each in (package or names).split(",")]
    return sorted({re.split(r"[. ]", each.strip())[0] for each in listed} - {""})
