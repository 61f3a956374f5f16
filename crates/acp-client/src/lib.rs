//! Drive any agent that speaks the Agent Client Protocol.
