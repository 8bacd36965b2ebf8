"""Runs a script in the user's shell, after the start-up files that a login at a terminal would read.

`workon` and conda are defined below .bashrc's interactive guard, and `module` only for logins. The files
are read by our own script, so that one which hands over to tmux or another shell cannot end it.
"""

import contextlib
import os
import pwd
import re
import shlex
import shutil
from typing import Dict, List, NamedTuple, Optional, Tuple

from ..core.machine import read_text
from ..core.processes import BYSTANDER_TAG
from ..shared import syntax

FISH = "PITBOARD_FISH"  # its path, if the set-up line needs a function that only fish has
RUN = 'eval "$PITBOARD_SCRIPT"'
# How much is read. Each is tried if the one before it ended the shell.
EVERYTHING, OWN_FILES, NOTHING = range(3)
_COMMON = ". : [ alias cd echo eval export false grep ls printf set source test true ulimit umask unset"

# /etc/profile may replace PATH. What the user had put before the system's folders stays there.
MERGE = r"""
pitboard_merge() {
    pitboard_rest=$1: pitboard_path=:
    while [ -n "$pitboard_rest" ]; do
        pitboard_part=${pitboard_rest%%:*} pitboard_rest=${pitboard_rest#*:}
        case $pitboard_part in
            /usr/bin|/bin) break;;
            /usr/local/bin|/usr/local/sbin|/usr/sbin|/sbin|"") ;;
            *) pitboard_path=$pitboard_path$pitboard_part:;;
        esac
    done
    pitboard_rest=$PATH:$1:
    while [ -n "$pitboard_rest" ]; do
        pitboard_part=${pitboard_rest%%:*} pitboard_rest=${pitboard_rest#*:}
        case $pitboard_path: in
            *":$pitboard_part:"*) ;;
            *) pitboard_path=$pitboard_path$pitboard_part:;;
        esac
    done
    pitboard_path=${pitboard_path#:}
    export PATH="${pitboard_path%:}"
}
"""
GUARD = """
exec() {
    [ "${BASH_SUBSHELL:-$ZSH_SUBSHELL}" = 0 ] || builtin exec "$@"
    for pitboard_word in "$@"; do
        case ${pitboard_word##*/} in bash|zsh|fish) pitboard_next=$pitboard_word;; esac
    done
}
exit() { [ "${BASH_SUBSHELL:-$ZSH_SUBSHELL}" = 0 ] || builtin exit "$@"; }
logout() { :; }
"""
# The first shell keeps the job if it knows every command of the set-up line, and one is not a file.
HAND_OVER = """
pitboard_next=${{pitboard_next:-{wanted}}} pitboard_has=
for pitboard_word in {names}; do
    case $(command -v -- "$pitboard_word") in "") pitboard_has=; break;; */*) ;; *) pitboard_has=1;; esac
done
if [ -z "$pitboard_has" ] && command -v -- "$pitboard_next" >/dev/null; then
    case ${{pitboard_next##*/}} in {cases} esac
fi
"""
IN_FISH = """
for name in {names}; functions -q $name; and set -gx {variable} (status fish-path); end
{always}
exec {back}
"""


class Files(NamedTuple):
    flags: Tuple[str, ...]  # that keep the shell from reading any itself
    system: str
    login: str
    interactive: str


def _read(*paths: str) -> str:
    """The first of them that is there. Never in a function, where their `declare` would be local."""
    return "if " + "; elif ".join('[ -r "{0}" ]; then . "{0}"'.format(each) for each in paths) + "; fi\n"


def _zsh(name: str) -> str:
    return _read("/etc/zsh/" + name, "/etc/" + name) + _read("${ZDOTDIR:-$HOME}/." + name)


_PROFILES = _read("$HOME/.bash_profile", "$HOME/.bash_login", "$HOME/.profile")
FILES = {
    "bash": Files(
        ("--norc",),
        _read("/etc/profile"),
        # Most read .bashrc, and twice would start two of whatever it starts.
        "trap 'case $BASH_COMMAND: in *[!a-z].bashrc[!._a-zA-Z0-9/-]*) pitboard_read=1;; esac' RETURN\n"
        + _PROFILES
        + "trap - RETURN\n",
        'if [ -z "${pitboard_read-}" ]; then\n' + _read("/etc/bash.bashrc") + _read("$HOME/.bashrc") + "fi\n",
    ),
    "zsh": Files(
        ("-f",),
        "[ -r /etc/profile ] && emulate sh -c '. /etc/profile'\n",
        _zsh("zprofile"),
        _zsh("zshrc") + _zsh("zlogin"),
    ),
    "sh": Files((), _read("/etc/profile"), _read("$HOME/.profile"), ""),
}


