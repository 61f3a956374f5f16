//! The guarantees of the peer, one test each, over an in-memory transport with paused time.

mod answers;
mod bounds;
mod calls;
mod closing;
mod mess;
mod order;
#[cfg(feature = "relay")]
mod relay;
mod rig;
mod transports;
