"""Tells from a command and its source how a script is made to resume. Nothing is run."""

import re
from typing import Dict, List, Match, NamedTuple, Optional, Sequence, Set

from ..shared.refusal import Refusal
from .script import SHELL, Script

BY_ITSELF = " "  # as --resume-with: it needs no argument
HINT = (
    "set --resume-with '--resume {checkpoint}' (how it loads one, or ' ' if it finds one by itself), "
    "on this increment or at launch"
)
_TEXT = re.compile(r"""#[^\n]*|(?s:'''.*?'''|\"\"\".*?\"\"\")|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\"""")
_SHELL_COMMENT = re.compile(r"(?m)^[ \t]*#.*$")
_BRACKETED = "(" + r"(?:[^()]|\(" * 6 + "[^()]*" + r"\))*" * 5 + r"\)){0,2000})"  # nested up to six deep
_DECLARED = re.compile(
    r"""\b(?:add_argument|option)\(\s*(?:['"]-\w+['"],\s*)?['"](--[\w.-]+)['"]""" + _BRACKETED
)
_SETTING = r"""\b(\w+)((?:\.(?!get\b)\w+|\[['"]\w+['"]\])*(?:\.get\(\s*['"]\w+['"][^()]*\))?)"""
_VALUE = r"\s*=\s*((?:[^(),\n]|\((?:[^()]|\([^()]*\))*\))+)"
_CONVERTED = re.compile(r"(?:[\w.]*(?:str|Path|abspath|expanduser|to_absolute_path))?\((.*)\)\Z", re.S)
_RESUMES = re.compile(
    r"(?:resume|restore)(?:_from|_training)?(?:_(?:checkpoint|ckpt))?(?:_(?:path|dir|file))?\Z"
    r"|(?:from|load)_(?:checkpoint|ckpt)(?:_(?:path|dir))?\Z"
)
_IS_SWITCH = re.compile(r"store_true|is_flag|BooleanOptionalAction")
_TAKES_OTHER = re.compile(r"action\s*=|choices\s*=|type\s*=\s*(?:int|\w*bool)|default\s*=\s*(?:False|True)")
_TAKES_PATH = re.compile(r"""nargs\s*=\s*['"]\?|type\s*=\s*(?:str|[\w.]*Path)\b""")
_LOADS_OPTIMISER = re.compile(r"(?i)opt\w*\.load_state_dict\(|\.load_state\(")
_LOADS_WEIGHTS = re.compile(r"\.load_state_dict\(|\.load_weights\(|\bload_model\(|\bload_network")
_LOADS_POSITION = re.compile(
    r"""(?:\[|\.(?:get|pop)\()['"]\w*(?:epoch|step|iter)\w*['"](?!\]\s*=[^=])"""
    r"|\b(?:start|begin|first|initial|last|resume)\w*_(?:epoch|step|iter)\w* *= *(?![\d ]|None|args\.)",
    re.I,
)


class Framework(NamedTuple):
    name: str
    sign: str  # in the source. Many a script with a Trainer of its own takes only a model from these.
    keyword: str  # by which its trainer is given a checkpoint
    method: str


HUGGING_FACE = Framework(
    "the Hugging Face Trainer",
    r"TrainingArguments\b|\b(?:from|import) trl\b|\btransformers\.\w*Trainer\b"
    r"|\bfrom transformers import (?:\([^()]*|[^\n]*)Trainer\b",
    "resume_from_checkpoint",
    "train",
)
LIGHTNING = Framework(
    "Lightning",
    r"(?s)\A(?=.*\b(?:from|import) [\w, .]*?\b(?:pytorch_)?lightning\b).*(?:Trainer|LightningCLI)\b",
    "(?:ckpt_path|resume_from_checkpoint)",
    "(?:fit|Trainer)",
)


def _without_prose(found: Match[str]) -> str:
    """A help text may name any option, and leave a bracket open."""
    text = found.group()
    return "" if text[0] == "#" else '""' if re.search(r"[\s()]", text) else text


def _keys(attributes: str) -> List[str]:
    return [key for key in re.findall(r"\w+", attributes.partition(",")[0]) if key != "get"]


