//! The one rule for names that no declaration covers. The chart gets both lists from `leat helm-values --catalog`.

/// A name is that of a secret if it has one of these in it, in any letter case and whatever separates its words.
pub const SECRET_WORDS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "authorization",
    "basicauth",
    "apikey",
    "accesskey",
    "privatekey",
    "keypem",
    "jaasconfig",
    "jaasoptions",
    "oauthbearerconfig",
];

/// With one of these endings, it only says where a secret is or what kind it is, as `token.endpoint.url` does.
pub const PUBLIC_ENDINGS: &[&str] =
    &["file", "path", "location", "endpoint", "endpointurl", "tokenurl", "tokenuri", "source", "provider", "type"];
/// A name that ends so is a credential in a request, though not as an option.
pub const CREDENTIAL_ENDINGS: &[&str] = &["auth", "jwt", "assertion", "subscriptionkey", "functionskey"];
pub const SIGNATURE_ENDING: &str = "signature";
/// Further parameters of a URL, each with the length from which its value is taken for a secret.
pub const SECRET_PARAMETERS: &[(&str, usize)] = &[("sig", 0), ("key", 16), ("code", 16), ("pass", 6)];

pub fn is_secret_name(name: &str) -> bool {
    let letters = letters(name);
    SECRET_WORDS.iter().any(|word| letters.contains(word)) && !PUBLIC_ENDINGS.iter().any(|end| letters.ends_with(end))
}

/// For a header or parameter of a request. In an option, `smtp.auth` and the like are mostly switches.
pub fn is_credential(name: &str) -> bool {
    let letters = letters(name);
    is_secret_name(name) || CREDENTIAL_ENDINGS.iter().any(|end| letters.ends_with(end))
}

/// In a URL a signature is a credential too: whoever has the signed URL may use it. `key`, `code` and `pass` are as
/// often data as credentials, which their length tells apart.
pub fn is_secret_parameter(name: &str, value: &str) -> bool {
    let letters = letters(name);
    is_credential(name)
        || letters.ends_with(SIGNATURE_ENDING)
        || SECRET_PARAMETERS.iter().any(|(name, shortest)| letters == *name && value.len() >= *shortest)
}

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_known_by_its_name_in_any_spelling() {
        let secret = "api-key X_API_KEY auth-token dbPassword kafka.sasl.jaas.config ssl.key.pem aws.secretAccessKey \
                      kafka.sasl.oauthbearer.client.secret basic.auth.user.info";
        let public = "key key-expression signature sasl.oauthbearer.token.endpoint.url password-file ssl.key.location \
                      binder.jaas.loginModule basic.auth.credentials.source";
        assert_eq!(secret.split(' ').find(|name| !is_secret_name(name)), None);
        assert_eq!(public.split(' ').find(|name| is_secret_name(name)), None);
    }
}
