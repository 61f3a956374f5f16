//! Any message of one direction, for programs that handle every method alike.
//!
//! The method's name picks the type, since many results have the same shape. The JSON-RPC
//! envelope around these, with its ids and errors, is the transport's business.

use serde::{Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::*;
use crate::wire::{self, Slot, Wire};
use crate::{Notification, Request};

/// Declares an enum with a variant for each method, and one for all other methods.
macro_rules! by_method {
    (
        $(#[doc = $doc:literal])*
        pub enum $name:ident else $ext:ident { $($variant:ident($type:ty) = $method:expr,)* }
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(clippy::large_enum_variant, reason = "a box would get in the way of matching")]
        pub enum $name {
            $(
                #[doc = concat!("See [`", stringify!($type), "`].")]
                $variant($type),
            )*
            /// A method that this release does not know: an extension or a draft.
            Ext($ext),
        }

        impl $name {
            /// Reads `json` as the type that goes with `method`.
            pub fn decode<'de, D: Deserializer<'de>>(
                method: &str,
                json: D,
            ) -> Result<Self, D::Error> {
                let mut message = match method {
                    $(_ if method == $method => Self::$variant(Wire::blank()),)*
                    _ => Self::Ext($ext::new(method, Value::Null)),
                };
                let slot: &mut dyn Slot = match &mut message {
                    $(Self::$variant(payload) => payload,)*
                    Self::Ext(ext) => &mut ext.json,
                };
                wire::deserialize(json, slot)?;
                Ok(message)
            }

            /// The name of the method.
            pub fn method(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $method,)*
                    Self::Ext(ext) => &ext.method,
                }
            }
        }

        /// Writes the params or the result alone, without the method.
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                let view = match self {
                    $(Self::$variant(payload) => payload.view(),)*
                    Self::Ext(ext) => ext.json.view(),
                };
                view.serialize(out)
            }
        }

        from!($(|payload: $type| -> $name { Self::$variant(payload) })*);
        schema!($name, [$($doc)*], any_of($($type,)* Value));
    };
}

/// Declares the requests of one side together with the other side's results.
macro_rules! exchanges {
    (
        $(#[doc = $request_doc:literal])* pub enum $requests:ident;
        $(#[doc = $response_doc:literal])* pub enum $responses:ident;
        $($variant:ident($request:ident -> $response:ident),)*
    ) => {
        by_method! {
            $(#[doc = $request_doc])*
            pub enum $requests else ExtRequest { $($variant($request) = $request::METHOD,)* }
        }
        by_method! {
            $(#[doc = $response_doc])*
            pub enum $responses else ExtResponse { $($variant($response) = $request::METHOD,)* }
        }
    };
}

exchanges! {
    /// The params of any request from a client.
    ///
    /// ```
    /// use acp_types::v1::ClientRequest;
    /// use serde_json::json;
    ///
    /// let request = ClientRequest::decode("session/close", json!({"sessionId": "s1"}))?;
    /// assert!(matches!(request, ClientRequest::CloseSession(close) if close.session_id == "s1"));
    /// # Ok::<(), serde_json::Error>(())
    /// ```
    pub enum ClientRequest;
    /// The result of any request from a client.
    pub enum AgentResponse;

    Initialize(InitializeRequest -> InitializeResponse),
    Authenticate(AuthenticateRequest -> AuthenticateResponse),
    Logout(LogoutRequest -> LogoutResponse),
    NewSession(NewSessionRequest -> NewSessionResponse),
    LoadSession(LoadSessionRequest -> LoadSessionResponse),
    ResumeSession(ResumeSessionRequest -> ResumeSessionResponse),
    ListSessions(ListSessionsRequest -> ListSessionsResponse),
    CloseSession(CloseSessionRequest -> CloseSessionResponse),
    DeleteSession(DeleteSessionRequest -> DeleteSessionResponse),
    SetSessionMode(SetSessionModeRequest -> SetSessionModeResponse),
    SetSessionConfigOption(SetSessionConfigOptionRequest -> SetSessionConfigOptionResponse),
    Prompt(PromptRequest -> PromptResponse),
}

exchanges! {
    /// The params of any request from an agent.
    pub enum AgentRequest;
    /// The result of any request from an agent.
    pub enum ClientResponse;

    RequestPermission(RequestPermissionRequest -> RequestPermissionResponse),
    ReadTextFile(ReadTextFileRequest -> ReadTextFileResponse),
    WriteTextFile(WriteTextFileRequest -> WriteTextFileResponse),
    CreateTerminal(CreateTerminalRequest -> CreateTerminalResponse),
    TerminalOutput(TerminalOutputRequest -> TerminalOutputResponse),
    WaitForTerminalExit(WaitForTerminalExitRequest -> WaitForTerminalExitResponse),
    KillTerminal(KillTerminalRequest -> KillTerminalResponse),
    ReleaseTerminal(ReleaseTerminalRequest -> ReleaseTerminalResponse),
    CreateElicitation(CreateElicitationRequest -> CreateElicitationResponse),
}

by_method! {
    /// The params of any notification from a client.
    pub enum ClientNotification else ExtNotification {
        Cancel(CancelNotification) = CancelNotification::METHOD,
        CancelRequest(CancelRequestNotification) = CancelRequestNotification::METHOD,
    }
}

by_method! {
    /// The params of any notification from an agent.
    pub enum AgentNotification else ExtNotification {
        Session(SessionNotification) = SessionNotification::METHOD,
        CompleteElicitation(CompleteElicitationNotification) =
            CompleteElicitationNotification::METHOD,
        CancelRequest(CancelRequestNotification) = CancelRequestNotification::METHOD,
    }
}

/// Declares untyped JSON with the name of its method.
macro_rules! untyped {
    ($($(#[doc = $doc:literal])* pub struct $name:ident;)*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            /// The name of the method. An extension's starts with `_`.
            pub method: String,
            /// The params or the result, as sent.
            pub json: Value,
        }

        impl $name {
            /// Pairs JSON with its method.
            pub fn new(method: impl Into<String>, json: impl Into<Value>) -> Self {
                Self { method: method.into(), json: json.into() }
            }
        }
    )*};
}

untyped! {
    /// A request that has no type here. To give it one, implement [`Request`].
    pub struct ExtRequest;
    /// The result of an [`ExtRequest`].
    pub struct ExtResponse;
    /// A notification that has no type here. To give it one, implement [`Notification`].
    pub struct ExtNotification;
}
