"""What each provider's API refuses, written from their SDKs and documentation and not from the product."""

import hashlib
import json
import re

FIELDS = {
    "openai-chat": "model messages tools tool_choice parallel_tool_calls functions function_call temperature top_p n "
    "stop seed max_tokens max_completion_tokens presence_penalty frequency_penalty logit_bias logprobs top_logprobs "
    "response_format reasoning_effort verbosity stream stream_options store metadata user service_tier audio "
    "modalities prediction prompt_cache_key prompt_cache_retention safety_identifier web_search_options",
    "openai-responses": "model input instructions tools tool_choice parallel_tool_calls temperature top_p text "
    "max_output_tokens max_tool_calls reasoning truncation include store stream metadata user service_tier "
    "top_logprobs prompt_cache_key prompt_cache_retention prompt_cache_options safety_identifier background "
    "context_management previous_response_id conversation client_metadata",
    "anthropic": "model messages system tools tool_choice max_tokens stop_sequences thinking output_config stream "
    "metadata service_tier container cache_control speed inference_geo diagnostics",
}
# The fields that only Anthropic's beta types have, and how the name of each one's beta starts.
BETA_FIELDS = {
    "context_management": "context-management-",
    "mcp_servers": "mcp-client-",
    "compaction": "compact-",
    "fallbacks": "server-side-fallback-",
}
MAX_UNSTREAMED_TOKENS = 21_333
OUTPUT_LIMITS = {r"claude-\w+-4-5": 64_000, r"claude-": 128_000, r"gpt-4\.1": 32_768, r"gpt-4o": 16_384}
CHAT_FIELDS = {
    "system": {"role", "content", "name"},
    "developer": {"role", "content", "name"},
    "user": {"role", "content", "name"},
    "assistant": {"role", "content", "name", "tool_calls", "function_call", "refusal", "audio", "annotations"},
    "tool": {"role", "content", "name", "tool_call_id"},
    "function": {"role", "content", "name"},
}
SAMPLING = {"temperature", "top_p", "top_k"}


def problems(api, body, headers=None):
    headers = headers or {}
    if not isinstance(body, dict) or not isinstance(body.get("model"), str):
        return ["A model is required."]
    # Servers that copy Chat Completions take fields of their own.
    own = api != "openai-chat" or re.match(r"gpt-\d|o\d", body["model"])
    allowed = set(FIELDS[api].split()) | (SAMPLING if headers.get("anthropic-version") == "2023-06-01" else set())
    betas = headers.get("anthropic-beta", "").split(",")
    allowed |= {key for key, name in BETA_FIELDS.items() if api == "anthropic" and _has(betas, name)}
    found = [f"Unknown parameter: '{key}'." for key in body if own and key not in allowed]
    found += [f"Unknown parameter: '{key}'." for key in body if not own and key in ("timeout", "extra_headers")]
    found += ["Only Messages are streamed here."] * bool(body.get("stream") and api != "anthropic")
    found += _output_limit(body)
    found += _claude_settings(body, betas) if api == "anthropic" else []
    found += _tools(api, body)
    found += _chat(body, own) if api == "openai-chat" else _responses(body) if api != "anthropic" else _messages(body)
    return found


def _has(betas, *names):
    return any(beta.startswith(names) for beta in betas)


def _output_limit(body):
    most = next((most for name, most in OUTPUT_LIMITS.items() if re.match(name, body["model"])), None)
    for key in ("max_tokens", "max_completion_tokens", "max_output_tokens"):
        if most and (body.get(key) or 0) > most:
            yield f"{key}: {body[key]} > {most}, the most that this model writes."


