//! Our types by the names of their definitions, with the types themselves erased.

use std::collections::BTreeMap;
use std::fmt::Debug;

use acp_types::v1::*;
use acp_types::{ErrorCode, RpcError};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Result, Value};

/// What can be seen of a decoded value.
#[derive(Debug, PartialEq)]
pub(crate) struct Decoded {
    pub(crate) text: String,
    pub(crate) debug: String,
}

impl Decoded {
    fn of(value: &(impl Serialize + Debug)) -> Self {
        Self {
            text: serde_json::to_string(value).unwrap(),
            debug: format!("{value:#?}"),
        }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

pub(crate) struct Type {
    pub(crate) from_text: fn(&str) -> Result<Decoded>,
    pub(crate) from_value: fn(Value) -> Result<Decoded>,
    pub(crate) schema: fn(&mut SchemaGenerator) -> schemars::Schema,
}

impl Type {
    fn of<T: Serialize + DeserializeOwned + Debug + JsonSchema>() -> Self {
        Self {
            from_text: |text| Ok(Decoded::of(&serde_json::from_str::<T>(text)?)),
            from_value: |value| Ok(Decoded::of(&serde_json::from_value::<T>(value)?)),
            schema: T::json_schema,
        }
    }
}

macro_rules! named {
    ($($name:ident)*) => {
        BTreeMap::from([$((stringify!($name), Type::of::<$name>())),*])
    };
}

pub(crate) fn types() -> BTreeMap<&'static str, Type> {
    let mut types = named! {
        AgentAuthCapabilities AgentCapabilities Annotations AudioContent AuthCapabilities AuthMethod
        AuthMethodAgent AuthMethodId AuthMethodTerminal AuthenticateRequest AuthenticateResponse
        AvailableCommand AvailableCommandInput AvailableCommandsUpdate BlobResourceContents
        BooleanConfigOptionCapabilities BooleanPropertySchema CancelNotification
        CancelRequestNotification ClientCapabilities ClientSessionCapabilities CloseSessionRequest
        CloseSessionResponse CompactionCapabilities CompactionId CompactionStatus
        CompactionSummaryChunk CompactionUpdate CompleteElicitationNotification ConfigOptionUpdate
        Content ContentBlock ContentChunk Cost CreateElicitationRequest CreateElicitationResponse
        CreateTerminalRequest CreateTerminalResponse CurrentModeUpdate DeleteSessionRequest
        DeleteSessionResponse Diff ElicitationAcceptAction ElicitationCapabilities
        ElicitationContentValue ElicitationFormCapabilities ElicitationFormMode ElicitationId
        ElicitationPropertySchema ElicitationRequestScope ElicitationSchema ElicitationSchemaType
        ElicitationSessionScope ElicitationUrlCapabilities ElicitationUrlMode EmbeddedResource
        EmbeddedResourceResource EnumOption EnvVariable ErrorCode ErrorStopReason
        FileSystemCapabilities HttpHeader IdleStateUpdate ImageContent Implementation
        InitializeRequest InitializeResponse IntegerPropertySchema KillTerminalRequest
        KillTerminalResponse ListSessionsRequest ListSessionsResponse LoadSessionRequest
        LoadSessionResponse LogoutCapabilities LogoutRequest LogoutResponse McpCapabilities
        McpServer McpServerHttp McpServerSse McpServerStdio MessageId MultiSelectItems
        MultiSelectPropertySchema NewSessionRequest NewSessionResponse Notice NoticeCapabilities
        NoticeSeverity NumberPropertySchema PermissionOption PermissionOptionId PermissionOptionKind
        Plan PlanCapabilities PlanEntry PlanEntryPriority PlanEntryStatus PlanId PlanItems
        PlanMarkdown PlanRemoved PlanUpdate PlanUpdateContent PromptCapabilities PromptRequest
        PromptResponse ProtocolVersion ReadTextFileRequest ReadTextFileResponse
        ReleaseTerminalRequest ReleaseTerminalResponse RequestId RequestPermissionOutcome
        RequestPermissionRequest RequestPermissionResponse RequiresActionStateUpdate ResourceLink
        ResumeSessionRequest ResumeSessionResponse Role RunningStateUpdate SelectedPermissionOutcome
        SessionAdditionalDirectoriesCapabilities SessionCancelCapabilities SessionCapabilities
        SessionCloseCapabilities SessionConfigBoolean SessionConfigGroupId SessionConfigId
        SessionConfigOption SessionConfigOptionCategory SessionConfigOptionsCapabilities
        SessionConfigSelect SessionConfigSelectGroup SessionConfigSelectOption
        SessionConfigSelectOptions SessionConfigValueId SessionDeleteCapabilities SessionId
        SessionInfo SessionInfoUpdate SessionListCapabilities SessionMessage SessionMessageChunk
        SessionMode SessionModeId SessionModeState SessionNotification SessionReference
        SessionResumeCapabilities SessionSystemPromptCapabilities
        SessionSystemPromptModeCapabilities SessionSystemPromptOverrideCapabilities SessionUpdate
        SetSessionConfigOptionRequest SetSessionConfigOptionResponse SetSessionModeRequest
        SetSessionModeResponse StateUpdate StopReason StringFormat StringMultiSelectItems
        StringPropertySchema SubagentCapabilities SubagentSessionCapabilities SubagentUpdate
        SystemPrompt SystemPromptMode Terminal TerminalExitStatus TerminalId TerminalOutputRequest
        TerminalOutputResponse TextContent TextResourceContents TitledMultiSelectItems ToolCall
        ToolCallContent ToolCallId ToolCallLocation ToolCallStatus ToolCallUpdate ToolKind
        UnknownStateUpdate UnstructuredCommandInput UsageUpdate WaitForTerminalExitRequest
        WaitForTerminalExitResponse WriteTextFileRequest WriteTextFileResponse
    };
    types.insert("Error", Type::of::<RpcError>());
    types
}

/// Decodes params or a result through the by-method enum of this name.
pub(crate) fn by_method(name: &str, method: &str, json: &Value) -> Result<Decoded> {
    macro_rules! decode {
        ($name:ident) => {
            $name::decode(method, json).map(|message| {
                assert_eq!(message.method(), method);
                Decoded::of(&message)
            })
        };
    }
    match name {
        "AgentRequest" => decode!(AgentRequest),
        "AgentResponse" => decode!(AgentResponse),
        "AgentNotification" => decode!(AgentNotification),
        "ClientRequest" => decode!(ClientRequest),
        "ClientResponse" => decode!(ClientResponse),
        "ClientNotification" => decode!(ClientNotification),
        _ => panic!("no enum {name}"),
    }
}
