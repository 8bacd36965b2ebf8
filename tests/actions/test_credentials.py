"""What a push leaves out. The keys and tokens here are made up as the tests run."""

import os
import subprocess

import pytest

from pitboard.backends.agent.shared.credentials import is_credential
from pitboard.backends.hosts.sending import FilesToSend
from pitboard.backends.model.problem import Problem
from tests import needs
from tests.actions.test_transfer import names, write
from tests.doubles.sshd import make_key
from tests.driving import ask, cli

HEX = os.urandom(20).hex()


def sent(folder, *include):
    return {file["path"] for file in FilesToSend(folder, include).files if "stamp" in file}


@pytest.fixture
def key(tmp_path):
    path = make_key(tmp_path / "key")
    return path.read_text(), path.with_suffix(".pub").read_text()


def test_pushing_the_home_folder_sends_no_credentials_and_lists_them(sshd, home, key):
    secret = ".ssh/config .aws/credentials .netrc .config/pitboard/x .local/state/pitboard/rentals/live/a/key"
    secret += " .cache/huggingface/token .config/gcloud/x.db .docker/config.json .git-credentials seg/.env"
    write(home, dict.fromkeys(secret.split(), "hush") | {"seg/box.pem": key[0], "seg/train.py": ""})
    flags = sshd.name, "--ssh-config", sshd.ssh_config, "--to", "all"
    plan = cli("push", *flags, "--dry-run")
    assert all(name in plan.stdout + plan.stderr for name in (".ssh/", ".aws/", ".netrc", "seg/box.pem"))
    assert ".local/state/pitboard/" in ask("push", *flags)["credentials_left_out"]
    assert names(sshd.home / "all") == {"seg/train.py"}

    answer = ask("push", *flags, "--include", "seg/.env", "--include", ".aws/credentials")
    assert answer["credentials_sent"] == [".aws/credentials", "seg/.env"]
    assert names(sshd.home / "all") == {"seg/train.py", "seg/.env", ".aws/credentials"}


def test_credentials_are_known_by_name_or_content_and_source_is_not(home, key):
    private, public = key
    by_name = "box.pem a/ID_RSA tls.key .env .env.local .envrc kaggle.json secrets.yaml hf_token.txt a.p12"
    secret = dict.fromkeys(by_name.split(), "hush") | {
        "deploy": private,
        "notes.txt": "the key:\n" + private,
        "account.json": '{"private_key": "' + private.replace("\n", "\\n") + '"}',
        "both.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n" + private,
        "hub.yaml": f"token: hf_{HEX[:34]}",
        "logger.yaml": f"wandb:\n  api_key: {HEX}",
        "remote.conf": "access_key_id = AKIA" + "Q7" * 8,
        "keys/wandb.txt": HEX + "\n",
        "login.sh": f"wandb login {HEX}",
        "exports.sh": f"export NEPTUNE_API_TOKEN=a1{HEX}",
        "prod.env": "DB_PASSWORD=opensesame",
        "keys.ini": f"[default]\naws_secret_access_key = a{HEX[1:]}",
        "copy-of-netrc": f"machine api.example\n  login user\n  password a{HEX}",
    }
    ordinary = {
        "tokenizer.json": '{"eos_token": "</s>"}',
        "tokens.txt": "a 1",
        "secrets.py": "TOKEN = os.environ['HF_TOKEN']",
        "credentials.py": 'if line == "-----BEGIN RSA PRIVATE KEY-----": pass',
        "id_ed25519.pub": public,
        "ca.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n",
        ".env.example": "HF_TOKEN=hf_" + "x" * 34,
        "run.env": "DR_LOCAL_S3_REWARD_KEY=custom_files/reward_function.py",
        "run.sh": "export HF_TOKEN=$1\nPAD_TOKEN=extra_id_0\nNUM_PASS=3epochs",
        "venv/.env/pyvenv.cfg": "",
        "token/__init__.py": "def hf_AutoModelForSequenceClassificationWrapper(): pass",
        "mask.py": f"name = 'task-{HEX}12345678'",
    }
    write(home / "seg", secret | ordinary)
    assert sent(home / "seg") == set(ordinary)
    assert set(FilesToSend(home / "seg").left_out) == set(secret)


