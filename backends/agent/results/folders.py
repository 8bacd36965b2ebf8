"""Decides from a folder's name and marker files whether it may hold results, and how to search it."""

import os
import re
from typing import Optional

from ..core import store
from ..shared.safe_paths import is_within
from ..shared.source_names import DATA_FOLDER

# How a folder is searched. The lower number holds where two apply.
ALL = 0  # Every new file is a result.
DATA = 1  # Likewise, except those with old times: that is a data set being unpacked.
LIKELY = 2  # As ALL, but nothing says that the job knows the folder, which is only named like its output.
MODELS = 3  # Only new models, and the new files beside them.
CACHE = 4  # As MODELS, and it also holds inside a job's own folder.

_MODEL = re.compile(
    r"\.(?:pt|pth|ckpt|safetensors|onnx|gguf|keras|h5|model|distcp|msgpack|joblib|params|tflite|nemo)\Z"
    r"|\.(?:caffemodel|ubj|cbm)\Z"
    r"|\.(?:pth|pt)\.tar\Z|\.data-\d+-of-\d+\Z"
    r"|(?:model|weights|checkpoint|ckpt|policy).*\.(?:bin|pkl|pickle|npz|npy|zip|pb|tar|gz)\Z",
    re.I,
)
_OUTPUT = re.compile(
    r"\.?(?:(?:\w+[-_])?(?:models|checkpoints?|ckpts?|weights|outputs?|results|runs)|model|out|saves"
    r"|experiments|artifacts|lightning_logs|mlruns)\Z",
    re.I,
)
_TOOLS = re.compile(
    r"(?:__pycache__|node_modules|(?:site|dist)-packages|(?:models|datasets|spaces)--.+|torchinductor_.+"
    r"|\.(?:git|hg|svn|tox|nox|eggs|idea|vscode|ipynb_checkpoints|(?:mypy|pytest|ruff)_cache|minio\.sys|triton|nv|locks"
    r"|ssh|aws|azure|gnupg|kube|docker|pitboard-kept|snapshot|Trash.*))\Z"
)
# Where packages, downloaded models and other programs' state are kept, from the home folder.
_NOT_RESULTS = re.compile(
    r"(?:\.(?:conda|mamba|pyenv|virtualenvs|npm|nvm|cargo|rustup|m2|gradle|ivy2|\w+-server|mozilla|ollama"
    r"|torch|mxnet|paddlehub|deepface|insightface|EasyOCR|u2net|keras/(?:models|datasets))"
    r"|\.local/(?:lib|bin|share/(?:uv|pipx|virtualenvs|mamba|containers|docker|Trash))"
    r"|Library|nltk_data|tensorflow_datasets|scikit_learn_data)\Z"
)
_DOWNLOADS = re.compile(
    r"/(?:\.cache/(?:torch_extensions|pip|uv|pypoetry|conda|wandb|clip|whisper|kagglehub"
    r"|(?:huggingface|torch)/(?:hub|datasets|xet|modules|assets|kernels|checkpoints|(?:sentence_)?transformers)"
    r"|modelscope|vllm|pitboard|mozilla|google-chrome|chromium)|hub/checkpoints)\Z"
)
SETTINGS = (".config", ".local", "snap")
_INSTALLED = ("bin", "lib", "lib64", "include", "share", "pkgs", "conda-meta")  # in an environment


def is_model(name: str) -> bool:
    return bool(_MODEL.search(name))


def may_be_model(name: str) -> bool:
    """Data comes in these forms too."""
    return is_model(name) or name.endswith((".pkl", ".pickle", ".zip", ".npz", ".hdf5", ".bin", ".pb"))


def is_named_as_output(name: str) -> bool:
    return bool(_OUTPUT.match(name))


def is_named_as_data(name: str) -> bool:
    return bool(DATA_FOLDER.match(name))


def _holds(folder: str, *names: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def _is_environment(folder: str) -> bool:
    return _holds(folder, "pyvenv.cfg", "conda-meta")


class Folders:
    """Paths have no link in them. `since` is when the work that is looked for began."""

    def __init__(self, since: float) -> None:
        self.since = since
        self.home = os.path.realpath(os.path.expanduser("~"))
        self._state = os.path.realpath(store.root())

    def holds_no_results(self, path: str) -> bool:
        parent, name = os.path.split(path)
        return bool(
            _TOOLS.match(name)
            or _DOWNLOADS.search(path)
            or path == self._state
            or (is_within(parent, self.home) and _NOT_RESULTS.match(path[len(self.home) :].lstrip("/")))
            or (name in _INSTALLED and _is_environment(parent))
        )

    def is_out_of_bounds(self, path: str) -> bool:
        """Whether it, or any folder above it, holds no results."""
        while path not in ("/", self.home):
            if self.holds_no_results(path):
                return True
            path = os.path.dirname(path)
        return False

    def is_shared(self, path: str) -> bool:
        """Whether most of what is written there is other programs' work."""
        return path in ("/tmp", "/var/tmp", "/dev/shm", "/usr", "/var", "/etc") or is_within(self.home, path)

    def _has_older(self, path: str) -> bool:
        try:
            with os.scandir(path) as entries:
                return any(entry.stat(follow_symlinks=False).st_ctime < self.since for entry in entries)
        except OSError:
            return False

    def mode_of(self, path: str, around: int) -> Optional[int]:
        """For a folder in one that is searched as `around`. None if it is not searched."""
        if self.holds_no_results(path) or _holds(path, ".pitboard/receipts"):  # of an earlier pull
            return None
        parent, name = os.path.split(path)
        if name == ".cache" or _holds(path, "CACHEDIR.TAG") or _is_environment(path):
            return CACHE
        if is_named_as_output(name):
            return ALL if around <= DATA else LIKELY
        # A hidden folder in the home that was there before is some other program's.
        if parent == self.home and (name in SETTINGS or (name[0] == "." and self._has_older(path))):
            return max(around, MODELS)
        if is_named_as_data(name):
            return DATA if around <= DATA else MODELS
        return around
