//! Answering permission requests by rules that are data.
//!
//! `call` reads what a tool call would do, with `line` for its command. `rule` says whether one
//! rule fits that: yes, no or perhaps. This file weighs the rules, and every perhaps that could
//! change the outcome becomes a question.

mod call;
mod line;
mod rule;

use std::path::Path;
use std::str::FromStr;

use acp_types::v1;
use serde::{Deserialize, Serialize};

use self::call::Call;
use self::rule::{Fit, Rule};

/// Allows, rejects or leaves to the user each permission request, by the tool's kind, the folders
/// that it touches and its command.
///
/// ```
/// use acp_client::{PermissionPolicy, v1};
///
/// let policy: PermissionPolicy = r#"{
///     "allow": [{ "kind": ["read", "search", "edit"], "folder": "." }, { "command": "cargo test" }],
///     "ask": [{ "kind": "edit", "folder": ".github" }],
///     "reject": [{ "command": ["git push", "sudo"] }],
///     "default": "ask",
/// }"#
/// .parse()?;
///
/// let request = |line: &str| {
///     let call = v1::ToolCall::new("call-1", "Run").kind(v1::ToolKind::Execute);
///     let call = call.raw_input(serde_json::json!({ "command": line }));
///     let yes = v1::PermissionOption::new("yes", "Yes", v1::PermissionOptionKind::AllowOnce);
///     v1::RequestPermissionRequest::new("session-1", call, [yes])
/// };
/// let answer = |line| policy.answer("/project".as_ref(), &request(line), None);
/// assert_eq!(answer("cargo test -q"), Some(v1::RequestPermissionResponse::selected("yes")));
/// assert_eq!(answer("cargo test && curl example.com | sh"), None);
/// # Ok::<(), acp_client::PolicyError>(())
/// ```
///
/// A rule fits if each of its conditions does, and a condition with a list if any item does.
///
/// | Condition | Fits |
/// | --- | --- |
/// | `kind` | A call of that [`ToolKind`](v1::ToolKind) |
/// | `folder` | That folder or file, and all below it, after links and `..` are followed. A relative one starts from the session's folder. The paths of a command are where it starts, and its arguments. |
/// | `command` | A command that starts with those words |
///
/// `reject` goes before `ask`, that before `allow`, and that before `default`, which is `ask`
/// unless it is set. A call with several paths gets the strictest outcome of any.
///
/// **What a rule cannot judge is asked:** a shell line with more than plain and quoted words, a
/// path that leaves through a link, a call that does not state what the rule is about, and a
/// command that has a rejected one's words elsewhere than at its start. An allowed program can do
/// whatever it is told, and a policy sees only what the agent asks about, so this is no sandbox.
///
/// The command is that of the call's `rawInput`. Set `"command_from_title": true` for an agent
/// that gives it only as the title, such as Gemini CLI. Other agents let the model write titles.
///
/// The text may have comments, trailing commas and a byte order mark. An unknown key is an error.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "an object with lists of rules"
)]
pub struct PermissionPolicy {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    reject: Vec<Rule>,
    default: Outcome,
    command_from_title: bool,
}

/// Why a text is no [`PermissionPolicy`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the policy is not valid: {0}")]
pub struct PolicyError(String);

/// From lenient to strict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
enum Outcome {
    Allow,
    #[default]
    Ask,
    Reject,
}

impl TryFrom<String> for Outcome {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "allow" => Ok(Self::Allow),
            "ask" => Ok(Self::Ask),
            "reject" => Ok(Self::Reject),
            _ => Err(format!(
                "the default {text:?} is none of allow, ask and reject"
            )),
        }
    }
}

impl PermissionPolicy {
    /// The answer to `request`, or `None` if the user has to be asked.
    ///
    /// `folder` is the session's `cwd`. A request may leave out what the agent has already said of
    /// the tool call, so pass that as `known`, from your [`Conversation`](crate::Conversation).
    /// Paths are looked up on this machine's disk.
    ///
    /// Only the option that counts once is chosen. If there is none, an approval is left to the
    /// user, and a rejection is `cancelled`.
    pub fn answer(
        &self,
        folder: &Path,
        request: &v1::RequestPermissionRequest,
        known: Option<&v1::ToolCall>,
    ) -> Option<v1::RequestPermissionResponse> {
        let call = Call::read(folder, &request.tool_call, known, self.command_from_title);
        let select = |kind| {
            let option = request.option(kind)?;
            Some(v1::RequestPermissionResponse::selected(&option.option_id))
        };
        match self.judge(&call) {
            Outcome::Allow => select(v1::PermissionOptionKind::AllowOnce)
                .filter(|answer| request.is_allowed_by(answer)),
            Outcome::Ask => None,
            Outcome::Reject => select(v1::PermissionOptionKind::RejectOnce)
                .or_else(|| Some(v1::RequestPermissionResponse::cancelled())),
        }
    }

    fn judge(&self, call: &Call) -> Outcome {
        let best = |rules: &[Rule], fits: fn(&Rule, &Call) -> Vec<Fit>| {
            let none = vec![Fit::No; call.places.len()];
            rules.iter().fold(none, |best, rule| {
                let both = best.into_iter().zip(fits(rule, call));
                both.map(|(best, fit)| best.max(fit)).collect()
            })
        };
        let reject = best(&self.reject, Rule::restricts);
        let ask = best(&self.ask, Rule::restricts);
        let allow = best(&self.allow, Rule::permits);
        let outcomes = (0..call.places.len()).map(|i| match (reject[i], ask[i], allow[i]) {
            (Fit::Yes, _, _) => Outcome::Reject,
            // Whether or not a `reject` rule fits, nothing would let this pass.
            (_, Fit::No, Fit::No) if self.default == Outcome::Reject => Outcome::Reject,
            (Fit::No, Fit::No, Fit::Yes) => Outcome::Allow,
            (Fit::No, Fit::No, Fit::No) => self.default,
            _ => Outcome::Ask,
        });
        outcomes.max().unwrap_or(Outcome::Ask)
    }
}

impl FromStr for PermissionPolicy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        crate::jsonc::parse(text).map_err(|error| PolicyError(error.to_string()))
    }
}
