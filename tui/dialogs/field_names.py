"""Planners speak of flags. In a form, what they say names its fields instead."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from pitboard.backends.model.option import Option
from pitboard.backends.model.plan import Plan
from pitboard.backends.model.problem import Problem

# What is quoted, and a command to run, stay as they are.
_MENTION = re.compile(
    r"""`[^`]*`|(?<!\w)'[^']*'(?!\w)|"[^"]*"|\bpitboard [a-z-]+ (?:\S+ )?--[^;]*"""
    r"|(?:\b(?P<verb>[Aa]dd|[Ss]et|[Ss]ay|[Ll]eave out) )?(?<![\w-])(?P<flag>--[a-z][a-z-]*)(?![\w=-])"
    r"(?P<metavar> (?:USD|H|DIR|N)(?=[ ,;.]|$))?"
    r"(?= (?P<value>(?!(?:and|or|to|instead|too)\b)[^\s(]))?"
)


class FieldNames:
    def __init__(self, options: Iterable[Option], commands: Collection[str] = ()) -> None:
        """`commands` are the user's own, whose flags a message may quote."""
        self._options = {option.flag: option for option in options}
        self._theirs = set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(commands)))

    def _text(self, text: str, spared: Collection[str]) -> str:
        def reworded(match: re.Match[str]) -> str:
            option, verb = self._options.get(match["flag"]), (match["verb"] or "").lower()
            if option is None or (not verb and option.flag in spared):
                return match[0]
            field = f'"{option.label}"'
            if not verb:
                return field
            if option.is_switch:
                said = f"set {field} to {'no' if verb == 'leave out' else 'yes'}"
            elif verb == "leave out":
                said = f"leave {field} empty"
            else:
                said = f"set {field} to" if match["value"] else f"fill in {field}"
            return said[0].upper() + said[1:] if match["verb"][0].isupper() else said

        return _MENTION.sub(reworded, text)

    def problem(self, problem: Problem) -> Problem:
        hint = problem.hint and self._text(problem.hint, ())
        return type(problem)(self._text(problem.message, self._theirs), hint, problem.code)

    def plan(self, plan: Plan) -> Plan:
        """A step may be a command for the host, so only an aside in it is reworded."""

        def step(text: str) -> str:
            return re.sub(r"(?<= )\(--[^()]*\)", lambda aside: self._text(aside[0], self._theirs), text)

        refusal = plan.details.get("refusal")
        return replace(
            plan,
            summary=step(plan.summary),
            steps=tuple(map(step, plan.steps)),
            warnings=tuple(self._text(each, self._theirs) for each in plan.warnings),
            question=plan.question and self._text(plan.question, ()),
            details={**plan.details, "refusal": self._text(refusal, self._theirs)}
            if refusal
            else plan.details,
        )
