"""The formats of Codex's and Gemini's models. Requests are given `messages`, so that tests read all alike."""

import json
import uuid

from workers.hosts.dsh.mock_model import Request, Wire


class Responses(Wire):
    def read(self, path, body):
        messages = [{"content": item.get("content") or item.get("output")} for item in body["input"]]
        return Request(body | {"messages": messages})

    def write(self, path, reply, tokens):
        call_id = f"call_{uuid.uuid4().hex}"
        if isinstance(reply, str):
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
        elif reply.name == "apply_patch":
            item = {"type": "custom_tool_call", "call_id": call_id, "name": reply.name} | reply.arguments
        else:
            namespace, _, name = reply.name.rpartition("/")
            item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(reply.arguments)}
            item |= {"namespace": namespace} if namespace else {}
        output = len(str(reply)) // 4
        usage = {"input_tokens": tokens, "output_tokens": output, "total_tokens": tokens + output}
        events = {
            "response.created": {"response": {"id": "mock"}},
            "response.output_item.done": {"item": item | {"id": f"item_{uuid.uuid4().hex}"}},
            "response.completed": {"response": {"id": "mock", "usage": usage}},
        }
        return "".join(f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in events.items())


class GenerateContent(Wire):
    def read(self, path, body):
        parts = [part for message in body["contents"] for part in message["parts"]]
        texts = [
            part.get("text") or list(part.get("functionResponse", {}).get("response", {}).values()) for part in parts
        ]
        tools = [each for group in body.get("tools", []) for each in group.get("functionDeclarations", [])]
        return Request(body | {"messages": texts, "tools": tools, "model": path.split("/")[-1].partition(":")[0]})

    def write(self, path, reply, tokens):
        part = (
            {"text": reply}
            if isinstance(reply, str)
            else {"functionCall": {"name": reply.name, "args": reply.arguments}}
        )
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": len(str(reply)) // 4}
        answer = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        return f"data: {answer}\n\n" if ":stream" in path else answer
