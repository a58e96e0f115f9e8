//! What is secret, and how it stays out of all output.
//!
//! An option that is declared secret can only be read as a [`Secret`], which cannot be printed. Where nothing is
//! declared, as for Kafka's properties, outside apps and the parameters of a URL, the name decides. What a `${…}`
//! gave may end up anywhere in an expression or a name, so messages are [searched for it](conceal).

mod concealed;
mod names;
mod ranges;
mod urls;
mod wording;

use std::fmt;

pub(crate) use concealed::shorten;
pub use concealed::{conceal, conceal_as, conceal_given, conceal_in_message, concealed_in, excerpt, never_conceal};
pub use names::{
    CREDENTIAL_ENDINGS, PUBLIC_ENDINGS, SECRET_PARAMETERS, SECRET_WORDS, SIGNATURE_ENDING, is_credential,
    is_secret_name, is_secret_parameter,
};
pub use ranges::replace_ranges;
pub use urls::{mask_urls, mask_urls_in_place, url_secrets};

/// Stands for a secret of any length.
pub const MASK: &str = "******";

/// A value that must appear in no output. It has no `Display`, and its `Debug` is a mask.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret<T = String>(T);

impl<T> Secret<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }

    /// For the place that needs the value itself, such as a login.
    pub fn expose(&self) -> &T {
        &self.0
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Secret<U> {
        Secret(convert(self.0))
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}
