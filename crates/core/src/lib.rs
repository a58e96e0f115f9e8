//! What every part of Leat shares: records, the three kinds of app, and option declarations.

pub mod app;
pub mod change;
mod dead_letter;
mod decimal;
mod diagnostic;
mod headers;
pub mod id;
pub mod json;
pub mod options;
pub mod placeholder;
mod record;
mod record_error;
pub mod secret;
pub mod text;
pub mod topic;
mod type_names;
mod types;
pub mod wire;

pub use dead_letter::{DeadLetter, Rejection, RejectionKind, reason_of_step, reason_with_step, without_values};
pub use decimal::{Decimal, Fraction};
pub use diagnostic::{Diagnostic, did_you_mean, error_chain};
pub use headers::{Header, Headers};
pub use record::{Message, PayloadType, Position, Record, now_ms, without_bom};
pub use record_error::RecordError;
pub use types::{FieldRanges, Type, Types};
