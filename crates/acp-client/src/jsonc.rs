//! JSON as people save it: with comments, trailing commas and a byte order mark.

use jsonc_parser::ParseOptions;
use jsonc_parser::errors::ParseError;
use serde::de::DeserializeOwned;

pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    let options = ParseOptions {
        // `["--model" "x"]` could mean one argument or two.
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(text.trim_start_matches('\u{feff}'), &options)
}