def _claude_settings(body, betas):
    model, thinking, limit = body["model"], body.get("thinking") or {}, body.get("max_tokens") or 0
    if limit > MAX_UNSTREAMED_TOKENS and not body.get("stream"):
        yield "Streaming is required for operations that may take longer than 10 minutes."
    if thinking.get("type") == "adaptive" and re.search(r"-4-[0-5]\b", model):
        yield "This model does not support adaptive thinking."
    if thinking.get("budget_tokens", -1) >= limit and not _has(betas, "interleaved-thinking-"):
        yield "max_tokens must be greater than thinking.budget_tokens."
    edits = [edit["type"] for edit in (body.get("context_management") or {}).get("edits", [])]
    thinks = thinking.get("type") in ("enabled", "adaptive") or re.search(r"(opus|sonnet|fable)-5-[1-9]", model)
    if "clear_thinking_20251015" in edits and not thinks:
        yield "The clear_thinking strategy requires thinking to be enabled or adaptive."
    effort = (body.get("output_config") or {}).get("effort")
    if effort and re.search(r"(haiku|sonnet)-4-5" + r"|-4-[56]" * (effort == "xhigh"), model):
        yield f"This model does not support the effort {effort}."
    for message in (m for m in body.get("messages") or [] if m.get("role") == "system"):
        if re.search(r"-4-[0-7]\b", model):
            yield "This model does not support system messages."
        per_turn = _has(betas, "mid-conversation-output-config-", "per-turn-control-") and re.search(r"-5-[1-9]", model)
        if "output_config" in message and not per_turn:
            yield "output_config is not permitted on a message."
    definitions = _anthropic_tools(body)
    for block in _blocks(body.get("messages")):
        if block.get("type") == "tool_reference" and block.get("tool_name", block.get("name")) not in definitions:
            yield "A tool reference names a tool that is not defined."
        if block.get("type") == "tool_definition" and not _has(betas, "inline-tools-"):
            yield "A tool definition is not permitted in a message."
        if block.get("status") == "running" and "wait" not in definitions:
            yield "A running result needs the wait tool."


def _blocks(value):
    """Messages, their blocks and the blocks within those."""
    for block in value if isinstance(value, list) else [value] * isinstance(value, dict):
        if isinstance(block, dict):
            yield block
            yield from _blocks(block.get("content") or block.get("tool"))


def _anthropic_tools(body):
    inline = [block["definition"] for block in _blocks(body.get("messages")) if block.get("type") == "tool_definition"]
    return {tool.get("name"): tool for tool in [*(body.get("tools") or []), *inline]}


