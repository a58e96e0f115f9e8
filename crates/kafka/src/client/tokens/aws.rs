//! A token for Amazon MSK's IAM access control. It is a URL that is presigned with Signature Version 4, and never
//! requested: the broker has AWS check the signature.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use leat_aws::{AwsLogin, Credential, hmac};
use openssl::hash::MessageDigest;
use openssl::sha::sha256;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Token, TokenError};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const LIFE_SECONDS: i64 = 900;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn fetch(login: &AwsLogin) -> Result<Token, TokenError> {
    let of_environment = || ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(|name| std::env::var(name).ok());
    let no_region = || TokenError::Refused("the brokers' names do not show MSK's region; set AWS_REGION".to_owned());
    let region = login.region.clone().or_else(of_environment).ok_or_else(no_region)?;
    let (credential, now) = (leat_aws::find(login, &region).map_err(TokenError::Outage)?, Timestamp::now());
    let url = presign(&credential, &region, now).map_err(TokenError::Refused)?;
    // It ends with its credentials. So it is renewed more often as those near their end, until there are new ones.
    let ends = credential.expires_in.map(|end| end.as_second()).into_iter().chain([now.as_second() + LIFE_SECONDS]);
    Ok(Token {
        value: BASE64_URL_SAFE_NO_PAD.encode(format!("{url}&User-Agent=leat%2F{}", env!("CARGO_PKG_VERSION"))),
        principal: credential.access_key_id,
        expires_at: ends.min().unwrap_or_default() * 1000,
        extensions: Vec::new(),
    })
}

fn presign(credential: &Credential, region: &str, now: Timestamp) -> Result<String, String> {
    let (host, time) = (format!("kafka.{region}.amazonaws.com"), now.strftime("%Y%m%dT%H%M%SZ").to_string());
    let scope = format!("{}/{region}/kafka-cluster/aws4_request", now.strftime("%Y%m%d"));
    let parameters = [
        ("Action", Some("kafka-cluster:Connect".to_owned())),
        ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
        ("X-Amz-Credential", Some(format!("{}/{scope}", credential.access_key_id))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some(LIFE_SECONDS.to_string())),
        ("X-Amz-SignedHeaders", Some("host".to_owned())),
        ("X-Amz-Security-Token", credential.session_token.clone()),
    ];
    let encoded =
        |(name, value): (&str, Option<String>)| Some(format!("{name}={}", utf8_percent_encode(&value?, RESERVED)));
    let mut query: Vec<_> = parameters.into_iter().filter_map(encoded).collect();
    let url = format!("https://{host}/?{}", query.join("&"));
    query.sort();
    let request = format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", query.join("&"), hex::encode(sha256(b"")));
    let signed = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex::encode(sha256(request.as_bytes())));
    // Each part of the scope derives the next key, and the last of those signs the text.
    let first_key = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let sign = |key: Vec<u8>, text: &str| hmac(MessageDigest::sha256(), &key, text.as_bytes());
    let signature = scope.split('/').chain([&*signed]).try_fold(first_key, sign)?;
    Ok(format!("{url}&X-Amz-Signature={}", hex::encode(signature)))
}
