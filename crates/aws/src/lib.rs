//! AWS credentials from where its own tools look: variables, profiles, a web identity, the container, the instance.
//!
//! The `reqsign` crates know those places, and leave files, HTTP and digests to their caller.

use std::time::Duration;

use bytes::Bytes;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::{sha1, sha256};
pub use reqsign_aws_v4::Credential;
use reqsign_aws_v4::{AssumeRoleCredentialProvider, DefaultCredentialProvider, RequestSigner};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential, Signer};
use ureq::http::{Request, Response};

const TIMEOUT: Duration = Duration::from_secs(5);
/// It is part of the principal, and Kafka ends a connection whose principal changes. So it is the same at each renewal.
const SESSION_NAME: &str = "leat";

/// With none of these, AWS's usual variables and files decide.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct AwsLogin {
    /// For MSK it is taken from the brokers' names.
    pub region: Option<String>,
    pub profile: Option<String>,
    /// A role to assume, with the next three.
    pub role: Option<String>,
    pub session_name: Option<String>,
    pub external_id: Option<String>,
    pub sts_region: Option<String>,
}

/// It blocks.
pub fn find(login: &AwsLogin, region: &str) -> Result<Credential, String> {
    let context = Context::new().with_env(OsEnv).with_file_read(Host).with_http_send(Host).with_crypto(Host);
    let own = match &login.profile {
        Some(profile) => DefaultCredentialProvider::builder().no_env().with_profile(profile).build(),
        None => DefaultCredentialProvider::new(),
    };
    let finding = async {
        let Some(role) = &login.role else { return own.provide_credential(&context).await };
        let region = login.sts_region.as_deref().unwrap_or(region);
        let signer = Signer::new(context.clone(), own, RequestSigner::new("sts", region));
        let session_name = login.session_name.as_deref().unwrap_or(SESSION_NAME).to_owned();
        let mut assuming = AssumeRoleCredentialProvider::new(role.clone(), signer).with_role_session_name(session_name);
        if let Some(id) = &login.external_id {
            assuming = assuming.with_external_id(id.clone());
        }
        assuming.with_region(region.to_owned()).with_regional_sts_endpoint().provide_credential(&context).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().map_err(|error| error.to_string())?;
    let found = runtime.block_on(finding).map_err(|error| format!("cannot get AWS credentials: {error}"))?;
    found.ok_or_else(|| {
        "there are no AWS credentials; give the pod or machine a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID \
         and AWS_SECRET_ACCESS_KEY"
            .to_owned()
    })
}

pub fn hmac(digest: MessageDigest, key: &[u8], text: &[u8]) -> Result<Vec<u8>, String> {
    let signed = PKey::hmac(key).and_then(|key| openssl::sign::Signer::new(digest, &key)?.sign_oneshot_to_vec(text));
    signed.map_err(|error| error.to_string())
}

/// Its calls block, on the thread that renews the credentials.
#[derive(Debug)]
struct Host;

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        std::fs::read(path).map_err(|error| Error::unexpected(format!("cannot read {path}: {error}")))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let (agent, (head, body)) =
            (leat_tls::agent(None, None, TIMEOUT).map_err(Error::unexpected)?, request.into_parts());
        let answer = match body.is_empty() && head.method == "GET" {
            true => agent.run(Request::from_parts(head, ())),
            false => agent.run(Request::from_parts(head, &body[..])),
        };
        let read = answer.map(Response::into_parts).and_then(|(head, mut body)| Ok((head, body.read_to_vec()?)));
        read.map(|(head, body)| Response::from_parts(head, body.into())).map_err(|it| Error::unexpected(it.to_string()))
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        Ok(sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        Ok(sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        sized(hmac(MessageDigest::sha1(), key, input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        sized(hmac(MessageDigest::sha256(), key, input))
    }
}

fn sized<const N: usize>(digest: Result<Vec<u8>, String>) -> Result<[u8; N], Error> {
    digest.map_err(Error::unexpected)?.try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}
