//! Where calls may go. The check is on the parsed URL that is then called, so no spelling of a host can slip past it.

use leat_core::options::FromOption;
use url::{Host, Origin, Url};

pub struct Hosts {
    /// The one that the definition writes out.
    pub fixed: Option<Origin>,
    pub allowed: Vec<HostPattern>,
}

impl Hosts {
    pub fn check(&self, url: &Url) -> Result<(), String> {
        let origin = url.origin();
        if self.fixed.as_ref() == Some(&origin) || self.allowed.iter().any(|pattern| pattern.matches(&origin)) {
            return Ok(());
        }
        Err(format!("{} is not in --allowed-hosts", origin.ascii_serialization()))
    }
}

/// The error does not quote the URL, which may hold a secret.
pub fn http_url(parsed: Result<Url, url::ParseError>) -> Result<Url, String> {
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("the URL does not begin with http:// or https://".to_owned())
        }
        Err(error) => Err(format!("the URL is not valid: {error}")),
    }
}

/// The origin in an expression that begins `'https://example.com/`. Whatever follows, the author chose that one.
pub fn written_origin(expression: &str) -> Option<Origin> {
    let literal = expression.trim_start().strip_prefix(['\'', '"'])?.split(['\'', '"']).next()?;
    let has_whole_host = literal.split_once("://")?.1.contains(['/', '?']);
    has_whole_host.then(|| http_url(Url::parse(literal)).ok())?.map(|url| url.origin())
}

pub struct HostPattern {
    names: Names,
    /// `None` matches any.
    port: Option<u16>,
}

enum Names {
    Any,
    One(Host),
    /// With its leading dot.
    Under(String),
}

impl HostPattern {
    fn matches(&self, origin: &Origin) -> bool {
        let Origin::Tuple(_, host, port) = origin else { return false };
        self.port.is_none_or(|allowed| allowed == *port)
            && match &self.names {
                Names::Any => true,
                Names::One(allowed) => allowed == host,
                Names::Under(suffix) => matches!(host, Host::Domain(domain) if domain.ends_with(suffix)),
            }
    }
}

impl FromOption for HostPattern {
    fn from_option(text: &str) -> Result<Self, String> {
        let wrong = || format!("{text:?} is not a host such as example.com, example.com:8443 or *.example.com");
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        let host = |name: &str| Host::parse(name).ok().filter(|_| !name.contains('*')).ok_or_else(wrong);
        let names = match name.strip_prefix("*.") {
            Some(parent) => Names::Under(format!(".{}", host(parent)?)),
            None if name == "*" => Names::Any,
            None => Names::One(host(name)?),
        };
        Ok(Self { names, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_judged_by_what_it_is_and_not_by_how_it_is_spelt() {
        let allowed = Vec::from_option("API.test, *.shop.test:443, [::1]").unwrap();
        let hosts = Hosts { fixed: written_origin("'https://fixed.test/a/' + payload"), allowed };
        let is_allowed = |url| hosts.check(&Url::parse(url).unwrap()).is_ok();
        for url in ["http://api.TEST:81/", "https://a.b.shop.test", "http://[0::1]:9", "https://fixed.test:443/b"] {
            assert!(is_allowed(url), "{url}");
        }
        for url in [
            "http://api.test.other.test/",
            "http://api.test@other.test/",
            "http://other.test\\@api.test/",
            "http://other.test#api.test",
            "https://shop.test/",
            "https://myshop.test/",
            "http://a.shop.test/",
            "http://fixed.test/",
            "https://fixed.test:444/",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }

    #[test]
    fn a_host_that_a_record_could_lengthen_is_not_written_out() {
        for expression in ["'http://api.test' + payload", "'http://' + payload + '/'", "payload + 'http://a.test/'"] {
            assert_eq!(written_origin(expression), None, "{expression}");
        }
    }
}
