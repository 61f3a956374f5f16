//! agent_suite
