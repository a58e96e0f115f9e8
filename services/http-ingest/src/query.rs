//! Tells the credentials in a query from its data, where the query becomes the payload.

use std::borrow::Cow;
use std::sync::Once;

use leat_core::options::{OptionError, Options};
use leat_core::secret::{MASK, is_secret_parameter, is_surely_credential, url_secrets};
use percent_encoding::percent_decode_str;

use crate::options::SECRET_PARAMETERS;
use crate::refusal::Refusal;

pub struct SecretParameters {
    /// If the user has not listed them, their names decide.
    listed: Option<Vec<String>>,
    warning: Once,
}

impl SecretParameters {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let mut listed = given.get::<Vec<String>>(&SECRET_PARAMETERS)?;
        listed.iter_mut().for_each(|names| names.retain(|name| !name.eq_ignore_ascii_case("none")));
        Ok(Self { listed, warning: Once::new() })
    }

    /// For the URL in a header, whose other credentials are then masked by their names. A parameter may also be a whole
    /// escaped URL, with a credential of its own.
    pub fn mask_for_header<'q>(&self, query: &'q str) -> Cow<'q, str> {
        if self.listed.is_none() && !query.contains('%') {
            return query.into();
        }
        let has_secret = |value: &str| !url_secrets(&percent_decode_str(value).decode_utf8_lossy()).is_empty();
        mask(query, |name, value| self.is_listed(name) || has_secret(value)).into()
    }

    fn is_listed(&self, name: &str) -> bool {
        self.listed.iter().flatten().any(|listed| listed.eq_ignore_ascii_case(name))
    }

    /// A mask in place of data would lose it, and could give two records one key. So a parameter that may be either
    /// refuses the request.
    pub fn mask_for_payload<'q>(&self, query: &'q str) -> Result<Cow<'q, str>, Refusal> {
        if self.listed.is_some() {
            return Ok(mask(query, |name, _| self.is_listed(name)).into());
        }
        let (mut certain, mut doubtful) = (None, None);
        let masked = mask(query, |name, value| {
            let is_secret = is_secret_parameter(name, value);
            if is_secret {
                *(if is_surely_credential(name) { &mut certain } else { &mut doubtful }) = Some(name.to_owned());
            }
            is_secret
        });
        if let Some(name) = doubtful {
            return Err(Refusal::bad_request(format!(
                "the parameter {name:?} may be data or a credential, which must not be stored; list the credentials in \
                 --secret-parameters, or give --secret-parameters=none"
            )));
        }
        if let Some(name) = certain {
            self.warning.call_once(|| {
                tracing::warn!(
                    "the parameter {name:?} is taken for a credential, and masked in the payload; if it is data, list \
                     the real ones in --secret-parameters, or give --secret-parameters=none"
                );
            });
        }
        Ok(masked.into())
    }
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
