"""Reads a command's source files for signs of where it saves and how it resumes. Nothing is run."""

import glob
import os
import re
from typing import Iterator, List, Mapping, Optional, Sequence

from ..core.machine import read_bytes

MOST_FILES = 40
LARGEST = 512 * 1024
SHELL = (".sh", ".slurm", ".sbatch", ".slrm")
_NAMED = re.compile(r"""([^\s'"=;&|()]{1,400}\.(?:py|sh|slurm|sbatch|slrm))\b|\s-m\s+([\w.]+)""")
_IMPORTED = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import\s+(\w*)|import\s+([\w.]+))", re.M)
_ENTERED = re.compile(r"""\bcd\s+['"]?([^\s'";&|]+)""")
# Not --checkpoint or --checkpoint-dir, which may as well say where to save.
_RESUME_FLAG = re.compile(
    r"""^[^#\n]*\b(?:add_argument|option)\(\s*(?:['"]-\w['"],\s*)?['"]"""
    r"""(--(?:(?:resume|restore)(?:[-_]from)?(?:[-_](?:checkpoint|ckpt))?|(?:from|load)[-_](?:checkpoint|ckpt))"""
    r"""(?:[-_](?:path|dir))?)['"]((?:[^()]|\([^()]*\)){0,600})""",
    re.M,
)
_TAKES_NO_PATH = re.compile(r"action\s*=|is_flag|choices\s*=|type\s*=\s*(?:int|\w*bool)|=\s*False")
_FIXED_PATH = re.compile(r"""['"]((?:~|\.\.)?/[\w./-]{2,300})""")


def _module_files(module: str) -> Iterator[str]:
    stem = module.strip(".").replace(".", "/")
    return (stem + ending for ending in (".py", "/__init__.py", "/__main__.py"))


def _import_roots(path: str) -> List[str]:
    """Its own folder, and that which holds its package, such as src/."""
    folder = top = os.path.dirname(path)
    while top != os.path.dirname(top) and os.path.isfile(os.path.join(top, "__init__.py")):
        top = os.path.dirname(top)
    return [folder, top]


class Script:
    """The files that a command names, and the project's own modules that they import."""

    def __init__(self, command: Sequence[str], cwd: str, coming: Optional[Mapping[str, str]] = None) -> None:
        """`coming` has, by path, the texts of files that are about to be replaced."""
        self._coming = coming or {}
        self.line = " ".join(command)
        self.texts: List[str] = []
        self._folders = [cwd]
        self.files: List[str] = []
        self._add([word for word in command if word.endswith((".py", *SHELL))])
        self._add_named(self.line)
        for path in self.files:  # It grows meanwhile.
            text = self._read(path)
            self.texts.append(text)
            if path.endswith(SHELL):
                self._add_named(text, os.path.dirname(path))
                continue
            for package, name, module in _IMPORTED.findall(text):
                wanted = [module] if module else [package, package + "." + name]
                self._add([file for each in wanted for file in _module_files(each)], *_import_roots(path))

    def _read(self, path: str) -> str:
        return self._coming.get(path) or read_bytes(path, LARGEST).decode("utf-8-sig", "replace")

    def _add_named(self, shell_text: str, *beside: str) -> None:
        for folder in _ENTERED.findall(shell_text):
            self._folders.append(os.path.join(self._folders[0], os.path.expanduser(folder)))
        for file, module in _NAMED.findall(shell_text):
            self._add([file] if file else list(_module_files(module)), *beside)

    def _add(self, names: Sequence[str], *beside: str) -> None:
        for name in names:
            for folder in [*beside, *self._folders]:
                path = os.path.normpath(os.path.join(folder, os.path.expanduser(name)))
                is_new = len(self.files) < MOST_FILES and path not in self.files
                if is_new and (path in self._coming or os.path.isfile(path)):
                    self.files.append(path)

    def uses_hydra(self) -> bool:
        return any(re.search(r"^[ \t]*(?:from|import) [\w, .]*?\bhydra\b", text, re.M) for text in self.texts)

    def hydra_configs(self) -> List[str]:
        """The texts of those at the top of its config folder, and one level down."""
        found: List[str] = []
        for path, text in zip(self.files, self.texts):
            for name in re.findall(r"""config_path ?= ?['"]([\w./-]+)""", text):
                folder = os.path.normpath(os.path.join(os.path.dirname(path), name))
                found += [
                    file
                    for each in ("/*.y*ml", "/*/*.y*ml")
                    for file in glob.glob(glob.escape(folder) + each)
                ]
        return list(map(self._read, found[:MOST_FILES]))

    def resume_flag(self) -> Optional[str]:
        """Its flag for resuming, if it has exactly one and that takes a path."""
        text = "\n".join(self.texts)
        flags = {flag for flag, rest in _RESUME_FLAG.findall(text) if not _TAKES_NO_PATH.search(rest)}
        return str(flags.pop()) if len(flags) == 1 else None

    def fixed_paths(self) -> List[str]:
        """Paths outside the working folder that are written into the source."""
        return [path for text in self.texts for path in _FIXED_PATH.findall(text)]

    def import_folders(self) -> List[str]:
        """Where Python looked for the project's own modules."""
        first = [os.path.dirname(path) for path in self.files if path.endswith(".py")][:1]
        return [*first, *self._folders]
