//! Put an agent behind the Agent Client Protocol.
