"""What a handler's exit code and output mean for its event.

Fields are read one by one, so that a mistake in one cannot cancel a denial in another. The user is told of
any that is not used.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from clew.engine.quoting import one_line
from clew.hooks.handlers import MOST_OUTPUT_MB, Answer
from clew.hooks.outcome import AFTER_A_CALL, NOTHING, WITHHELD, Outcome, Replacement
from clew.workspace.settings.hooks import Hook
from clew.workspace.settings.permissions import Verdict

_BLOCKING = 2
_CHECK_A_PROMPT = ("UserPromptSubmit", "UserPromptExpansion")
_TAKE_PLAIN_TEXT = ("SessionStart", *_CHECK_A_PROMPT)
_AT_THE_END = ("Stop", "SubagentStop")
_IN_A_STEP = ("PreToolUse", "PostToolBatch", *_AT_THE_END)
_TAKE_CONTEXT = (*_TAKE_PLAIN_TEXT, *AFTER_A_CALL, *_IN_A_STEP, "SubagentStart")
_HOLD_UP_A_TURN = (*_CHECK_A_PROMPT, *_IN_A_STEP, "PreCompact")
_CAN_BLOCK = (*_HOLD_UP_A_TURN, "TaskCreated", "TaskCompleted")
_CAN_STOP = (*_HOLD_UP_A_TURN, *AFTER_A_CALL, "PermissionRequest")
_STRICTEST_FIRST: tuple[Verdict, ...] = ("deny", "ask", "allow")
_REPLACEMENTS = ("updatedToolOutput", "updatedMCPToolOutput")
# In output that is not one JSON object, say because something else was printed first, or in a wrong field.
_MEANT_TO_DENY = r'(?i)"(permission_?)?decision"\s*:\s*"(deny|block)"'
_MEANT_TO_ASK = r'(?i)"(permission_?)?decision"\s*:\s*"ask"'
_MEANT_TO_REPLACE = r'"updated(MCP)?ToolOutput"\s*:'


class _Fields:
    """A JSON object, from which each field that is understood is taken out."""

    def __init__(self, written: dict[str, Any] | None) -> None:
        self.left = {name: value for name, value in (written or {}).items() if value is not None}

    def take(self, name: str, kind: type) -> Any:
        return self.left.pop(name, None) if isinstance(self.left.get(name), kind) else None

    def choice(self, name: str, *choices: str) -> Any:
        return self.left.pop(name) if self.left.get(name) in choices else None

    def text(self, name: str) -> str:
        return str(self.take(name, str) or "").strip()


def _strings_left(top: _Fields, specific: _Fields) -> str:
    """As JSON. Nested values are left out, since a hook may merely have echoed a tool's input."""
    left = top.left | specific.left
    return json.dumps({name: value for name, value in left.items() if isinstance(value, str)})


