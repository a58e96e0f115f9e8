//! OAUTHBEARER tokens. A process has one for each login, which a thread renews for all the clients that use it.

mod aws;
mod oidc;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use leat_core::now_ms;

pub use leat_aws::AwsLogin;

pub use self::oidc::OidcLogin;
use super::bindings::token::{Token, TokenHolders};
use crate::failure::Failure;

/// The thread looks at the wall clock this often, so that it notices a freeze or a suspended machine.
const TICK: Duration = Duration::from_millis(250);
const RETRY_MS: std::ops::RangeInclusive<i64> = 500..=10_000;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Login {
    Oidc(OidcLogin),
    Aws(AwsLogin),
}

#[derive(Clone)]
enum TokenError {
    /// The login's settings are wrong.
    Refused(String),
    Outage(String),
}

#[derive(Default)]
struct Renewal {
    /// The clients own it, and the thread ends once they have all gone.
    holders: Weak<TokenHolders>,
    /// Of the last try.
    error: Option<TokenError>,
}

static RENEWALS: LazyLock<Mutex<HashMap<Login, Renewal>>> = LazyLock::new(Mutex::default);

impl Login {
    /// For the first client it waits for one try to get a token. If that fails, [`failure`](Self::failure) says why.
    pub fn holders(&self) -> Arc<TokenHolders> {
        let holders = {
            let mut all = renewals();
            all.retain(|_, renewal| renewal.holders.strong_count() > 0);
            let renewal = all.entry(self.clone()).or_default();
            if let Some(holders) = renewal.holders.upgrade() {
                return holders;
            }
            let holders = Arc::default();
            renewal.holders = Arc::downgrade(&holders);
            holders
        };
        let (login, weak, (first_done, first)) =
            (self.clone(), Arc::downgrade(&holders), std::sync::mpsc::channel::<()>());
        std::thread::spawn(move || login.keep_renewing(&weak, first_done));
        let _ = first.recv();
        holders
    }

    /// Why there is no valid token. While the last one lasts, a failure to renew it has no effect.
    pub fn failure(&self) -> Option<Failure> {
        let all = renewals();
        let Renewal { holders, error } = all.get(self)?;
        let has_token = holders.upgrade()?.expires_at().is_some_and(|then| then > now_ms());
        Some(match error.clone().filter(|_| !has_token)? {
            TokenError::Refused(reason) => Failure::ConnectionRefused(reason),
            TokenError::Outage(reason) => Failure::Pause(reason),
        })
    }

    /// It drops `first_done` after its first try.
    fn keep_renewing(&self, holders: &Weak<TokenHolders>, first_done: std::sync::mpsc::Sender<()>) {
        let (mut first_done, mut retry_ms) = (Some(first_done), *RETRY_MS.start());
        while holders.strong_count() > 0 {
            let outcome = self.fetch().and_then(|token| {
                let (expires_at, refused) =
                    (token.expires_at, |error| format!("the token for Kafka cannot be used: {error}"));
                holders
                    .upgrade()
                    .map_or(Ok(()), |holders| holders.renew(token))
                    .map_err(refused)
                    .map_err(TokenError::Refused)?;
                Ok(expires_at)
            });
            let wait_ms = match &outcome {
                // Half of its life is left for an outage of its issuer.
                Ok(expires_at) => {
                    retry_ms = *RETRY_MS.start();
                    ((expires_at - now_ms()) / 2).max(retry_ms)
                }
                Err(TokenError::Refused(reason) | TokenError::Outage(reason)) => {
                    if retry_ms == *RETRY_MS.start() && first_done.is_none() {
                        tracing::warn!("cannot renew the token for Kafka, and will try again: {reason}");
                    }
                    retry_ms = (2 * retry_ms).min(*RETRY_MS.end());
                    retry_ms / 2
                }
            };
            if let Some(renewal) = renewals().get_mut(self).filter(|renewal| renewal.holders.ptr_eq(holders)) {
                renewal.error = outcome.err();
            }
            first_done = None;
            let due = now_ms() + wait_ms;
            while now_ms() < due && holders.strong_count() > 0 {
                std::thread::sleep(TICK);
            }
        }
    }

    fn fetch(&self) -> Result<Token, TokenError> {
        match self {
            Self::Oidc(login) => login.fetch(),
            Self::Aws(login) => aws::fetch(login),
        }
    }
}

fn renewals() -> MutexGuard<'static, HashMap<Login, Renewal>> {
    RENEWALS.lock().unwrap_or_else(PoisonError::into_inner)
}