def offered_tools(body):
    """In the request's own list and in the items of a Responses input, each with its namespace."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    declaring = [item for item in items if item.get("type") in ("additional_tools", "tool_search_output")]
    entries = [entry for holder in (body, *declaring) for entry in holder.get("tools") or []]
    return [
        pair
        for entry in entries
        for pair in (
            [(entry["name"], tool) for tool in entry["tools"]] if entry.get("type") == "namespace" else [(None, entry)]
        )
    ]


def signature(body, position):
    """Of a thinking block in the message at `position`: it covers all that came before."""
    covered = json.dumps([body.get("system"), body.get("tools"), body["messages"][:position]])
    return f"bound:{hashlib.sha256(covered.encode()).hexdigest()}"


def _name(name, limit):
    if not (isinstance(name, str) and re.fullmatch(f"[a-zA-Z0-9_-]{{1,{limit}}}", name)):
        yield f"Invalid tool name {name!r}."


def _tools(api, body):
    offered, names = [tool for _, tool in offered_tools(body)], []
    if api == "openai-chat" and (len(offered) > 128 or body.get("tools") == []):
        yield "'tools' must have 1 to 128 entries."
    for tool in offered:
        kind = tool.get("type")
        if api == "openai-chat" and kind not in tool:
            yield "A tool needs 'type' and the object that it names."
            continue
        fields = tool[kind] if api == "openai-chat" else tool
        names.append(fields.get("name", kind))
        if kind in ((None, "custom") if api == "anthropic" else ("function",)):
            yield from _name(fields.get("name"), 64 if api == "openai-chat" else 128)
            key = "input_schema" if api == "anthropic" else "parameters"
            if (api == "anthropic" and key not in fields) or {"input_schema", "parameters"} & fields.keys() - {key}:
                yield f"The schema of {fields.get('name')} belongs in '{key}'."
            elif api == "anthropic" or fields.get(key):
                yield from _schema(api, fields[key], fields.get("strict"))
        elif kind is None:
            yield "A tool needs 'type'."
    if api == "anthropic" and len(set(names)) < len(names):
        yield "Tool names must be unique."
    if api == "anthropic" and sum(bool(tool.get("strict")) for tool in offered) > 20:
        yield "Too many strict tools."
    choice = body.get("tool_choice")
    if choice and not offered:
        yield "'tool_choice' is only allowed with tools."
    if (
        choice
        and api == "anthropic"
        and (isinstance(choice, str) or choice["type"] not in ["auto", "any", "tool", "none"])
    ):
        yield "Invalid tool_choice."
    elif isinstance(choice, dict) and (name := choice.get("function", choice).get("name")) and name not in names:
        yield f"tool_choice names {name}, which is not in tools."


def _schema(api, root, strict):
    openai = api != "anthropic"
    if not isinstance(root, dict) or root.get("type", "object" if openai else None) != "object":
        yield "Invalid schema: the root must be of type 'object'."
        return
    if root.keys() & {"oneOf", "anyOf", "allOf", *(("enum", "not") if openai else ())}:
        yield "Invalid schema: no combinator is allowed at the root."
    nodes = [root]
    for node in nodes:
        kinds = node.get("type") if isinstance(node.get("type"), list) else [node.get("type")]
        if set(kinds) - {None, "object", "array", "string", "number", "integer", "boolean", "null"}:
            yield f"Invalid schema: {kinds} is not a type."
        if openai and "array" in kinds and not node.keys() & {"items", "prefixItems"}:
            yield "Invalid schema: array schema missing items."
        if strict and "object" in kinds and node.get("additionalProperties") is not False:
            yield "Invalid schema: strict needs additionalProperties to be false."
        if strict and openai and set(node.get("properties", {})) - set(node.get("required", [])):
            yield "Invalid schema: strict needs every property to be required."
        if strict and not openai and node.keys() & {"oneOf", "not", "minimum", "maximum", "minLength", "maxLength"}:
            yield "Invalid schema: strict does not support this keyword."
        inner = [node.get("items"), *node.get("anyOf", []), *node.get("oneOf", []), *node.get("allOf", [])]
        inner += [*node.get("properties", {}).values(), *node.get("$defs", {}).values()]
        nodes += [child for child in inner if isinstance(child, dict)]


def _reasoning(body, effort):
    model = body["model"]
    if not re.match(r"o\d|gpt-[5-9](?!.*-chat)", model):
        return False
    return effort != "none" if effort else not re.match(r"gpt-5\.[1-5]", model)


def _chat(body, own):
    messages, waiting = body.get("messages"), []
    if not messages or not isinstance(messages, list):
        yield "'messages' must not be empty."
        return
    if _reasoning(body, body.get("reasoning_effort")):
        for key in ("max_tokens", "temperature", "top_p", "stop"):
            if body.get(key) is not None and (key, body[key]) != ("temperature", 1):
                yield f"Unsupported parameter: '{key}' is not supported with this model."
        if body.get("tools") and re.match(r"gpt-(5\.[4-9]|[6-9])", body["model"]):
            yield "Function tools with reasoning are not supported in Chat Completions."
    for at, message in enumerate([*messages, {"role": "user", "content": "end"}]):
        role, content, calls = message.get("role"), message.get("content"), message.get("tool_calls")
        if role not in CHAT_FIELDS:
            yield f"messages[{at}] has the unknown role {role!r}."
            continue
        for key in message.keys() - CHAT_FIELDS[role] if own else message.keys() & {"is_error"}:
            yield f"messages[{at}] has the unknown field '{key}'."
        if content == [] or calls == []:
            yield f"messages[{at}] has an empty array."
        if not isinstance(content, str | list) and not (
            calls or message.get("function_call") or message.get("refusal")
        ):
            yield f"messages[{at}] needs content."
        kinds = {"text", "image_url", "input_audio", "file"} if role == "user" else {"text", "refusal"}
        if isinstance(content, list) and any(block.get("type") not in kinds for block in content):
            yield f"messages[{at}] has content that its role cannot have."
        if role == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                yield f"messages[{at}] has a tool_call_id that answers no preceding call."
            continue
        if waiting:
            yield f"These tool_call_ids did not have response messages: {waiting}."
        waiting = [call.get("id") for call in calls or []]
        if calls and own and any("extra_content" in call for call in calls):
            yield f"messages[{at}] has a call with the unknown field 'extra_content'."
        in_this_turn = all(later.get("role") != "user" for later in messages[at:])
        signed = calls and calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        if calls and in_this_turn and re.search(r"gemini-[3-9]", body["model"]) and not signed:
            yield f"The function call in messages[{at}] is missing a thought_signature."
        if len(set(waiting)) < len(waiting) or not all(isinstance(i, str) and 0 < len(i) <= 40 for i in waiting):
            yield f"messages[{at}] has invalid call ids."
        for call in calls or []:
            if call.get("type") != "custom":
                yield from _name(call["function"].get("name"), 64)
                if call.get("type") != "function" or not isinstance(call["function"].get("arguments"), str):
                    yield f"messages[{at}] has a call without a type or a string of arguments."


def _responses(body):
    items, waiting, called = body.get("input"), [], set()
    if not items:
        yield "'input' is required."
    if body.get("previous_response_id") or body.get("conversation"):
        yield "Previous response not found."
    if (body.get("max_output_tokens") or 16) < 16:
        yield "Invalid 'max_output_tokens': below the minimum of 16."
    if _reasoning(body, (body.get("reasoning") or {}).get("effort")):
        yield from (f"Unsupported parameter: '{key}'." for key in SAMPLING if body.get(key) is not None)
    for at, item in enumerate(items if isinstance(items, list) else []):
        kind = item.get("type", "message")
        if kind in ("additional_tools", "tool_search_call") and re.match(r"gpt-4", body["model"]):
            yield f"This model does not support '{kind}'."
        if kind == "message":
            yield from (f"No tool output found for tool call {call_id}." for call_id in waiting)
            role, content = item.get("role"), item.get("content")
            kinds = {"output_text", "refusal"} if role == "assistant" else {"input_text", "input_image", "input_file"}
            if role not in ("system", "developer", "user", "assistant") or not isinstance(content, str | list):
                yield f"input[{at}] is not a message."
            elif isinstance(content, list) and any(block.get("type") not in kinds for block in content):
                yield f"input[{at}] has content that its role cannot have."
        elif kind in ("function_call", "custom_tool_call"):
            yield from _name(item.get("name"), 128)
            if not 0 < len(item.get("call_id") or "") <= 64:
                yield f"input[{at}] has an invalid call_id."
            if kind == "function_call" and not isinstance(item.get("arguments"), str):
                yield f"input[{at}] needs a string of arguments."
            homes = {space for space, tool in offered_tools(body) if tool.get("name") == item.get("name")}
            named = None if item.get("namespace") == item.get("name") else item.get("namespace")  # a lone function's
            if homes and not homes & {named, "functions"}:
                yield f"input[{at}] does not name the namespace of its tool."
            waiting.append(item.get("call_id"))
            called.add((f"{kind}_output", item.get("call_id")))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            if (kind, item.get("call_id")) not in called or item.get("call_id") not in waiting:
                yield f"No tool call found for function call output with call_id {item.get('call_id')}."
            else:
                waiting.remove(item["call_id"])
            if not isinstance(item.get("output"), str | list) or "is_error" in item:
                yield f"input[{at}] has an invalid output."
        elif kind == "tool_search_call" and item.get("execution") == "client":
            waiting.append(item.get("call_id"))
            called |= {(output, item.get("call_id")) for output in ("tool_search_output", "function_call_output")}
        elif kind == "tool_search_output" and item.get("execution") == "client":
            if (kind, item.get("call_id")) in called and isinstance(item.get("tools"), list) and "output" not in item:
                waiting.remove(item["call_id"])
            else:
                yield f"input[{at}] is not the output of a tool search."
        elif kind == "reasoning":
            following = items[at + 1] if items[at + 1 :] else {"role": "user"}
            unrelated = "role" in following and "id" in item and "id" not in following
            if unrelated or following.get("role") == "user" or following.get("type", "").endswith("_output"):
                yield f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item."
            if body.get("store") is False and not (item.get("encrypted_content") or item.get("content")):
                yield f"Item with id '{item.get('id')}' not found."
    yield from (f"No tool output found for tool call {call_id}." for call_id in waiting)


def _messages(body):
    messages, model = body.get("messages"), body["model"]
    if not isinstance(body.get("max_tokens"), int):
        yield "max_tokens: Field required."
    if not messages or not isinstance(messages, list):
        yield "messages: at least one message is required."
        return
    if messages[-1].get("role") == "assistant" and re.search(r"-(4-[6-9]|[5-9])\b", model):
        yield "This model does not support assistant message prefill."
    if re.search(r"(opus|sonnet)-5-5|fable-5-1", model):
        if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
            yield "This model does not support forced tool use."
        if (body.get("thinking") or {}).get("type") in ("enabled", "disabled"):
            yield "This model only supports adaptive thinking."
    if len(re.findall(r'(?<!\\)"cache_control": \{', json.dumps(body))) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    turns = []  # neighbours of one role are one turn
    for at, message in enumerate(messages):
        role, content = message.get("role"), message.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        fields = message.keys() - ({"output_config", "clear_at"} if role == "system" else set())
        if role not in ("user", "assistant", "system") or fields != {"role", "content"} or not blocks:
            yield f"messages.{at} needs a role and content, and nothing else."
            return
        if role == "system" and (not at or messages[at - 1]["role"] == "assistant"):
            yield f"messages.{at}: a system message must follow a user turn."
        for block in blocks:
            if block["type"] == "thinking" and not block.get("signature"):
                yield f"messages.{at}: thinking.signature is required."
            bound = block.get("signature", "").startswith("bound:") and not re.search(r"-[34]\b", model)
            if bound and block["signature"] != signature(body, at):
                yield f"messages.{at}: The block is bound to a different conversation."
        if turns and turns[-1][0] == role:
            turns[-1][1].extend(blocks)
        else:
            turns.append((role, list(blocks)))
    yield from _turns(turns)


def _turns(turns):
    waiting, running, toolsets = [], set(), {}
    for role, blocks in [*turns, ("user", [])]:
        results = [block for block in blocks if block["type"] == "tool_result"]
        answered = [block.get("tool_use_id") for block in results if block.get("tool_use_id") not in running]
        for block in results:
            (running.add if block.get("status") == "running" else running.discard)(block.get("tool_use_id"))
            if "status" in block and "is_error" in block:
                yield "status and is_error cannot be sent together."
            if block.get("toolset_name") != toolsets.get(block.get("tool_use_id")):
                yield "A tool_result names the toolset of its tool_use."
        if sorted(answered) != sorted(waiting):
            yield f"Each tool_use_id needs one tool_result in the next message: {waiting} got {answered}."
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "tool_result blocks must come first."
        waiting = [block.get("id") for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            inner = (
                block["content"] if block["type"] == "tool_result" and isinstance(block.get("content"), list) else []
            )
            if any(each["type"] == "text" and not each["text"].strip() for each in [block, *inner]):
                yield "Text content blocks must contain non-whitespace text."
            if block.get("is_error") and any(each["type"] != "text" for each in inner):
                yield "An error's content must be text."
            if block["type"] in ("image", "document", "tool_result") and role != "user":
                yield f"A {block['type']} block belongs in a user message."
            if block["type"] == "tool_use":
                yield from _name(block.get("name"), 128)
                if not re.fullmatch("[a-zA-Z0-9_-]+", block.get("id") or "") or block["id"] in toolsets:
                    yield f"tool_use ids must be valid and unique: {block.get('id')!r}."
                if role != "assistant" or not isinstance(block.get("input"), dict):
                    yield "A tool_use needs an object as its input, in an assistant message."
                toolsets[block.get("id")] = block.get("toolset_name")
