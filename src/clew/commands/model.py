"""/model [name] and /effort [level]"""

from collections.abc import Mapping

from msgspec.structs import replace

from clew.commands.picking import UNCHANGED, marked, pick
from clew.engine.cost.bill import dollars
from clew.errors import ClewError
from clew.loop.loop import Loop
from clew.loop.menus import Option
from clew.loop.models.models import Models
from clew.providers.choice import Choice
from clew.providers.errors import ProviderError
from clew.providers.facts import EFFORTS, claude_facts
from clew.providers.options import effort_for
from clew.providers.routes import ANTHROPIC, chosen_name, is_local, route_for
from clew.providers.variables import text

EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"
LEVELS = ("auto", *EFFORTS)

_ALIASES = ("opus", "sonnet", "haiku", "fable", "opusplan")
_UNCACHED = "The next request cannot use the cache."


async def model(loop: Loop, name: str) -> str:
    if not name:
        options = offered_models(loop.models, loop.workspace.env)
        if not loop.choose:
            rows = (f"  {option.label:<10} {option.description}" for option in options.values())
            return "\n".join(["Choose one for this session with /model NAME:", *rows])
        if not (picked := await pick(loop, "Which model?", options, other="Another, by name")):
            return UNCHANGED
        name = picked[0]
    require_one_word(name)
    before = loop.model.capacity.model
    await _change(loop, replace(loop.models.choice, model=name))
    now, budgets = loop.model.capacity.model, loop.session.budgets
    compacts = f", compacts at {budgets.trigger:,}" if loop.session.controls.automatic else ""
    told = f"This session now uses {now}: window {budgets.window:,}{compacts}."
    return f"{told} {_UNCACHED}" if now != before and loop.session.state.bill.requests else told


async def effort(loop: Loop, level: str) -> str:
    workspace = loop.workspace
    before = effort_for(loop.models.choice, workspace.env) or "auto"
    if not level:
        if not loop.choose:
            return f"The effort is {before}. /effort takes {', '.join(LEVELS)}."
        options = {
            each: Option(each, marked("the model's own default" if each == "auto" else "", each == before))
            for each in LEVELS
        }
        if not (picked := await pick(loop, "How hard should the model think?", options)):
            return UNCHANGED
        level = picked[0]
    if (level := level.lower()) not in LEVELS:
        raise ClewError(f"{level} is no effort level. Use {', '.join(LEVELS)}.")
    # Saved, since a resume at another effort would lose the cache.
    saved = f"Saved the effort {level} in {workspace.scopes.save(['effortLevel'], level)}."
    await _change(loop, replace(loop.models.choice, effort=level))
    if text(workspace.env, EFFORT_VARIABLE):
        return f"{saved} {EFFORT_VARIABLE} overrides it, so the effort stays {before}."
    if workspace.effort != level and (file := workspace.scopes.decider(lambda values: values.effort_level)):
        return f"{saved} It holds for this session only, as {file.source} overrides it."
    return f"{saved} {_UNCACHED}" if level != before and loop.session.state.bill.requests else saved


def require_one_word(name: str) -> None:
    if len(name.split()) != 1 and not name.startswith("local/"):
        raise ClewError("A model's name is one word, as in /model sonnet. Nothing was changed.")


async def _change(loop: Loop, choice: Choice) -> None:
    """A choice that cannot be connected to leaves the session as it was."""
    models, before = loop.models, loop.models.choice
    models.choice = choice
    try:
        await models.settle(loop.session.state.mode)
    except BaseException:
        models.choice = before
        raise
    await loop.fit()


def offered_models(models: Models, env: Mapping[str, str]) -> dict[str, Option]:
    """The one in use comes first. Claude's are offered where it is one of them."""
    choice, capacity = models.choice, models.current.capacity
    current = chosen_name(choice, env)
    options = {current: Option(current, marked(_about(capacity.model), is_current=True))}
    try:
        if is_local(current) or route_for(choice, env).vendor is not ANTHROPIC:
            return options
        for alias in _ALIASES:
            about = _about(route_for(replace(choice, model=alias), env).model)
            about = "opus in plan mode, and otherwise sonnet" if alias == "opusplan" else about
            options.setdefault(alias, Option(alias, about))
    except ProviderError:
        pass  # an alias that a variable has pointed nowhere says so if it is typed
    return options


def _about(model: str) -> str:
    facts = claude_facts(model)
    if not (facts and facts.price):
        return model
    rates = facts.price.rates
    return f"{model}, {dollars(rates.input)} in and {dollars(rates.output)} out per 1M"
