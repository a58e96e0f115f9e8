//! The formats that topics hold, to JSON and back. An app only ever sees JSON, and a sink also the [`Type`] of each field.
//!
//! | Module | Knows |
//! |---|---|
//! | `framing` | Where a record names its schema |
//! | `registry` | How to fetch and register schemas |
//! | `avro`, `protobuf`, `json_schema`, `connect` | One format each |
//! | `schema`, `logical` | Avro's model of types, into which JSON Schema and Connect's schemas are read too |
//! | [`debezium`], `source_tables` | Change events, once they are JSON |
//!
//! [`Decoder`] and [`Encoder`] put those together for an app, [`Viewer`] for the commands that show records, and
//! [`Validator`] for the `validate` step.
//!
//! [`Type`]: leat_core::Type

mod avro;
mod connect;
pub mod debezium;
mod decoder;
mod document;
mod encoder;
mod framing;
mod json_schema;
mod logical;
mod misfit;
mod protobuf;
mod registry;
mod schema;
mod source_tables;
#[cfg(test)]
mod tests;
mod validator;
mod viewer;

use std::fmt;

pub use decoder::{Decoded, Decoder};
pub use encoder::{Encoder, EncoderSettings, SubjectStrategy};
pub use framing::{Framing, Side};
pub use leat_tls::Store;
pub use registry::{Registry, RegistrySettings};
pub use source_tables::SourceTables;
pub use validator::Validator;
pub use viewer::{Viewed, Viewer, likely_format};

/// Records and schemas that are nested deeper are refused. MongoDB and MySQL's JSON have the same limit.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Avro,
    Protobuf,
    JsonSchema,
    ConnectJson,
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Avro, Self::Protobuf, Self::JsonSchema, Self::ConnectJson].into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "avro",
            Self::Protobuf => "protobuf",
            Self::JsonSchema => "json-schema",
            Self::ConnectJson => "connect-json",
        }
    }

    /// Connect's JSON has its schema in each record.
    pub fn needs_registry(self) -> bool {
        self != Self::ConnectJson
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How much JSON so many bytes may become. A few can stand for a billion nulls, or for as many default values.
fn most_json(encoded_bytes: usize) -> usize {
    encoded_bytes.saturating_mul(256).clamp(1 << 20, 256 << 20)
}
