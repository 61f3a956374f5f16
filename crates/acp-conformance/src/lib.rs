//! Tests agents and clients of the Agent Client Protocol.
