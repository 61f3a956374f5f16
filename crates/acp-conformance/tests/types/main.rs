//! Holds `acp-types` to the official schema. The tests live here because this crate's build
//! script derives that schema.

mod catalog;
mod declarations;
mod generate;
mod recordings;
mod same_json;
mod schemas;
mod values;
