//! Credentials for each request. `object_store` would not look in a profile, so they are found as for MSK.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use leat_aws::AwsLogin;
use leat_core::secret::Secret;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

/// AWS has a role's next credentials ready at least five minutes before the last ones expire.
const KEPT_FOR: Duration = Duration::from_secs(180);

pub struct Credentials {
    key: Option<Arc<AwsCredential>>,
    region: String,
    found: Mutex<Option<(Arc<AwsCredential>, Instant)>>,
}

impl Credentials {
    pub fn new(key: Option<(String, Secret)>, region: String) -> Self {
        let key = key.map(|(key_id, secret)| {
            Arc::new(AwsCredential { key_id, secret_key: secret.expose().clone(), token: None })
        });
        Self { key, region, found: Mutex::default() }
    }
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut found = self.found.lock().await;
        let fresh = found.as_ref().filter(|(_, when)| when.elapsed() < KEPT_FOR).map(|(credential, _)| credential);
        if let Some(credential) = self.key.as_ref().or(fresh) {
            return Ok(credential.clone());
        }
        let region = self.region.clone();
        let finding = tokio::task::spawn_blocking(move || leat_aws::find(&AwsLogin::default(), &region));
        let new = finding.await.unwrap_or_else(|error| Err(error.to_string()));
        let new = new.map_err(|cause| object_store::Error::Generic { store: "S3", source: cause.into() })?;
        let credential =
            AwsCredential { key_id: new.access_key_id, secret_key: new.secret_access_key, token: new.session_token };
        Ok(found.insert((credential.into(), Instant::now())).0.clone())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}
