//! Both halves on loopback: with each other, with raw peers, and through a faulty network.

mod access;
mod agent;
mod browser;
mod cuts;
mod limits;
mod network;
mod plain_client;
mod plain_server;
mod raw;
mod resuming;
mod rig;
mod routes;
mod sessions;
