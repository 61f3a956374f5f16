//! client_suite
