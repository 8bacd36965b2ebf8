"""Tells credentials from ordinary files, by their place, their name and what they hold."""

import os
import re
import string
from typing import List, Pattern, Set, Tuple

from .masking import OTHER_NAME

LONGEST_READ = 1 << 20  # bytes at the start of a file
# Folders that hold nothing else, and files that are known by the folder that they are in.
PLACES = (
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".oci", ".kaggle", ".gsutil", ".lambda_cloud"),
    *(".password-store", ".pki", ".mozilla", ".thunderbird", ".terraform.d", ".runpod", "Library/Keychains"),
    *(".config/gcloud", ".config/gh", ".config/hub", ".config/rclone", ".config/op", ".config/doctl"),
    *(".config/kaggle", ".config/git/credentials", ".config/google-chrome", ".config/chromium"),
    *(".config/pitboard", ".local/state/pitboard", ".local/share/keyrings", ".docker/config.json"),
    *(".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".huggingface", ".dvc/config.local"),
    *(".netrc", "_netrc", ".git-credentials", ".pypirc", ".npmrc", ".pgpass", ".my.cnf", ".boto", ".s3cfg"),
    *(".passwd-s3fs", ".vault-token", ".databrickscfg", ".comet.config", ".modal.toml", ".vast_api_key"),
    *(".Xauthority", ".secrets"),
)
VARIABLES = (
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
    *("KUBECONFIG", "NETRC", "HF_TOKEN_PATH", "GNUPGHOME"),
)
_PLACE = re.compile("/(?:{})\\Z".format("|".join(map(re.escape, PLACES))), re.I)
_NAME = re.compile(
    r"\.env(?:rc|[._-].+)?|id_(?:rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(?:pem|key|ppk|p12|pfx|jks|keystore|kdbx)"
    r"|\.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|csv|txt|env))?|client_secret.*\.json|kaggle\.json"
    r"|\.?(?:(?:hf|huggingface|wandb|github|openai|api|access|auth)[._-]?)(?:token|(?:api[._-]?)?key)(?:\.txt)?"
    r"|rclone\.conf|clearml\.conf|s3cfg(?:\.ini)?|\.?token|stored_tokens|.*accesskeys\.csv|rootkey\.csv|.+\.tfstate(?:\.backup)?|\.\w+_history",
    re.I,
)
_SAMPLE = re.compile(r"\.env.*[._-](?:example|sample|template|dist|defaults?)", re.I)
_SHELL = re.compile(r".*\.(?:env|sh)|\.env.*|\.(?:\w+rc|\w*profile|zshenv)", re.I)
# Opening each of a data set's files would cost more than the copy's plan is worth.
_MEDIA = re.compile(
    r".+\.(?:jpe?g|png|webp|tiff?|wav|flac|mp[34]|np[yz]|pt|safetensors|parquet|gz|dcm)", re.I
)
_PUBLIC = re.compile(rb"-----BEGIN (?:CERTIFICATE|(?:\w+ )?PUBLIC KEY)-----|\Assh-\w+ AAAA")
# A program that only mentions the first line of a key is ordinary source.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\r?\n|(?:\\[rn]| )+[\w+/]{20})"
)


def _tokens(*parts: Tuple[bytes, bytes]) -> List[Pattern[bytes]]:
    """Each has a fixed start, which is quick to look for. A run of one letter is a placeholder."""
    return [re.compile(start + rb"(?!x{6}|X{6}|0{6})" + rest) for start, rest in parts]


