//! A symmetric JSON-RPC peer.