def program() -> str:
    with contextlib.suppress(KeyError):  # In a container the user may have no account.
        login = os.environ.get("SHELL") or pwd.getpwuid(os.getuid()).pw_shell
        if os.path.basename(login) in ("bash", "zsh") and os.path.exists(login):
            return login
    return shutil.which("bash") or "/bin/sh"


def _wanted_at_a_terminal() -> Optional[str]:
    """A hand-over that cannot be seen to happen: `[ -t 1 ] && exec zsh`, or a bare `zsh`."""
    pattern = (
        r"(?m)(?:^[^#\n]*-t [012] .*\n?[^#\n]*\bexec +|^)((?:/[\w/.-]+/)?(?:zsh|fish))(?: +-\w+)* *(?:;|$)"
    )
    found = re.search(pattern, read_text(os.path.expanduser("~/.bashrc")))
    return found.group(1) if found else None


def _join(words: List[str]) -> str:
    return " ".join(map(shlex.quote, words))


def bare(shell: str) -> List[str]:
    """Runs the script in PITBOARD_SCRIPT, and reads no file."""
    return [shell, *FILES[os.path.basename(shell)].flags, "-i", "-c", RUN]


class Startup(NamedTuple):
    logged_in: bool  # The environment is that of the user's own shell, to which login files may only add.
    setup: str = ""  # which decides between two shells
    job: str = ""

    def invocation(self, script: str, reading: int = EVERYTHING) -> Tuple[List[str], Dict[str, str]]:
        """A command, and what to add to its environment."""
        shell = program()
        return bare(shell), {"PITBOARD_SCRIPT": self._script(os.path.basename(shell), script, reading)}

    def _script(self, shell: str, script: str, reading: int) -> str:
        parts = ["unset PITBOARD_SCRIPT\nset +m\n"]
        if reading != NOTHING:
            parts += ["export {}={}\n".format(BYSTANDER_TAG, self.job)] * bool(self.job)
            parts += [MERGE, GUARD * (shell != "sh"), self._files(shell)]
            parts.append(
                "set +eu\nunset -f exec exit logout pitboard_merge\nunset {}\n".format(BYSTANDER_TAG)
            )
        if reading == EVERYTHING and shell != "sh":
            parts.append(self._hand_over(shell, script))
        return "".join([*parts, "unset HISTFILE\nset +m\n", script])

    def _files(self, shell: str) -> str:
        files, first = FILES[shell], _read("${ZDOTDIR:-$HOME}/.zshenv") * (shell == "zsh")
        keep, merge = "pitboard_before=$PATH\n", 'pitboard_merge "$pitboard_before"\n'
        if not self.logged_in:
            return first + keep + files.system + merge + files.login + files.interactive
        login = files.system + files.login + "pitboard_after=$PATH\n"
        restore = 'eval "$pitboard_exported"\nPATH=$pitboard_after\n'
        return first + files.interactive + keep + "pitboard_exported=$(export -p)\n" + login + restore + merge

    def _hand_over(self, shell: str, script: str) -> str:
        """To the shell that the start-up files wanted, where the user keeps the rest of their settings."""
        called = [
            next((token.value for token in words if not syntax.ASSIGNMENT.match(token.text)), "")
            for words in syntax.parse(self.setup).commands
        ]
        names = _join(
            [each for each in called if re.fullmatch(r"[\w-]+", each) and each not in _COMMON.split()]
        )
        other = "zsh" if shell == "bash" else "bash"
        fish = IN_FISH.format(
            names=names,
            variable=FISH,
            always="set -gx {} (status fish-path)".format(FISH) * bool(re.search(r"\.fish\b", self.setup)),
            back=_join(bare(program())),
        )
        cases = [
            (other, self._script(other, script, OWN_FILES), bare(other)[1:]),
            ("fish", self._script(shell, script, NOTHING), ["-l", "-i", "-c", fish]),
        ]
        case = '{}) export PITBOARD_SCRIPT={}; exec "$pitboard_next" {};;'
        text = " ".join(case.format(name, shlex.quote(text), _join(flags)) for name, text, flags in cases)
        return HAND_OVER.format(names=names, cases=text, wanted=_wanted_at_a_terminal() or "$SHELL")
