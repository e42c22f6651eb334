"""A coding agent for work that outlasts the context window.

Each name is imported when it is first used, so the command pays for none, and a `Context` for no agent.
"""

TYPE_CHECKING = False  # as `typing` would give it, without the import
if TYPE_CHECKING:
    from clew import events as events
    from clew.agent.agent import Agent as Agent
    from clew.agent.options import Options as Options
    from clew.agent.result import Result as Result
    from clew.errors import ClewError as ClewError
    from clew.library.context import Context as Context
    from clew.library.fitted import Change as Change
    from clew.library.fitted import Fitted as Fitted
    from clew.library.recall import not_user as not_user
    from clew.library.recall import recall_tool as recall_tool
    from clew.loop.gate import Answer as Answer
    from clew.loop.gate import Question as Question
    from clew.loop.input.attachments import Attachment as Attachment
    from clew.loop.menus import Menu as Menu
    from clew.loop.menus import Option as Option
    from clew.loop.menus import Picked as Picked
    from clew.session.errors import ContextLimitError as ContextLimitError
    from clew.wire.given import InputError as InputError
    from clew.workspace.flags import Flags as Flags
else:
    _HOMES = {
        "Agent": "agent.agent",
        "Answer": "loop.gate",
        "Attachment": "loop.input.attachments",
        "Change": "library.fitted",
        "ClewError": "errors",
        "Context": "library.context",
        "ContextLimitError": "session.errors",
        "Fitted": "library.fitted",
        "Flags": "workspace.flags",
        "InputError": "wire.given",
        "Menu": "loop.menus",
        "Option": "loop.menus",
        "Options": "agent.options",
        "Picked": "loop.menus",
        "Question": "loop.gate",
        "Result": "agent.result",
        "not_user": "library.recall",
        "recall_tool": "library.recall",
    }
    __all__ = [*_HOMES, "events"]

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'clew' has no attribute {name!r}")
        from importlib import import_module

        module = import_module(f"clew.{_HOMES.get(name, name)}")
        value = globals()[name] = getattr(module, name) if name in _HOMES else module
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
