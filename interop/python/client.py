"""The scenario's client on the official Python SDK: `client.py STEP... -- AGENT...`."""

import asyncio
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

SESSION_FILE = Path("session-id")
CANCELLED = acp.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


def text(chunk: schema.ContentChunk) -> str:
    return json.dumps(getattr(chunk.content, "text", None), ensure_ascii=False)


class Client:
    def __init__(self) -> None:
        self.session_id = ""
        self.verb = ""  # The first word of the step that is running.
        self.titles: dict[str, str] = {}

    def on_connect(self, conn: acp.Agent) -> None:
        self.agent = conn

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if session_id != self.session_id:
            print("another session")
        match update:
            case schema.UserMessageChunk():
                print("user", text(update))
            case schema.AgentThoughtChunk():
                print("thought", text(update))
            case schema.AgentMessageChunk():
                print("agent", text(update))
                if self.verb == "cancel":
                    await self.agent.cancel(session_id=session_id)
            case schema.ToolCallStart():
                self.titles[update.tool_call_id] = update.title
                print("tool", update.kind, update.title)
                for item in update.content or []:
                    if isinstance(item, schema.FileEditToolCallContent):
                        print("diff", Path(item.path).name, len(item.new_text.encode()), "bytes")
            case schema.ToolCallProgress():
                print(update.status or "none", self.title(update.tool_call_id))

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> acp.RequestPermissionResponse:
        print("question", self.title(tool_call.tool_call_id))
        if self.verb == "cancel":
            await self.agent.cancel(session_id=session_id)
            return CANCELLED
        kind = "allow_once" if self.verb == "allow" else "reject_once"
        for option in options:
            if option.kind == kind:
                choice = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return acp.RequestPermissionResponse(outcome=choice)
        return CANCELLED

    def title(self, call: str) -> str:
        return self.titles.get(call, "an unknown call")

    async def read_text_file(
        self, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> acp.ReadTextFileResponse:
        if not Path(path).exists():
            raise acp.RequestError.resource_not_found(path)
        lines = io.BytesIO(Path(path).read_bytes()).readlines()
        wanted = lines[max((line or 1) - 1, 0) :][:limit]
        return acp.ReadTextFileResponse(content=b"".join(wanted).decode())

    async def write_text_file(self, path: str, content: str, **_: Any) -> acp.WriteTextFileResponse:
        Path(path).write_bytes(content.encode())
        return acp.WriteTextFileResponse()

    async def follow(self, steps: list[str]) -> None:
        files = schema.FileSystemCapabilities(read_text_file=True, write_text_file=True)
        hello = await self.agent.initialize(
            protocol_version=acp.PROTOCOL_VERSION,
            client_info=schema.Implementation(name="python-client", version="1.0.0"),
            client_capabilities=schema.ClientCapabilities(fs=files),
        )
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise RuntimeError("the agent speaks another version")
        can_load = hello.agent_capabilities and hello.agent_capabilities.load_session
        cwd = str(Path.cwd())

        for step in steps:
            self.verb, _, prompt = step.partition(" ")
            if self.verb == "new":
                self.session_id = (await self.agent.new_session(cwd=cwd)).session_id
                SESSION_FILE.write_text(self.session_id)
            elif self.verb == "load" and not can_load:
                print("cannot load")
            elif self.verb == "load":
                self.session_id = SESSION_FILE.read_text()
                try:
                    await self.agent.load_session(cwd=cwd, session_id=self.session_id)
                    print("loaded")
                except acp.RequestError as error:
                    print("error", error.code)
            else:
                response = await self.agent.prompt(
                    session_id=self.session_id, prompt=[schema.TextContentBlock(text=prompt)]
                )
                print("stop", response.stop_reason)


async def main(steps: list[str], command: list[str]) -> None:
    client = Client()
    # The SDK's type lists every method, though it serves a client that has only some.
    served = cast(acp.Client, client)
    if not command[0].startswith(("ws://", "http://")):
        async with acp.spawn_agent_process(
            served, *command, env=os.environ, transport_kwargs={"stderr": None}
        ):
            return await client.follow(steps)

    # Imported here, since they double the time that the stdio client takes to start.
    from acp.http.client import create_http_stream
    from acp.ws.client import create_websocket_stream

    headers = {"Authorization": f"Bearer {os.environ['ACP_TOKEN']}"}
    if command[0].startswith("ws://"):
        transport = await create_websocket_stream(command[0], headers=headers)
    else:
        transport = create_http_stream(command[0], headers=headers)
    async with acp.connect_to_agent(served, transport):
        await client.follow(steps)


if __name__ == "__main__":
    divide = sys.argv.index("--")
    asyncio.run(main(sys.argv[1:divide], sys.argv[divide + 1 :]))
