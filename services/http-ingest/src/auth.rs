//! Bearer tokens and Basic.

use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::options::{OptionError, Options};
use openssl::memcmp;
use openssl::sha::sha256;

use crate::options;
use crate::refusal::Refusal;

/// Digests are compared, and in constant time, so that timing tells nothing of a secret, not even its length.
pub struct Credentials {
    tokens: Vec<[u8; 32]>,
    logins: Vec<[u8; 32]>,
}

impl Credentials {
    pub fn from_options(given: &Options) -> Result<Option<Self>, OptionError> {
        let tokens = options::secrets(given, &options::BEARER_TOKENS)?;
        let logins = options::secrets(given, &options::BASIC_AUTH)?;
        let (tokens, logins) = (tokens.expose(), logins.expose());
        if !logins.iter().all(|login| login.split_once(':').is_some_and(|(_, password)| !password.is_empty())) {
            return Err(options::BASIC_AUTH.error("each item must be USER:PASSWORD, and can hold no comma"));
        }
        let digests = |secrets: &[String]| secrets.iter().map(|secret| sha256(secret.as_bytes())).collect();
        let is_open = tokens.is_empty() && logins.is_empty();
        Ok((!is_open).then(|| Self { tokens: digests(tokens), logins: digests(logins) }))
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(offered) = headers.get(AUTHORIZATION) else {
            return Err(self.challenge("the Authorization header is missing"));
        };
        let is_known = match str::from_utf8(offered.as_bytes()).ok().and_then(|text| text.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                is_among(&self.tokens, token.trim().as_bytes())
            }
            Some((scheme, login)) if scheme.eq_ignore_ascii_case("basic") => {
                BASE64_STANDARD.decode(login.trim()).is_ok_and(|login| is_among(&self.logins, &login))
            }
            _ => false,
        };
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

fn is_among(digests: &[[u8; 32]], secret: &[u8]) -> bool {
    let offered = sha256(secret);
    digests.iter().fold(false, |is_found, digest| is_found | memcmp::eq(digest, &offered))
}
