//! Bearer tokens and Basic.

use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::options::{OptionError, Options};
use leat_runtime::authorization::{Accepted, credentials};

use crate::options;
use crate::refusal::Refusal;

pub struct Credentials {
    tokens: Accepted,
    logins: Accepted,
}

impl Credentials {
    pub fn from_options(given: &Options) -> Result<Option<Self>, OptionError> {
        let tokens = options::secrets(given, &options::BEARER_TOKENS)?;
        let logins = options::secrets(given, &options::BASIC_AUTH)?;
        let (tokens, logins) = (tokens.expose(), logins.expose());
        if !logins.iter().all(|login| login.split_once(':').is_some_and(|(_, password)| !password.is_empty())) {
            return Err(options::BASIC_AUTH.error("each item must be USER:PASSWORD, and can hold no comma"));
        }
        let is_open = tokens.is_empty() && logins.is_empty();
        Ok((!is_open).then(|| Self { tokens: Accepted::new(tokens), logins: Accepted::new(logins) }))
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        if !headers.contains_key(AUTHORIZATION) {
            return Err(self.challenge("the Authorization header is missing"));
        }
        let login = || BASE64_STANDARD.decode(credentials(headers, "basic")?).ok();
        let is_known = self.tokens.has_bearer_of(headers) || login().is_some_and(|login| self.logins.contains(&login));
        if is_known { Ok(()) } else { Err(self.challenge("the credentials are wrong")) }
    }

    fn challenge(&self, reason: &str) -> Refusal {
        let schemes = [(&self.tokens, "Bearer"), (&self.logins, "Basic realm=\"leat\", charset=\"UTF-8\"")];
        let offered = schemes.into_iter().filter(|(secrets, _)| !secrets.is_empty());
        offered.fold(Refusal::new(StatusCode::UNAUTHORIZED, reason), |refusal, (_, scheme)| {
            refusal.with_header(WWW_AUTHENTICATE, HeaderValue::from_static(scheme))
        })
    }
}
