"""What a provider's refusal means. No wording is a contract, so each is matched loosely and in lower case.

The order matters: a spent budget comes as a 429 and an overflow as a 500, and neither passes with waiting.
"""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from clew.engine.events import Message
from clew.engine.media import Refusal, is_mostly_media, media_in
from clew.providers.errors import (
    ContextOverflowError,
    MediaRefusedError,
    OutputLimitError,
    ProviderError,
    ReasoningRefusedError,
    UnavailableError,
    UnknownModelError,
)
from clew.providers.transport.endpoint import Endpoint

_SPENT = r"spend.limit|insufficient.(quota|credit|balance)|credit balance|api usage limit|billing_error"
_OVERFLOW = (
    r"(prompt|input)( is)? too long|context.length.exceeded|maximum (context|prompt) length"
    r"|longer than the (model's )?context|max_new_tokens` must be <=|exceed\w* (the )?(model )?token limit"
    r"|exceed\w*.(the )?(model's )?(available )?context.(limit|window|size|length)"
    r"|context size has been exceeded|input tokens exceed|(input|prompt) token count.* exceeds"
    r"|trying to keep the first|cannot truncate prompt"
)
_WINDOW = (
    r"\d (?:tokens )?> (\d+)",
    r"n_ctx\W+(\d+)",
    r"(?:(?:context|prompt) length (?:is |of |of only |\()|limit of |token limit: |must be <= )(\d+)",
    r"(?:context size|tokens allowed) \((\d+)",
)
# The prompt alone. vLLM's "at least N" is left out: it is worked back from the window, not counted.
_TOKENS = (
    r"(\d+) (?:tokens|\+ \d+) > \d",
    r"(?:n_prompt_tokens|n_keep)\W+(\d+)",
    r"(?:resulted in|request has|prompt contains|keep the first) (\d+)",
    r"(?:request|token count) \((\d+)",
    r"(\d+) in the messages",
)
_OUTPUT_FIELD = r"max_(completion_|output_)?tokens"
_MOST_OUTPUT = (
    r"(?:at most|less than or equal to|<=|limited to) `?(\d+)",
    r"\[1, (\d+)\]",
    r"\d > (\d+), which is the maximum",
)
_REASONING = (
    r"signature.*thinking|thinking.*(signature|cannot be modified)|redacted_thinking"
    r"|block_binding|drop_block|thinking-binding-controls|reasoning_content|messages\S*\breasoning\b"
    r"|thought.signature|encrypted.content|reasoning_details"
    r"|of type 'reasoning'|'reasoning' item|item with id 'rs_"
)
_IMAGE = r"(?<![a-z/-])(images?|vision|multi-?modal|mmproj)(?![a-z-])"
_TOO_MANY_IMAGES = (
    r"too (many|much) (image|media)|at most [1-9]\d* image|max\w* (number )?of (\d+ )?images|images? count"
)
_NO_VISION = (
    r"at most 0 image|unknown variant `image_url|image_url is only supported|not a multi-?modal model"
    r"|(not|n't|no endpoints found that) support (images?|vision|multi-?modal)(?! (format|type|url))"
    r"|(image inputs?|images|vision) (is |are )?not (supported|enabled)|missing data required for image"
    r"|content must be a string"
)
_NO_SUCH_MODEL = r"model_not_found|(invalid|unknown|not a valid) model|model.*(not found|does not exist)"
_OWN_FAULT = r"^invalid_|image|_policy|residency|_not_found"
_NO_MEMORY = "requires more system memory"  # Ollama's, as a 500

_LONGEST_MESSAGE = 2_000  # the cause comes first; after it, some servers repeat the request
_TELLING_FIELDS = ("type", "code", "details", "n_ctx", "n_prompt_tokens")

# An error in mid-stream has no status of its own.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


def classify(
    status: int | None,
    body: str,
    headers: Mapping[str, str],
    endpoint: Endpoint,
    sent: Sequence[Message] = (),
) -> ProviderError:
    """`status` is None for an error event in a stream that had begun well. `sent` is the request's view."""
    error = _error_in(body)
    if status and status < 400 and error is None:
        return ProviderError(
            f"{endpoint.shown} answered HTTP {status}, but not with a model's stream. {endpoint.url_advice}"
        )
    error = error or {"message": re.sub(r"<[^<>]*>", " ", body)}  # a proxy's page
    said = endpoint.quote(_message(error))
    outcome = f"answered HTTP {status}" if status and status >= 400 else "reported a failure"
    if status is None or status < 400:
        status = _implied_status(error)
    words = _words(error)

    if status == 402 or re.search(_SPENT, words):
        return ProviderError(
            f"The account cannot spend more: {said} Add credit or raise its limit."
        ).with_status(402)
    if refusal := _media_refusal(status, words, sent):
        return MediaRefusedError(f"{endpoint.shown} refused the images: {said}", refusal)
    if overflow := _overflow(status, words, f"The request is too large for the model: {said}"):
        return overflow
    if status in (400, 404, 422) and re.search(_REASONING, words):
        return ReasoningRefusedError(f"{endpoint.shown} refused the earlier reasoning: {said}")

    answer = f"{endpoint.shown} {outcome}: {said}"
    if _may_pass(status, words, headers):
        delay = _retry_after(headers)
        when = f"in {delay:.0f} s" if delay and delay >= 1 else "later"
        return UnavailableError(f"{answer} Try again {when}.", retry_after=delay).with_status(status)
    answer = f"{answer} {_advice(status, words, endpoint)}".rstrip()
    if re.search(_OUTPUT_FIELD, words) and (most := _number(words, *_MOST_OUTPUT)):
        return OutputLimitError(answer, most).with_status(status)
    kind = UnknownModelError if _lacks_model(status, words) else ProviderError
    return kind(answer).with_status(status)


