//! Example agents and a terminal client.
