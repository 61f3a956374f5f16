//! What a client offers beyond the baseline.

use crate::Meta;

object! {
    /// The optional parts of the protocol that a client serves. Whatever is absent is off.
    pub struct ClientCapabilities() {
        /// The `fs/*` methods that it serves.
        fs: FileSystemCapabilities [lenient],
        /// Whether it serves all the `terminal/*` methods.
        terminal: bool [lenient],
        /// The optional session updates and options that it understands.
        session: Option<ClientSessionCapabilities> [lenient],
        /// It understands child sessions and messages between sessions.
        subagents: Option<SubagentCapabilities> [lenient],
        /// It understands plans that have an id.
        plan: Option<PlanCapabilities> [lenient],
        /// The optional ways to sign in that it can carry out.
        auth: AuthCapabilities [lenient],
        /// The ways in which it can ask the user for input.
        elicitation: Option<ElicitationCapabilities> [lenient],
    }

    /// The access to files that a client gives.
    pub struct FileSystemCapabilities() {
        /// Whether it serves `fs/read_text_file`.
        read_text_file as "readTextFile": bool [lenient],
        /// Whether it serves `fs/write_text_file`.
        write_text_file as "writeTextFile": bool [lenient],
    }

    /// A client's optional session features. Each is on when present.
    pub struct ClientSessionCapabilities() {
        /// It understands the updates about compaction.
        compaction: Option<CompactionCapabilities> [lenient],
        /// The kinds of config option that it shows besides selects.
        config_options as "configOptions": Option<SessionConfigOptionsCapabilities> [lenient],
        /// It understands notices.
        notices: Option<NoticeCapabilities> [lenient],
    }

    /// The optional kinds of config option. Each is on when present.
    pub struct SessionConfigOptionsCapabilities() {
        /// Options that are on or off.
        boolean: Option<BooleanConfigOptionCapabilities> [lenient],
    }

    /// Advertises boolean config options.
    pub struct BooleanConfigOptionCapabilities() {}

    /// Advertises `subagent_update`, `session_message`, `session_message_chunk` and tool content
    /// that refers to a session.
    pub struct SubagentCapabilities() {}

    /// Advertises `plan_update` and `plan_removed`.
    pub struct PlanCapabilities() {}

    /// A client's optional sign-in features.
    pub struct AuthCapabilities() {
        /// Whether it can run the agent in a terminal for the user to sign in.
        terminal: bool [lenient],
    }

    /// The modes of `elicitation/create` that a client serves. Each is on when present.
    pub struct ElicitationCapabilities() {
        /// It shows forms.
        form: Option<ElicitationFormCapabilities> [lenient],
        /// It sends the user to a web page.
        url: Option<ElicitationUrlCapabilities> [lenient],
    }

    /// Advertises the elicitation mode `form`.
    pub struct ElicitationFormCapabilities() {}

    /// Advertises the elicitation mode `url`.
    pub struct ElicitationUrlCapabilities() {}
}

bare_object! {
    /// Advertises `compaction_update` and `compaction_summary_chunk`.
    pub struct CompactionCapabilities() {}

    /// Advertises `notice`.
    pub struct NoticeCapabilities() {}
}
