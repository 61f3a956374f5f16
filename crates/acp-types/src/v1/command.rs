//! Slash commands.

use serde_json::{Map, Value};

use crate::Meta;
use crate::wire::type_of;

object! {
    /// The slash commands of a session, in place of any earlier list.
    pub struct AvailableCommandsUpdate(
        /// All the commands.
        available_commands as "availableCommands": Vec<AvailableCommand> [lenient],
    ) {}

    /// A command that the user runs by starting a prompt with `/` and its name.
    pub struct AvailableCommand(
        /// The name, without the slash.
        name: String,
        /// What it does, for a menu.
        description: String,
    ) {
        /// What may follow the name.
        input: Option<AvailableCommandInput> [lenient],
    }

    /// Free text after a command's name.
    pub struct UnstructuredCommandInput(
        /// A placeholder to show until the user types.
        hint: String,
    ) {}
}

tagged_union! {
    /// What a command takes after its name. A string converts into free text with that hint.
    pub enum AvailableCommandInput by "type" {
        /// Free text. Written without a `type`.
        Unstructured(UnstructuredCommandInput) = "unstructured" if is_unstructured,
    }
}

fn is_unstructured(object: &Map<String, Value>) -> bool {
    object.contains_key("hint") || type_of(object).is_none()
}

from! {
    |hint: &str| -> AvailableCommandInput { UnstructuredCommandInput::new(hint).into() }
    |hint: String| -> AvailableCommandInput { UnstructuredCommandInput::new(hint).into() }
}
