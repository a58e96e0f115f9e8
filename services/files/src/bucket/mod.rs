//! Reaches a bucket of S3, or of a store that speaks its protocol.

mod credentials;
mod crypto;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::secret::Secret;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};

pub const BUCKET: OptionSpec = OptionSpec::new("bucket", Kind::Text, "The bucket, or BUCKET/FOLDER for a part of it.")
    .aliases(&["remote-dir"])
    .required();
pub const ENDPOINT: OptionSpec =
    OptionSpec::new("endpoint", Kind::Text, "The URL of a store other than AWS, such as http://minio:9000.")
        .aliases(&["spring.cloud.aws.s3.endpoint", "spring.cloud.aws.endpoint", "s3.common.endpoint-url"]);
pub const REGION: OptionSpec = OptionSpec::new("region", Kind::Text, "By default it is AWS_REGION, or else us-east-1.")
    .aliases(&["spring.cloud.aws.region.static", "cloud.aws.region.static"]);
pub const ACCESS_KEY: OptionSpec = OptionSpec::new(
    "access-key",
    Kind::Text,
    "The id of a key. Without one, credentials are found as by AWS's tools: in variables, a profile, or a role.",
)
.aliases(&["spring.cloud.aws.credentials.access-key", "cloud.aws.credentials.access-key"]);
pub const SECRET_KEY: OptionSpec = OptionSpec::new("secret-key", Kind::Text, "The secret of that key.")
    .aliases(&["spring.cloud.aws.credentials.secret-key", "cloud.aws.credentials.secret-key"])
    .secret();

pub const IGNORED: &[&str] = &[
    "cloud.aws.stack.auto",
    "spring.cloud.aws.s3.path-style-access-enabled",
    "s3.common.path-style-access",
    "local-dir",
    "metadata.store.*",
];

/// No request carries more than a part of 8 MiB, but the copy of a large object takes the store some time.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Bucket {
    name: String,
    prefix: Path,
    endpoint: Option<String>,
    region: Option<String>,
    key: Option<(String, Secret)>,
    /// A canned one, for the objects that are written.
    pub acl: Option<String>,
}

impl Bucket {
    pub fn read(options: &Options) -> Result<Self, OptionError> {
        let given = options.require::<String>(&BUCKET)?;
        let path = given.trim().trim_start_matches("s3://").trim_matches('/');
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(BUCKET.error(format!("{name:?} is not the name of a bucket; give a store's URL in --endpoint")));
        }
        let text = |option| {
            Ok::<_, OptionError>(
                options.get::<String>(option)?.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()),
            )
        };
        let endpoint = text(&ENDPOINT)?;
        let is_url =
            |url: &String| url.parse::<http::Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
        if endpoint.as_ref().is_some_and(|url| !is_url(url) || url.contains(['@', '?'])) {
            return Err(ENDPOINT
                .error("it must be a URL such as https://HOST:PORT, with the key in --access-key and --secret-key"));
        }
        let key =
            match (text(&ACCESS_KEY)?, options.secret::<String>(&SECRET_KEY)?.filter(|it| !it.expose().is_empty())) {
                (Some(id), Some(secret)) => Some((id, secret)),
                (None, None) => None,
                _ => return Err(SECRET_KEY.error("it goes together with --access-key")),
            };
        let prefix =
            Path::parse(prefix).map_err(|_| BUCKET.error(format!("{prefix:?} is not a folder such as a/b")))?;
        Ok(Self { name: name.to_owned(), prefix, endpoint, region: text(&REGION)?, key, acl: None })
    }

    pub fn url(&self) -> String {
        format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/').to_owned()
    }

    /// As [`url`](Self::url), and different for two stores that have a bucket of this name.
    pub fn location(&self) -> String {
        self.endpoint.as_ref().map_or_else(|| self.url(), |endpoint| format!("{} at {endpoint}", self.url()))
    }

    /// It makes no request. Further settings, such as for encryption, come from the `AWS_` variables.
    pub fn open(&self) -> Result<Arc<dyn ObjectStore>, String> {
        let mut builder =
            AmazonS3Builder::from_env().with_bucket_name(&self.name).with_crypto_provider(Arc::new(crypto::OpenSsl));
        if let Some(acl) = self.acl.as_ref().and_then(|acl| acl.parse().ok()) {
            let headers = [(http::HeaderName::from_static("x-amz-acl"), acl)].into_iter().collect();
            builder = builder.with_client_options(ClientOptions::new().with_default_headers(headers));
        }
        for (key, value) in [(AmazonS3ConfigKey::S3Endpoint, &self.endpoint), (AmazonS3ConfigKey::Region, &self.region)]
        {
            builder = value.iter().fold(builder, |builder, value| builder.with_config(key, value));
        }
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region).unwrap_or_else(|| "us-east-1".to_owned());
        // The runner retries for ever, and says why meanwhile.
        let retries = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
        let store = builder
            .with_credentials(Arc::new(credentials::Credentials::new(self.key.clone(), region)))
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), format!("{}s", TIMEOUT.as_secs()))
            .with_allow_http(true)
            .with_disable_bulk_delete(true)
            .with_retry(retries)
            .build();
        Ok(Arc::new(PrefixStore::new(store.map_err(|error| describe(&error))?, self.prefix.clone())))
    }
}

/// The rest of a refusal may quote the request, with a session's token.
pub fn describe(error: &object_store::Error) -> String {
    let text = leat_core::error_chain(error);
    let element = |name| Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    match (element("Code"), element("Message")) {
        (Some(code), message) => format!("{} ({code})", message.unwrap_or("the store refuses").trim_end_matches('.')),
        // Each error of the chain repeats its causes.
        _ => {
            let parts: IndexSet<_> = text.split_once('<').map_or(&*text, |(start, _)| start).split(": ").collect();
            Vec::from_iter(parts).join(": ")
        }
    }
}

/// What to do about an error that waiting will not cure.
pub fn fix_for(description: &str) -> Option<&'static str> {
    let has = |codes: &[&str]| codes.iter().any(|code| description.contains(code));
    if has(&["(NoSuchBucket)", "(InvalidBucketName)"]) {
        Some("Create the bucket, or fix --bucket")
    } else if has(&["(InvalidAccessKeyId)", "(SignatureDoesNotMatch)"]) {
        Some("Check --access-key and --secret-key, or the AWS_ variables")
    } else if has(&["(AccessDenied)"]) {
        Some(
            "Grant s3:ListBucket and s3:GetObject, and for a sink s3:PutObject, s3:DeleteObject and s3:AbortMultipartUpload",
        )
    } else if has(&["(PermanentRedirect)", "(AuthorizationHeaderMalformed)", "incorrectly configured region"]) {
        Some("Name the bucket's region in --region")
    } else {
        None
    }
}
