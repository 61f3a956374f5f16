//! What a session knows of a connection.

use std::any::Any;

use crate::journal::Pending;

/// Names one connection within this process.
pub(crate) type LinkId = u64;

/// A connection, as far as the pace of its sessions goes.
pub(crate) trait Recipient: Any + Send + Sync {
    fn id(&self) -> LinkId;
    /// Whether it takes another message without queuing past its limit.
    fn has_room(&self) -> bool;
    /// Waits until it does.
    fn room(&self) -> Pending<'static, ()>;
    /// A number that changes whenever the other end has taken some output.
    fn progress(&self) -> u64;
    fn wants_all_questions(&self) -> bool;
}
