"""How an operation is declared, and how its arguments are checked."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_type_hints

import msgspec

from pipeline.errors import Fault, Refused
from pipeline.text import shorten
from workers.operations.call import Call

Handler = TypeVar("Handler", bound=Callable[..., object])


class Arguments(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    project: str | None = None


class Result(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    arguments: type[msgspec.Struct]
    handler: Callable[..., object]
    writes: bool
    destructive: bool

    def parse(self, given: dict[str, Any]) -> Any:
        # Models often send null for an argument that they mean to leave out, and "5" for 5.
        stated = {name: value for name, value in given.items() if value is not None}
        try:
            return msgspec.convert(stated, self.arguments, strict=False)
        except msgspec.ValidationError as error:
            fields = msgspec.structs.fields(self.arguments)
            takes = ", ".join(field.encode_name + (" (required)" if field.required else "") for field in fields)
            choices = "".join(
                f" `{name}` is one of: {', '.join(map(str, schema['enum']))}."
                for name, schema in self.parameters()["properties"].items()
                if "enum" in schema and f"$.{name}" in str(error)
            )
            raise Fault(f"Wrong arguments for {self.name}: {error}.{choices} It takes: {takes}.") from error

    def in_project(self, call: Call, project: str) -> Call:
        """The call, made in the project that its arguments name. A model only reads another one, and with leave."""
        if call.caller.role == "model" and call.service.store.resolve(project) in call.scope:
            return call
        named = replace(call, caller=msgspec.structs.replace(call.caller, project=project, former=None, earlier=()))
        if call.caller.role != "model":
            return named
        if self.writes:
            raise Refused("You cannot change another project's memories. The user can, from that project.")
        named.check_not_excluded()
        named.check_may_read_others(f"the project {shorten(project, 200)}")
        return named

    def run(self, call: Call, arguments: Any) -> object:
        if call.caller.role != "user":
            call.check_not_excluded()
        if self.writes:
            call.check_may_write(erasing=self.destructive)
            call.adopt_former()
        elif call.service.store.left_behind(call.project, call.caller.former):
            call.afterwards.append(call.adopt_former)
        return self.handler(call, arguments)

    def parameters(self) -> dict[str, Any]:
        """The JSON schema, without the noise that would cost tokens in every request."""
        schema = msgspec.json.schema(self.arguments)["$defs"][self.arguments.__name__]
        properties = {name: _simplified(field) for name, field in schema["properties"].items()}
        return {"type": "object", "properties": properties, "required": schema["required"]}


OPERATIONS: dict[str, Operation] = {}


def operation(name: str, *, writes: bool = False, destructive: bool = False) -> Callable[[Handler], Handler]:
    """The handler takes a `Call` and its `arguments`. Its docstring is what a model reads."""

    def declare(handler: Handler) -> Handler:
        description = " ".join((inspect.getdoc(handler) or "").split())
        arguments = get_type_hints(handler)["arguments"]
        OPERATIONS[name] = Operation(name, description, arguments, handler, writes, destructive)
        return handler

    return declare


def tool_schemas() -> list[dict[str, Any]]:
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters(),
            "writes": tool.writes,
            "destructive": tool.destructive,
        }
        for tool in OPERATIONS.values()
        if tool.name.startswith("memory_")
    ]


def as_mcp_tool(schema: dict[str, Any]) -> dict[str, Any]:
    hints = {"readOnlyHint": not schema["writes"], "destructiveHint": schema["destructive"], "openWorldHint": False}
    return {name: schema[name] for name in ("name", "description")} | {
        "inputSchema": schema["parameters"],
        "annotations": hints,
    }


def _simplified(field: dict[str, Any]) -> dict[str, Any]:
    merged = field | next(iter(field.get("anyOf", [])), {})
    typed = {"type": "string"} | merged if "enum" in merged else merged
    return {key: value for key, value in typed.items() if key in ("type", "items", "enum", "description")}
