// What a web view does with the generated types. It compiles only if each `switch` narrows.

import type { Conversation, ConversationItem, Event, Model, ModelChange, SessionUpdate } from "./acp.js";

export function describe(update: SessionUpdate): string {
  switch (update.sessionUpdate) {
    case "agent_message_chunk":
      // @ts-expect-error A chunk has no title, so the types are not simply `any`.
      void update.title;
      return update.content.type === "text" ? update.content.text : update.content.type;
    case "tool_call":
      return update.title.toUpperCase();
    case "tool_call_update":
      return `${update.toolCallId}: ${update.status ?? "unchanged"}`;
    case "plan":
      return update.entries.map((entry) => entry.content.trim()).join("\n");
    case "config_option_update":
      return update.configOptions
        .map((option) => (option.type === "select" ? option.currentValue.trim() : option.name))
        .join();
    case "usage_update":
      return (update.used / update.size).toFixed(2);
    default:
      return update.sessionUpdate;
  }
}

export function announce(event: Event): string {
  switch (event.type) {
    case "update":
      return describe(event.notification.update);
    case "permissionRequested":
      return event.request.options.map((option) => option.name).join();
    case "turnEnded":
      return "Ok" in event.result ? event.result.Ok.stopReason : event.result.Err.message;
    case "linkDown":
      return event.reason.message;
    default:
      return event.agent ?? event.type;
  }
}

function row(item: ConversationItem): string {
  switch (item.type) {
    case "message":
      return `${item.author}: ${item.content.length}`;
    case "toolCall":
      return item.call.title + (item.terminals ?? []).map((terminal) => terminal.output).join("");
    default:
      return item.type;
  }
}

export function redraw(model: Model, change: ModelChange): string[] {
  const conversation: Conversation | undefined = model.agents[change.agent]?.conversations[change.sessionId ?? ""];
  if (conversation?.link?.state === "lost") {
    return [conversation.link.reason.message];
  }
  return conversation?.items.map(row) ?? [];
}