# Most files have no word as long as each of these holds, and one pass over a file shows that.
_WORD_BYTES = bytes(each in (string.ascii_letters + string.digits + "_/+-").encode() for each in range(256))
_LONG_WORD, _LONGEST_LABEL = b"\1" * 26, 40  # The label is what a pattern has before that word.
_LONG_TOKENS = _tokens(
    (rb"hf_", rb"[A-Za-z0-9]{34}(?![A-Za-z0-9(])"),
    (rb"gh[pousr]_", rb"[A-Za-z0-9]{36}"),
    (rb"github_pat_", rb"\w{60}"),
    (rb"glpat-", rb"[\w-]{20}"),
    (rb"sk-(?<![\w-]sk-)", rb"(?:(?:proj|ant)-[\w-]{40}|[A-Za-z0-9]{48})"),
    (rb"xox[bp]-", rb"\d{8}[\w-]{20}"),
    (rb"wandb_v1_", rb"\w{40}"),
    *(
        (name + rb"\W{1,6}", rb"[0-9a-f]{40}\b")
        for name in (rb"API_KEY", rb"api_key", rb"WANDB_KEY", rb"wandb_key")
    ),
    (rb"wandb.login(?:\(key)?\W{1,4}", rb"[0-9a-f]{40}"),
    (rb"secret_(?:access_)?key\W{1,6}", rb"[A-Za-z0-9/+]{40}"),
    (rb"SECRET_(?:ACCESS_)?KEY\W{1,6}", rb"[A-Za-z0-9/+]{40}"),
    (rb"SecretAccessKey\W{1,6}", rb"[A-Za-z0-9/+]{40}"),
)
_OTHER_TOKENS = _tokens(
    (rb"AKIA", rb"(?!\w{9}EXAMPLE)[A-Z2-7]{16}(?![A-Za-z0-9+/])"),
    (rb'"refresh_token": ?"', rb"[\w/.-]{30}"),
    (rb"machine \S+\s+login \S+\s+password ", rb"[^\s$<{%]{8}"),
)
_KEY_WORD = re.compile(r"key|secret|token|wandb", re.I)
_BARE = re.compile(rb"(?=.*[0-9])[A-Za-z0-9_+/=-]{32,200}\s*")
_ASSIGNED = re.compile(
    rb"""(?m)^[ \t]*(?:export )?(\w*(?:_TOKEN|SECRET|PASSWORD|_PASS|(?:API|ACCESS|SECRET)_KEY))=["']?"""
    rb"""(?![/~.]|(?i:your|xxx|change))([^\s"'$`<{]{6,200})"""
)


def is_known_place(path: str) -> bool:
    return bool(_PLACE.search(path))


def _is_secret_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name) and not _SAMPLE.fullmatch(name))


def has_secret_name(path: str) -> bool:
    return is_known_place(path) or _is_secret_name(os.path.basename(path))


def is_media(name: str) -> bool:
    return bool(_MEDIA.fullmatch(name))


def real_paths() -> Set[str]:
    """Where this machine's credentials really are, which links or variables may have put anywhere."""
    known = [os.path.expanduser("~/" + place) for place in PLACES]
    known += [path for name in VARIABLES for path in os.environ.get(name, "").split(":") if path]
    homes = {"HF_HOME": "token", "XDG_STATE_HOME": "pitboard", "XDG_CONFIG_HOME": "pitboard"}
    known += [os.path.join(os.environ[name], inner) for name, inner in homes.items() if os.environ.get(name)]
    return set(map(os.path.realpath, known))


def lies_in(path: str, known: Set[str]) -> bool:
    """Whether it, or a folder above it, is a known place or one of the `real_paths`."""
    home = os.path.realpath(os.path.expanduser("~"))
    while path not in ("/", home):
        if path in known or is_known_place(path):
            return True
        path = os.path.dirname(path)
    return False


def _holds_token(text: bytes) -> bool:
    words = text.translate(_WORD_BYTES)
    first = words.find(_LONG_WORD)
    if first >= 0:
        part = text[max(0, first - _LONGEST_LABEL) : words.rfind(_LONG_WORD) + len(_LONG_WORD) + 1]
        if any(token.search(part) for token in _LONG_TOKENS):
            return True
    for token in _OTHER_TOKENS:
        if token.search(text):
            return True
    return text.startswith(b"PuTTY-User-Key-File-") or bool(_PRIVATE_KEY.search(text))


def is_credential(path: str, text: bytes) -> bool:
    """Of a file, given its start."""
    folder, _, name = path.rpartition("/")
    if _holds_token(text):
        return True
    if _KEY_WORD.search(folder.rpartition("/")[2] + "/" + name) and _BARE.fullmatch(text):
        return True
    if _SHELL.fullmatch(name):
        values = [value for key, value in _ASSIGNED.findall(text) if not re.search(OTHER_NAME, key.decode())]
        # A script or a sample may well give such a name an ordinary word.
        is_env = os.path.splitext(name)[1] == ".env"
        if any(is_env or re.search(rb"[A-Za-z].*[0-9]|[0-9].*[A-Za-z]", each) for each in values):
            return True
    if not _is_secret_name(name):
        return False
    return not (name.lower().endswith((".pem", ".key")) and _PUBLIC.search(text) and b"PRIVATE" not in text)
