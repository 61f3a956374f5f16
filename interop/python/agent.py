"""The scenario's agent on the official Python SDK: `agent.py STATE_DIR [--listen]`."""

import asyncio
import json
import socket
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import acp
from acp import schema

Update = (
    schema.UserMessageChunk
    | schema.AgentThoughtChunk
    | schema.AgentMessageChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
)


def block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


@dataclass
class Session:
    id: str
    cwd: Path
    history: Path
    has_files: bool
    client: acp.Client
    cancelled: asyncio.Event = field(default_factory=asyncio.Event)

    async def answer(self, text: str) -> None:
        self.remember(schema.UserMessageChunk(content=block(text)))
        match text.split(" "):
            case ["/count", last]:
                for n in range(1, int(last) + 1):
                    await self.say(str(n))
            case ["/wait"]:
                await self.say("waiting")
                await self.cancelled.wait()
            case ["/read" | "/copy", *_] if not self.has_files:
                await self.say("no files")
            case ["/read", name, line, limit]:
                try:
                    await self.say(await self.read(name, int(line), int(limit)))
                except acp.RequestError as error:
                    await self.say(f"error {error.code}")
            case ["/copy", source, target]:
                await self.copy(source, target)
            case _:
                await self.send(schema.AgentThoughtChunk(content=block("echoing")))
                await self.say(text)

    async def copy(self, source: str, target: str) -> None:
        text = await self.read(source)
        path = str(self.cwd / target)
        call = str(uuid4())
        title = f"Copy {source} to {target}"
        diff = schema.FileEditToolCallContent(path=path, new_text=text)
        await self.send(
            schema.ToolCallStart(tool_call_id=call, title=title, kind="edit", content=[diff])
        )

        async def report(status: schema.ToolCallStatus) -> None:
            await self.send(schema.ToolCallProgress(tool_call_id=call, status=status))

        answer = await self.client.request_permission(
            session_id=self.id,
            tool_call=schema.ToolCallUpdate(tool_call_id=call),
            options=[
                schema.PermissionOption(option_id="no", name="Reject", kind="reject_once"),
                schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once"),
            ],
        )
        if not isinstance(answer.outcome, schema.AllowedOutcome):
            await report("failed")
        elif answer.outcome.option_id != "yes":
            await report("failed")
            await self.say("rejected")
        else:
            await report("in_progress")
            await self.client.write_text_file(session_id=self.id, path=path, content=text)
            await report("completed")

    async def read(self, name: str, line: int | None = None, limit: int | None = None) -> str:
        file = await self.client.read_text_file(
            session_id=self.id, path=str(self.cwd / name), line=line, limit=limit
        )
        return file.content

    async def say(self, text: str) -> None:
        await self.send(schema.AgentMessageChunk(content=block(text)))

    async def send(self, update: Update) -> None:
        self.remember(update)
        await self.client.session_update(session_id=self.id, update=update)

    def remember(self, update: Update) -> None:
        with self.history.open("a") as history:
            print(json.dumps(update.model_dump(by_alias=True, exclude_none=True)), file=history)

    async def replay(self) -> None:
        for line in self.history.read_text().splitlines():
            note = {"sessionId": self.id, "update": json.loads(line)}
            update = schema.SessionNotification.model_validate(note).update
            await self.client.session_update(session_id=self.id, update=update)


def unknown(session_id: str) -> acp.RequestError:
    return acp.RequestError(-32002, "Session not found", {"sessionId": session_id})


class Agent:
    def __init__(self, state: Path) -> None:
        state.mkdir(parents=True, exist_ok=True)
        self.state = state
        self.has_files = False
        self.sessions: dict[str, Session] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self.client = conn

    def open(self, session_id: str, cwd: str) -> Session:
        history = self.state / session_id
        history.touch()
        session = Session(session_id, Path(cwd), history, self.has_files, self.client)
        self.sessions[session_id] = session
        return session

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> acp.InitializeResponse:
        files = client_capabilities.fs if client_capabilities else None
        self.has_files = bool(files and files.read_text_file and files.write_text_file)
        return acp.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="python-agent", version="1.0.0"),
            agent_capabilities=schema.AgentCapabilities(load_session=True),
        )

    async def new_session(self, cwd: str, **_: Any) -> acp.NewSessionResponse:
        return acp.NewSessionResponse(session_id=self.open(str(uuid4()), cwd).id)

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> acp.LoadSessionResponse:
        if all(file.name != session_id for file in self.state.iterdir()):
            raise unknown(session_id)
        await self.open(session_id, cwd).replay()
        return acp.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[object], **_: Any) -> acp.PromptResponse:
        session = self.sessions.get(session_id)
        if session is None:
            raise unknown(session_id)
        session.cancelled.clear()
        text = "".join(part.text for part in prompt if isinstance(part, schema.TextContentBlock))
        try:
            await session.answer(text)
        except acp.RequestError:
            if not session.cancelled.is_set():
                raise
        cancelled = session.cancelled.is_set()
        return acp.PromptResponse(stop_reason="cancelled" if cancelled else "end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self.sessions.get(session_id):
            session.cancelled.set()


def make_agent() -> acp.Agent:
    # The SDK's type lists every method, though it serves an agent that has only some.
    return cast(acp.Agent, Agent(Path(sys.argv[1])))


def listen() -> None:
    # Imported here, since they double the time that the stdio agent takes to start.
    import uvicorn
    from acp.http.asgi import create_asgi_app

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/acp", flush=True)
    app = create_asgi_app(lambda _: make_agent())
    config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    if sys.argv[2:] == ["--listen"]:
        listen()
    else:
        asyncio.run(acp.run_agent(make_agent()))