class Reading:
    """One handler's answer, interpreted."""

    def __init__(self, hook: Hook, name: str, answer: Answer) -> None:
        self._hook, self._name = hook, name
        self._event = event = hook.event
        self.outcome = NOTHING
        self.messages: list[str] = []
        """For the user."""
        self.ignored: list[str] = []
        """The fields that had no effect."""
        self.failure = ""
        """Why the handler counts as failed, if it does."""

        written = self._parsed(answer)
        top = _Fields(written)
        specific = _Fields(top.take("hookSpecificOutput", dict))
        objection = self._read_common(top, specific)
        if event == "PreToolUse":
            objection = self._read_verdict(specific) or objection
        elif event == "PermissionRequest":
            self._read_permission(_Fields(specific.take("decision", dict)))
        elif event in AFTER_A_CALL:
            self._read_replacement(top, specific)
        unread = answer.stdout if written is None else _strings_left(top, specific)
        objection = objection or self._read_intent(unread)
        self.ignored += [*top.left, *(f"hookSpecificOutput.{key}" for key in specific.left)]

        if answer.code == _BLOCKING:
            objection = answer.stderr or objection or self._no_reason
        elif answer.code and self.outcome == NOTHING and not (objection or self.messages):
            self.failure = f"exit code {answer.code}. {answer.stderr}"
        elif written is None and answer.stdout and not objection and event in _TAKE_PLAIN_TEXT:
            self._set(context=(answer.stdout + (f"\n[Cut at {MOST_OUTPUT_MB} MB.]" if answer.cut else ""),))
        if event in _AT_THE_END:  # context is of use only if the work goes on
            objection = "\n".join(filter(None, [objection, *self.outcome.context]))
            self._set(context=())
        if objection:
            self._object(objection)

    @property
    def _no_reason(self) -> str:
        return f"{self._name} objected, and gave no reason."

    def _parsed(self, answer: Answer) -> dict[str, Any] | None:
        if not answer.stdout.startswith("{"):
            return None
        try:
            # Encoded again, since an escape may stand for half a character, which no log or request can hold.
            whole = json.dumps(json.loads(answer.stdout, strict=False), ensure_ascii=False)
            return dict(json.loads(whole.encode(errors="replace")))
        except (ValueError, RecursionError) as error:
            if answer.code != _BLOCKING and self._event not in _TAKE_PLAIN_TEXT:
                fault = f"over {MOST_OUTPUT_MB} MB" if answer.cut else f"not valid JSON: {error}"
                self.failure = f"its output is {fault}"
            return None

    def _read_common(self, top: _Fields, specific: _Fields) -> str:
        """Gives the reason, if it blocks."""
        top.take("suppressOutput", bool)  # no output is shown anyway
        specific.take("hookEventName", str)
        if message := top.text("systemMessage"):
            self.messages.append(message)
        stop_reason = top.text("stopReason")
        if top.take("continue", bool) is False:
            if self._event in _CAN_STOP:
                self._set(stop=stop_reason or f"{self._name} ended the turn.")
            else:
                self.ignored.append("continue")
        if self._event in _TAKE_CONTEXT and (context := specific.text("additionalContext")):
            self._set(context=(context,))
        decision, reason = top.choice("decision", "approve", "block"), top.text("reason")
        if decision == "approve" and self._event == "PreToolUse":
            self._set(permission="allow")
        return (reason or self._no_reason) if decision == "block" else ""

    def _read_replacement(self, top: _Fields, specific: _Fields) -> None:
        values = [fields.take(key, object) for fields in (specific, top) for key in _REPLACEMENTS]
        keeps_original = bool(specific.take("keepOriginalOutput", bool))
        if (value := next((each for each in values if each is not None), None)) is not None:
            self._set(replacements=(Replacement(self._hook, value, keeps_original),))

    def _read_intent(self, unread: str) -> str:
        """A guard must not fail open for a slip in its JSON. Gives the reason, if it denies."""
        # Where plain text is context, it may well quote such JSON.
        is_guard = self._event == "PreToolUse" or (self._event in _CHECK_A_PROMPT and unread.startswith("{"))
        quoted = f"in output that is not in the documented form: {one_line(unread, 300)}"
        if is_guard and re.search(_MEANT_TO_DENY, unread):
            self.failure = ""  # or it would be reported as blocking nothing
            return f"{self._name} denied it, {quoted}"
        if self._event == "PreToolUse" and re.search(_MEANT_TO_ASK, unread):
            self.failure = ""
            self._set(permission="ask", question=f"a PreToolUse hook asks for approval, {quoted}")
        if self._event in AFTER_A_CALL and re.search(_MEANT_TO_REPLACE, unread):
            self.failure = self.failure or "its output is not one JSON object"
            self._set(replacements=(Replacement(self._hook, WITHHELD),))
        return ""

    def _read_verdict(self, specific: _Fields) -> str:
        """Gives the reason, if it denies."""
        verdict = specific.choice("permissionDecision", *_STRICTEST_FIRST, "defer")
        reason = specific.text("permissionDecisionReason")
        if verdict == "defer":
            self.ignored.append("defer, which is taken for ask")
            verdict = "ask"
        self._set(permission=verdict or self.outcome.permission, input=specific.take("updatedInput", dict))
        if verdict == "ask":
            self._set(question=reason or "a PreToolUse hook asks for approval")
        return (reason or self._no_reason) if verdict == "deny" else ""

    def _read_permission(self, decision: _Fields) -> None:
        behavior, message = decision.choice("behavior", "allow", "deny"), decision.text("message")
        interrupt = decision.take("interrupt", bool)
        if behavior == "deny":
            self._set(permission="deny", block=message or self._no_reason)
            self._set(stop=self.outcome.block if interrupt else self.outcome.stop)
        elif behavior == "allow":
            updates = decision.take("updatedPermissions", list) or ()
            rules = tuple(rule for update in updates for rule in self._allow_rules(update))
            self._set(permission="allow", input=decision.take("updatedInput", dict), rules=rules)
        self.ignored += [f"hookSpecificOutput.decision.{key}" for key in decision.left]

    def _allow_rules(self, update: object) -> list[str]:
        match update:
            case {"type": "addRules", "behavior": "allow", "rules": [*rules]}:
                return [text for rule in rules if (text := self._rule_text(rule))]
        self.ignored.append("updatedPermissions other than allow rules")
        return []

    def _rule_text(self, rule: object) -> str:
        match rule:
            case {"toolName": str(tool), **rest} if isinstance(part := rest.get("ruleContent") or "", str):
                return f"{tool}({part})" if part else tool
        self.ignored.append("a malformed rule in updatedPermissions")
        return ""

    def _object(self, reason: str) -> None:
        if self._event in _CAN_BLOCK:
            self._set(block=reason, permission="deny" if self._event == "PreToolUse" else None)
        elif self._event in AFTER_A_CALL:  # the call has run, so all that is left is to tell the model
            self._set(context=(reason, *self.outcome.context))
        else:
            self.messages.append(f"{self._name} cannot block this way, but says: {reason}")

    def _set(self, **changes: Any) -> None:
        self.outcome = replace(self.outcome, **changes)


def combined(outcomes: Sequence[Outcome]) -> Outcome:
    """The strictest verdict wins. Of two changed inputs, the later in the settings does."""
    verdicts = {each.permission for each in outcomes}
    verdict = next((each for each in _STRICTEST_FIRST if each in verdicts), None)
    latest_first = () if verdict == "deny" else outcomes[::-1]  # a denial cancels every change and rule
    return Outcome(
        context=tuple(dict.fromkeys(text for each in outcomes for text in each.context)),
        block="\n".join(dict.fromkeys(each.block for each in outcomes if each.block)) or None,
        stop=next((each.stop for each in outcomes if each.stop), None),
        permission=verdict,
        question="; ".join(each.question for each in outcomes if each.question),
        input=next((each.input for each in latest_first if each.input is not None), None),
        rules=tuple(rule for each in latest_first for rule in each.rules),
        replacements=tuple(replacement for each in outcomes for replacement in each.replacements),
    )
