//! Tells the credentials in a query from its data, where the query becomes the payload.

use std::borrow::Cow;

use leat_core::options::{OptionError, Options};
use leat_core::secret::{MASK, is_secret_parameter, url_secrets};
use percent_encoding::percent_decode_str;

use crate::options::SECRET_PARAMETERS;
use crate::refusal::Refusal;

pub struct SecretParameters {
    /// If the user has not listed them, their names decide.
    listed: Option<Vec<String>>,
}

impl SecretParameters {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let mut listed = given.get::<Vec<String>>(&SECRET_PARAMETERS)?;
        listed.iter_mut().for_each(|names| names.retain(|name| !name.eq_ignore_ascii_case("none")));
        Ok(Self { listed })
    }

    /// For the URL in a header. What is not escaped is left to the masking of URLs, which knows the same names.
    pub fn mask_for_header<'q>(&self, query: &'q str) -> Cow<'q, str> {
        if self.listed.is_none() && !query.contains('%') {
            return query.into();
        }
        mask(query, |name, value| self.is_listed(name) || may_be_credential(name, value)).into()
    }

    fn is_listed(&self, name: &str) -> bool {
        // `key[]` and `key[0]` are how some clients send a list.
        let names = [name, name.split('[').next().unwrap_or(name)];
        self.listed.iter().flatten().any(|listed| names.iter().any(|name| listed.eq_ignore_ascii_case(name)))
    }

    /// A mask in place of data would lose it, and could give two records one key. No name proves that a value is not
    /// data, so unless the user has listed the credentials, a parameter that may be one refuses the request.
    pub fn mask_for_payload<'q>(&self, query: &'q str) -> Result<Cow<'q, str>, Refusal> {
        if self.listed.is_some() {
            return Ok(mask(query, |name, _| self.is_listed(name)).into());
        }
        let mut doubtful = None;
        mask(query, |name, value| {
            doubtful = doubtful.take().or_else(|| may_be_credential(name, value).then(|| name.to_owned()));
            false
        });
        doubtful.map_or(Ok(query.into()), |name| {
            Err(Refusal::bad_request(format!(
                "the parameter {name:?} may be data or a credential, which must not be stored; list the credentials in \
                 --secret-parameters, or give --secret-parameters=none"
            )))
        })
    }
}

/// A parameter may also be a whole escaped URL, with a credential of its own.
fn may_be_credential(name: &str, value: &str) -> bool {
    is_secret_parameter(name, value) || !url_secrets(&percent_decode_str(value).decode_utf8_lossy()).is_empty()
}

/// All else keeps its bytes. `is_secret` gets each decoded name that has a value.
fn mask(query: &str, mut is_secret: impl FnMut(&str, &str) -> bool) -> String {
    let masked = query.split('&').map(|parameter| match parameter.split_once('=') {
        Some((name, value)) if !value.is_empty() && is_secret(&percent_decode_str(name).decode_utf8_lossy(), value) => {
            format!("{name}={MASK}").into()
        }
        _ => Cow::from(parameter),
    });
    masked.collect::<Vec<_>>().join("&")
}