def _error_in(body: str) -> dict[str, Any] | None:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return None
    match parsed:
        case {"error": dict(error)} | [{"error": dict(error)}, *_]:
            return error
        case {"error": str(message)} | {"detail": str(message)} | {"detail": [{"msg": str(message)}, *_]}:
            return {"message": message}
        case {"message": str()}:
            return dict(parsed)
    return None


def _message(error: dict[str, Any]) -> str:
    match error:
        case {"message": str(message), "metadata": {"raw": str(raw)}}:  # OpenRouter, passing one on
            return f"{message}: {_message(_error_in(raw) or {'message': raw})}"
    return str(error.get("message") or error.get("type") or "")


def _words(error: dict[str, Any]) -> str:
    """What the patterns are matched against: not the whole body, which may echo the request."""
    fields = [_message(error), *(f"{key} {error[key]}" for key in _TELLING_FIELDS if key in error)]
    words = " ".join(field[:_LONGEST_MESSAGE] for field in fields).lower()
    return re.sub(r"(?<=\d),(?=\d{3})", "", words)  # 32,768 as 32768


def _may_pass(status: int, words: str, headers: Mapping[str, str]) -> bool:
    if (told := headers.get("x-should-retry")) in ("true", "false"):
        return told == "true"
    return status in (408, 409, 429) or (status >= 500 and _NO_MEMORY not in words)


def _implied_status(error: dict[str, Any]) -> int:
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    if re.search(_OWN_FAULT, str(code)):  # a failed response has a code, and no type
        return 400
    return 429 if code == "rate_limit_exceeded" else _STATUS_OF_TYPE.get(str(error.get("type")), 500)


def _media_refusal(status: int, words: str, sent: Sequence[Message]) -> Refusal | None:
    """Servers of the user's own answer a bad image with a 500, and OpenRouter a lack of vision with a 404."""
    if status not in (400, 404, 413, 415, 422, 500) or not media_in(sent):
        return None
    if re.search(_OVERFLOW, words) or "tokens per min" in words:
        return None
    if re.search(_NO_VISION, words):
        return "vision"
    if re.search(_TOO_MANY_IMAGES, words):
        return "count"
    if status == 413 or "payload size" in words:
        return "bytes" if is_mostly_media(sent) else None
    return "image" if status != 404 and re.search(_IMAGE, words) else None


def _overflow(status: int, words: str, message: str) -> ContextOverflowError | None:
    # A request larger than a whole minute's quota never passes. Its count includes the reply's allowance.
    quota = re.search(r"tokens per min.*limit (\d+),(?: used \d+,)? requested (\d+)", words)
    if quota and int(quota[2]) > int(quota[1]):
        return ContextOverflowError(message, window=int(quota[1]) or None)
    if status == 429 or not (status == 413 or re.search(_OVERFLOW, words)):
        return None
    tokens = _number(words, *_TOKENS)
    if tokens is None and (requested := _number(words, r"requested (?:about )?(\d+) tokens")):
        tokens = requested - (_number(words, r"(\d+) in the (?:output|completion)") or 0)
    return ContextOverflowError(message, window=_number(words, *_WINDOW), tokens=tokens)


def _number(words: str, *patterns: str) -> int | None:
    return next((int(found[1]) for pattern in patterns if (found := re.search(pattern, words))), None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / per_second
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after"))
    try:
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    except (ValueError, OverflowError):  # a year that no calendar has
        return None


def _lacks_model(status: int, words: str) -> bool:
    return bool(re.search(_NO_SUCH_MODEL, words)) or (status == 404 and "model" in words)


def _advice(status: int, words: str, endpoint: Endpoint) -> str:
    if status in (401, 403):
        return endpoint.key_advice
    if _lacks_model(status, words):
        return endpoint.model_advice
    if status in (404, 405):
        return f"{endpoint.url_advice} {endpoint.path_advice}"
    if re.search(r"not support tools|enable-auto-tool-choice|--jinja", words):
        return "Clew needs a model, and a server, that can call tools."
    if _NO_MEMORY in words:
        return "Lower CLAUDE_CODE_MAX_CONTEXT_TOKENS, or choose a smaller model."
    if re.search(_OUTPUT_FIELD, words):
        return "Set CLAUDE_CODE_MAX_OUTPUT_TOKENS to what the model allows."
    return ""