@pytest.mark.parametrize("before", ["", "x = 1\n" * 50, "-" * 80 + "\n" * 50])
def test_the_shortest_token_of_each_kind_is_found_wherever_it_stands(before):
    key = "a/+" + HEX[3:]
    tokens = [
        *(f"hf_{HEX[:34]}", f"ghp_{HEX[:36]}", f"github_pat_{HEX}_{HEX[:19]}", f"glpat-a_-{HEX[:17]}"),
        *(f"sk-{HEX}12345678", f"sk-ant-{HEX}", f"xoxb-12345678-{HEX[:19]}", f"wandb_v1_{HEX}"),
        *(f'{name}" :  "{HEX}' for name in ("API_KEY", "api_key", "WANDB_KEY", "wandb_key")),
        *(f'{name}" :  "{key}' for name in ("secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey")),
        *(f'wandb.login(key = "{HEX}', "AKIA" + "Q7" * 8, '"refresh_token": "' + "a.b" * 10),
        "machine a login b password 12345678",
    ]
    assert [each for each in tokens if not is_credential("/a/b.txt", (before + each).encode())] == []
    assert [each for each in tokens if is_credential("/a/b.txt", (before + each[:-1]).encode())] == []
    assert is_credential("/a/b.txt", f"{before}PuTTY-User-Key-File-3: ssh-rsa".encode()) == (not before)


def test_credentials_behind_links_and_variables(home, monkeypatch):
    hidden = "dots/ssh/config dots/net dots/gcp dots/aws-keys envs/prod state/pitboard/a"
    write(home / "seg", dict.fromkeys([*hidden.split(), "dots/vimrc"], "x") | {".gitignore": ".env"})
    (home / ".aws").mkdir()
    links = {".ssh": "dots/ssh", ".netrc": "dots/net", ".aws/credentials": "dots/aws-keys"}
    for link, target in (links | {"seg/.env": "envs/prod", "seg/innocent": "dots/net"}).items():
        (home / link).symlink_to(home / "seg" / target)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "seg/dots/gcp"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "seg/state"))
    assert sent(home / "seg") == {"dots/vimrc", ".gitignore"}
    assert sent(home / "seg", ".env") == {"dots/vimrc", ".gitignore", "envs/prod"}


def test_what_is_named_goes_and_no_more(home):
    files = ".aws/config .aws/sso/cache data/a data/box.pem data/b.log out/a out/b"
    write(home / "seg", dict.fromkeys(files.split(), "x") | {".gitignore": "data/\nout/\n*.log"})
    assert sent(home / "seg", "data", "out/a") == {".gitignore", "data/a", "data/b.log", "out/a"}
    assert FilesToSend(home / "seg", [".aws"]).credentials == [".aws/config", ".aws/sso/cache"]
    assert FilesToSend(home / "seg/.aws").credentials == ["config", "sso/cache"]
    assert FilesToSend(home / "seg", [".aws/config"]).left_out == [".aws/sso/"]
    for name, why in {
        "nothing": "there is no",
        "..": "cannot be included",
        ".": "cannot be included",
    }.items():
        with pytest.raises(Problem, match=why):
            FilesToSend(home / "seg", [name])


@pytest.mark.parametrize("configured", [False, True])
def test_every_ignore_file_that_git_reads(home, configured):
    def git(folder, *words):
        who = "-c", "user.name=n", "-c", "user.email=n@example.org"
        return subprocess.check_output([needs.program("git", "git"), "-C", folder, *who, *words], text=True)

    write(home, {"ignored" if configured else ".config/git/ignore": "*.global\n", "main/a": ""})
    if configured:
        write(home, {".gitconfig": "[core]\nexcludesFile = ~/ignored\n"})
    git(home / "main", "init", "-q")
    git(home / "main", "commit", "-qm", "first", "--allow-empty")
    git(home / "main", "worktree", "add", "-q", "../tree")
    write(home, {"main/.git/info/exclude": "*.private\n", "tree/.gitignore": "*.parent\n!keep.global\n"})
    files = dict.fromkeys(["a.global", "keep.global", "a.private", "a.parent", "a.py"], "")
    for folder in ("tree/sub", "main", "plain"):
        write(home / folder, files)
    assert sent(home / "tree/sub") == set(
        git(home / "tree/sub", "ls-files", "-o", "--exclude-standard").split()
    )
    assert sent(home / "tree/sub") == {"keep.global", "a.py"}
    assert sent(home / "plain") == {"a.private", "a.parent", "a.py"}
    assert not {"main/a.private", "tree/sub/a.private"} & sent(home)
    write(home, {".gitignore": "*.parent\n"})
    assert sent(home / "plain") == {"a.private", "a.py"}
    write(home, {".gitignore": "*\n"})
    assert sent(home / "plain") == {"a.private", "a.parent", "a.py"}