class ResumeOption:
    def __init__(self, script: Script, arguments: Sequence[str]) -> None:
        self._script, self._line = script, " ".join(arguments)
        sources = [text for path, text in zip(script.files, script.texts) if not path.endswith(SHELL)]
        sources = [_TEXT.sub(_without_prose, each) for each in sources]
        # Weights & Biases has a `resume` of its own.
        self._text = re.sub(r"\bwandb\.init\(" + _BRACKETED, "(", "\n".join(sources))
        self._is_hydras = script.uses_hydra() and bool(
            re.search(r"hydra\.main\b|@\w*hydra|@main\(", self._text)
        )
        self._declared: Dict[str, Optional[str]] = {}  # by attribute: the argument that sets it
        for flag, rest in _DECLARED.findall(self._text):
            renamed = re.search(r"""dest\s*=\s*['"](\w+)""", rest)
            takes_path = (_TAKES_PATH.search(rest) and "choices" not in rest) or not _TAKES_OTHER.search(rest)
            self._declared.setdefault(
                renamed.group(1) if renamed else flag[2:].replace("-", "_"),
                flag if _IS_SWITCH.search(rest) else flag + " {checkpoint}" if takes_path else None,
            )
        # Whatever the modules that it imports may use.
        has_own_loop = any(".backward(" in each and "Trainer" not in each for each in sources[:1])
        signed = [
            each
            for each in (LIGHTNING, HUGGING_FACE)
            if not has_own_loop and re.search(each.sign, self._text)
        ]
        self.framework = max(signed, key=lambda each: bool(self._given_to(each)), default=None)

    def restores_optimiser(self) -> bool:
        return bool(self.framework or _LOADS_OPTIMISER.search(self._text))

    def _override(self, keys: List[str]) -> str:
        """`++` sets a key of Hydra's whether or not the config has it."""
        configs = " ".join([*self._script.hydra_configs(), self._text])
        is_switch = re.search(r"(?mi)(?:^|\s){}: *(?:false|true|bool)\b".format(keys[-1]), configs)
        return "++{}={}".format(".".join(keys), "true" if is_switch else "'{checkpoint}'")

    def _argument(self, variable: str, keys: List[str]) -> Optional[str]:
        """That which sets `args.name`, `cfg.some.key` or a function's parameter."""
        name = keys[-1] if keys else variable
        if name in self._declared:
            return self._declared[name]
        if keys and self._is_hydras and re.search(r"cfg|conf|args|hp|opt", variable):
            return self._override(keys)
        parser = r"HfArgumentParser|TrlParser|H4ArgumentParser" if keys else r"\bFire\("
        if name == "resume_from_checkpoint" and re.search(parser, self._text):
            is_switch = re.search(name + r": *(?:Optional\[)?bool\]? *=", self._text)
            return "--resume_from_checkpoint " + ("True" if is_switch else "{checkpoint}")
        return None

    def _leading_to(self, expression: str, depth: int = 3) -> Optional[str]:
        """The argument whose very value an expression may have. One that only helps to find it is no use."""
        converted = _CONVERTED.match(expression.strip())
        bare = converted.group(1) if converted else expression
        choices = re.split(r"\sif\s.*?\selse\s|\sor\s", bare, flags=re.S)
        setting = re.fullmatch(_SETTING, expression.strip())
        if setting:
            variable, keys = setting.group(1), _keys(setting.group(2))
            found = self._argument(variable, keys)
            if found or keys:
                return found
            choices = re.findall(r"(?m)^[ \t]*{}(?: *:[^=\n]+)?".format(variable) + _VALUE, self._text)
        sources = (self._leading_to(each, depth - 1) for each in choices if depth)
        return next(filter(None, sources), None)

    def _given_to(self, framework: Framework) -> List[str]:
        calls = re.findall(r"(?<!def )\b{}\(".format(framework.method) + _BRACKETED, self._text)
        given = [each for call in calls for each in re.findall(framework.keyword + _VALUE, call)]
        return given + [
            call for call in calls if re.fullmatch(r"\s*[\w.]*(?:resume|checkpoint|ckpt)\w*\s*", call)
        ]

    def _finds_its_own(self, given: Sequence[str]) -> bool:
        if any(re.match(r"""['"]last['"]""", each) for each in given):  # A new version_N has no last.
            return bool(re.search(r"dirpath\s*=", self._text) and re.search(r"save_last\s*=", self._text))
        looks = "get_last_checkpoint(" in self._text and "--overwrite_output_dir" not in self._line
        return looks or any(re.match(r"True\b", each) for each in given)

    def _of_framework(self, framework: Framework) -> str:
        if "LightningCLI" in self._text and re.search(r"\sfit\b", self._line):
            return "--ckpt_path {checkpoint}"
        given = self._given_to(framework)
        if not given:
            raise Refusal(
                "its script gives {} no checkpoint, so it would start again over its own".format(
                    framework.name
                ),
                "have it pass {}=, and increment with --copy or after a push".format(
                    re.findall(r"\w+", framework.keyword)[0]
                ),
            )
        found = next(filter(None, map(self._leading_to, given)), None)
        if (
            found
            and "HfArgumentParser" in self._text
            and re.search(r"\.py \S+\.(?:json|ya?ml)\Z", self._line)
        ):
            raise Refusal("its script takes every setting from one file, and no flag beside it", HINT)
        # Any of these may decide whether the trainer is given one.
        options = self._options()
        switches = [each for each in options if each != found and "{checkpoint}" not in each]
        if found:
            return " ".join([found, *switches])
        if self._finds_its_own(given) and len(options) <= 1:
            return "".join(options) or BY_ITSELF
        raise Refusal("no argument of its script was found to choose the checkpoint", HINT)

    def _options(self) -> List[str]:
        """Those that are named as if they resume. One that is never read would be taken in silence."""
        code = _DECLARED.sub("(", self._text)
        names = [name for name in self._declared if _RESUMES.match(name) or self._is_loaded(name)]
        found: Set[Optional[str]] = {
            self._declared[name] for name in names if re.search(r"\b{}\b".format(name), code)
        }
        for variable, attributes in re.findall(_SETTING, code) if self._is_hydras else ():
            keys = _keys(attributes)
            is_setting = keys and re.fullmatch(r"cfg|conf(?:ig)?|args", variable)
            if is_setting and (_RESUMES.match(keys[-1]) or self._is_loaded(keys[-1])):
                found.add(self._override(keys))
        return sorted(filter(None, found))

    def _is_loaded(self, name: str) -> bool:
        """Whether an option such as --checkpoint is a file to go on from: no place to save, nor a model."""
        used = r"\b{}\w*\([^()\n]*[.'\"]" + name + r"\b"
        return bool(
            re.fullmatch(r"(?:ckpt|checkpoint)(?:_(?:path|file))?", name)
            and re.search(used.format("load"), self._text)
            and not re.search(used.format("(?:save|dump)"), self._text)
            and not re.search(r"(?<![\w-])(?:--)?{}[= ]".format(name.replace("_", "[-_]")), self._line)
            and _LOADS_OPTIMISER.search(self._text)
        )

    def _of_plain_script(self, saves_folders: bool) -> str:
        typed = re.findall(
            r"(?<!\S)(--[\w-]+)[= ](?!-|[tT]rue|[fF]alse|\d+(?!\S)|auto|allow|must)\S", self._line
        )
        options = self._options() or sorted(
            {flag + " {checkpoint}" for flag in typed if _RESUMES.match(flag[2:].replace("-", "_"))}
        )
        named = [each for each in options if re.search("resume|restore", each)]
        with_path = [each for each in named if "{checkpoint}" in each]
        with_path = with_path or [each for each in options if "{checkpoint}" in each]
        if len(with_path) > 1 or (not with_path and len(options) != 1):
            said = "several options that may resume it: " + ", ".join(options)
            raise Refusal("its script shows " + (said if options else "no option that resumes it"), HINT)
        flag = re.split("[ =]", (with_path or options)[0])[0].lstrip("+")
        if _LOADS_WEIGHTS.search(self._text) and not (
            self.restores_optimiser() or _LOADS_POSITION.search(self._text)
        ):
            said = "{} seems to load only weights, so its script would count from the start again"
            raise Refusal(said.format(flag), HINT)
        if with_path and not saves_folders and self._takes_folder(flag):
            hint = "set --resume-with '{} FOLDER', on this increment or at launch".format(flag)
            raise Refusal("{} seems to take a folder, and its saves are files".format(flag), hint)
        # A script may have a switch to resume, and a path beside it.
        switches = [each for each in (named if with_path else options) if "{checkpoint}" not in each]
        return " ".join(sorted([*with_path, *switches]))

    def _takes_folder(self, flag: str) -> bool:
        """A script that finds no file there often starts again without a word."""
        value = r"[\w.]*\." + flag.lstrip("-").rpartition(".")[2].replace("-", "_")
        joined = r"""join\(\s*{0}\s*,|Path\({0}\)\s*/|{0}\s*\+\s*['"]/|\{{{0}\}}/""".format(value)
        told_apart = r"is_?(?:file|dir)\({0}\)|\({0}\)\.is_(?:file|dir)".format(value)
        return bool(re.search(joined, self._text)) and not re.search(told_apart, self._text)

    def template(self, saves_folders: bool = False) -> str:
        """As --resume-with. It refuses unless it is sure."""
        if self._is_hydras and re.search(r"\.py\s(?:.*\s)?(?:-m|--multirun)(?!\S)", self._line):
            raise Refusal(
                "each run of Hydra's sweep would get the same checkpoint", "launch one of them alone"
            )
        found = self._of_framework(self.framework) if self.framework else self._of_plain_script(saves_folders)
        for path, text in zip(self._script.files, self._script.texts):
            lines = _SHELL_COMMENT.sub("", text) if path.endswith(SHELL) and found != BY_ITSELF else ""
            if re.search(r"\.py\b|\s-m\s", lines) and not re.search(r"\$\{?[@*]", lines):
                hint = 'put "$@" after the training program there'
                raise Refusal("{} passes no argument on to the script".format(path.rpartition("/")[2]), hint)
        return found
