//! Database URLs, as JDBC drivers and the databases' own clients spell them.
//!
//! A URL may hold a password, and a mistyped one may hold it anywhere, so no error here quotes any of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use leat_core::options::FromOption;
use leat_core::secret::Secret;
use percent_encoding::percent_decode_str;

const FORMS: &str = "jdbc:postgresql://HOST/DB, jdbc:mysql://HOST/DB, jdbc:mariadb://HOST/DB or jdbc:sqlite:FILE";
const ESCAPING: &str = "write any @ / ? & or % in a password as %40 %2F %3F %26 or %25, or use --password";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Clone)]
pub struct Address {
    pub product: Product,
    /// Tried in order. Empty for SQLite.
    pub hosts: Vec<(String, u16)>,
    /// For SQLite, the file.
    pub database: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub search_path: Option<String>,
    pub application_name: Option<String>,
    /// PostgreSQL's `options` start-up parameter.
    pub server_options: Option<String>,
    pub tls: Tls,
    /// Whether PostgreSQL's login must be tied to its TLS connection, or must not. By default it is if it can be.
    pub channel_binding: Option<bool>,
    pub connect_timeout: Duration,
    /// How long the server may take over one request.
    pub answer_timeout: Duration,
    /// Parameters that tune a Java driver and mean nothing here.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub mode: TlsMode,
    /// In place of the system's authorities.
    pub root_certificates: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    #[default]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Address {
    fn new(product: Product, database: String) -> Self {
        Self {
            product,
            hosts: Vec::new(),
            database,
            user: None,
            password: None,
            search_path: None,
            application_name: None,
            server_options: None,
            tls: Tls::default(),
            channel_binding: None,
            connect_timeout: Duration::from_secs(10),
            answer_timeout: Duration::from_secs(90),
            ignored: Vec::new(),
        }
    }

    /// Names the database in messages.
    pub fn label(&self) -> String {
        let hosts: Vec<_> = self.hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        if hosts.is_empty() { self.database.clone() } else { format!("{}/{}", hosts.join(","), self.database) }
    }

    /// As [`label`](Self::label), but the same from whichever folder a file is named.
    pub fn location(&self) -> String {
        let file = self.hosts.is_empty().then(|| std::fs::canonicalize(&self.database).ok()).flatten();
        file.map_or_else(|| self.label(), |path| path.display().to_string())
    }

    fn of_file(path: &str) -> Result<Self, String> {
        let path = path.strip_prefix("file:").unwrap_or(path);
        let path = path.strip_prefix("//").unwrap_or(path);
        if path.is_empty() || path == ":memory:" {
            return Err("a database in memory would lose every row; name a file, as in jdbc:sqlite:leat.db".into());
        }
        Ok(Self::new(Product::Sqlite, path.to_owned()))
    }

    fn of_server(product: Product, default_port: u16, location: &str) -> Result<Self, String> {
        let (authority, database) = match location.strip_prefix("//") {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", location),
        };
        if database.contains(['@', '/', ':']) {
            return Err(format!("is not of the form {FORMS}; {ESCAPING}"));
        }
        let mut address = Self::new(product, decode(database)?);
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        address.user = Some(decode(user)?).filter(|user| !user.is_empty());
        address.password = Some(decode(password)?).filter(|password| !password.is_empty()).map(Secret::new);
        address.hosts = hosts.split(',').map(|host| host_and_port(host, default_port)).collect::<Result<_, _>>()?;
        Ok(address)
    }

    /// As in libpq, each is a list, and one port serves all hosts. A host that starts with `/` is a socket's folder.
    fn replace_hosts(&mut self, hosts: Option<String>, ports: Option<String>) -> Result<(), String> {
        if let Some(hosts) = hosts {
            let port = self.hosts.first().map_or(5432, |(_, port)| *port);
            self.hosts = hosts.split(',').map(|host| (host.trim().trim_matches(['[', ']']).to_owned(), port)).collect();
        }
        let Some(ports) = ports else { return Ok(()) };
        let ports = ports.split(',').map(|port| port.trim().parse()).collect::<Result<Vec<u16>, _>>();
        let ports = ports.ok().filter(|ports| ports.len() == 1 || ports.len() == self.hosts.len());
        let ports = ports.ok_or("the parameter port must be one number, or one for each host")?;
        self.hosts.iter_mut().zip(ports.into_iter().cycle()).for_each(|((_, own), port)| *own = port);
        Ok(())
    }

    fn apply(&mut self, mut parameters: Parameters, is_mariadb: bool) -> Result<(), String> {
        self.user = parameters.take(&["user", "username"]).or(self.user.take());
        self.password = parameters.take(&["password"]).map(Secret::new).or(self.password.take());
        let unit = if self.product == Product::Postgres { Duration::from_secs(1) } else { Duration::from_millis(1) };
        self.connect_timeout = parameters.take_duration("connectTimeout", unit)?.unwrap_or(self.connect_timeout);
        self.answer_timeout = parameters.take_duration("socketTimeout", unit)?.unwrap_or(self.answer_timeout);
        if self.product == Product::Postgres {
            self.search_path = parameters.take(&["currentSchema"]);
            self.application_name = parameters.take(&["ApplicationName"]);
            self.server_options = parameters.take(&["options"]);
            self.channel_binding = match parameters.take(&["channelBinding"]).map(|mode| plain(&mode)).as_deref() {
                Some("require") => Some(true),
                Some("disable") => Some(false),
                Some("prefer") | None => None,
                Some(_) => return Err("channel_binding is not one of disable, prefer, require".into()),
            };
            self.database = parameters.take(&["dbname", "PGDBNAME"]).unwrap_or(std::mem::take(&mut self.database));
            self.replace_hosts(parameters.take(&["host", "PGHOST"]), parameters.take(&["port", "PGPORT"]))?;
        }
        self.tls = Tls::take(&mut parameters, self.product == Product::Postgres || is_mariadb)?;
        // To ignore one of these would connect less safely than its author meant to.
        let guards = ["ssl", "tls", "certificate", "truststore", "keystore", "socketfactory", "channelbinding"];
        if let Some((_, (name, _))) = parameters.0.iter().find(|(key, _)| guards.iter().any(|word| key.contains(word)))
        {
            return Err(format!(
                "the parameter {name} is not supported; set up TLS with sslmode, and PEM files in sslrootcert, \
                 sslcert and sslkey"
            ));
        }
        self.ignored = parameters.0.into_values().map(|(name, _)| name).collect();
        Ok(())
    }
}

impl FromOption for Address {
    fn from_option(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let text =
            text.split_at_checked(5).filter(|(start, _)| start.eq_ignore_ascii_case("jdbc:")).map_or(text, |s| s.1);
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let scheme = scheme.to_ascii_lowercase();
        let mut address = match scheme.as_str() {
            "postgresql" | "postgres" => Self::of_server(Product::Postgres, 5432, location)?,
            "mysql" | "mariadb" => Self::of_server(Product::MySql, 3306, location)?,
            "sqlite" => Self::of_file(location)?,
            "h2" | "hsqldb" | "derby" => {
                return Err(format!("{scheme} is a Java database; for a local file use jdbc:sqlite:leat.db"));
            }
            "sqlserver" | "jtds" | "oracle" | "db2" => return Err(format!("{scheme} is not supported; use {FORMS}")),
            _ => return Err(format!("is not of the form {FORMS}")),
        };
        address.apply(Parameters::parse(query)?, scheme == "mariadb")?;
        Ok(address)
    }
}

impl Tls {
    /// `ssl=true` verifies the server in the PostgreSQL and MariaDB drivers, and does not in MySQL's.
    fn take(parameters: &mut Parameters, verifies_by_default: bool) -> Result<Self, String> {
        let root_certificates = parameters.take(&["sslrootcert", "serverSslCert", "sslCa"]);
        let identity = match (parameters.take(&["sslcert"]), parameters.take(&["sslkey"])) {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => return Err("sslcert and sslkey go together".into()),
        };
        let is_on = parameters.take_flag("requireSSL")?.filter(|is_required| *is_required);
        let is_on = is_on.or(parameters.take_flag("useSSL")?).or(parameters.take_flag("ssl")?);
        let trusts_any = match parameters.take(&["sslfactory"]) {
            Some(factory) if factory.ends_with(".NonValidatingFactory") => Some(true),
            Some(factory) if !factory.starts_with("org.postgresql.ssl.") => {
                return Err("sslfactory names Java code; use sslmode and sslrootcert".into());
            }
            _ => parameters.take_flag("trustServerCertificate")?,
        };
        let verifies = parameters.take_flag("verifyServerCertificate")?.or(trusts_any.map(|trusts| !trusts));
        let skips_name = parameters.take_flag("disableSslHostnameVerification")? == Some(true);
        let mode = match (parameters.take(&["sslmode"]), is_on) {
            (Some(mode), _) => TlsMode::from_option(&mode)?,
            (None, Some(false)) => TlsMode::Disable,
            (None, None) if verifies != Some(true) && root_certificates.is_none() => TlsMode::Prefer,
            (None, _) if !verifies.unwrap_or(verifies_by_default) => TlsMode::Require,
            (None, _) if verifies_by_default && !skips_name => TlsMode::VerifyFull,
            (None, _) => TlsMode::VerifyCa,
        };
        // As in libpq, whoever names an authority means it to be checked.
        let mode = if mode == TlsMode::Require && root_certificates.is_some() { TlsMode::VerifyCa } else { mode };
        let root_certificates = root_certificates.filter(|path| path != "system").map(PathBuf::from);
        Ok(Self { mode, root_certificates, identity })
    }
}

impl FromOption for TlsMode {
    fn from_option(text: &str) -> Result<Self, String> {
        match plain(text).as_str() {
            "disable" | "disabled" | "false" => Ok(Self::Disable),
            "allow" | "prefer" | "preferred" => Ok(Self::Prefer),
            "require" | "required" | "trust" => Ok(Self::Require),
            "verifyca" => Ok(Self::VerifyCa),
            "verifyfull" | "verifyidentity" | "true" => Ok(Self::VerifyFull),
            _ => Err("sslmode is not one of disable, prefer, require, verify-ca, verify-full".into()),
        }
    }
}

/// Each name as it was typed, and its value, under the [`plain`] name.
struct Parameters(BTreeMap<String, (String, String)>);

impl Parameters {
    fn parse(query: &str) -> Result<Self, String> {
        let parameter = |pair: &str| {
            let (name, value) = if pair == "ssl" { Some((pair, "true")) } else { pair.split_once('=') }
                .filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)))
                .ok_or_else(|| format!("has a parameter that is not NAME=VALUE; {ESCAPING}"))?;
            Ok((plain(name), (name.to_owned(), decode(value)?)))
        };
        query.split('&').filter(|pair| !pair.is_empty()).map(parameter).collect::<Result<_, String>>().map(Self)
    }

    fn take(&mut self, spellings: &[&str]) -> Option<String> {
        spellings.iter().filter_map(|name| self.0.remove(&plain(name))).last().map(|(_, value)| value)
    }

    fn take_flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        let flag = self.take(&[name]).map(|value| bool::from_option(&value));
        flag.transpose().map_err(|_| format!("{name} is not true or false"))
    }

    /// Zero means "for ever" to a driver. Here it means the default, since no call may hang.
    fn take_duration(&mut self, name: &str, unit: Duration) -> Result<Option<Duration>, String> {
        let count = self.take(&[name]).map(|value| value.parse::<u32>());
        let count = count.transpose().map_err(|_| format!("{name} is not a whole number"))?;
        Ok(count.filter(|count| *count > 0).map(|count| unit * count))
    }
}

fn plain(name: &str) -> String {
    name.replace(['_', '-'], "").to_ascii_lowercase()
}

fn decode(text: &str) -> Result<String, String> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| format!("is not UTF-8; {ESCAPING}"))
}

fn host_and_port(text: &str, default_port: u16) -> Result<(String, u16), String> {
    let (host, port) = match text.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => (host, port.parse().map_err(|_| format!("has a port that is not a number; {ESCAPING}"))?),
        None => (text, default_port),
    };
    let host = decode(host.trim_matches(['[', ']']))?;
    Ok((if host.is_empty() { "localhost".into() } else { host }, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str) -> Address {
        Address::from_option(url).unwrap()
    }

    #[test]
    fn jdbc_and_native_spellings_name_the_same_database() {
        for url in [
            "jdbc:postgresql://db/shop?user=me@corp&password=p%26w&reWriteBatchedInserts=true",
            " JDBC:PostgreSQL://db:5432/shop?USER=me%40corp&password=p%26w&\r\n",
            "postgres://me%40corp:p&w@db/shop",
        ] {
            let address = address(url);
            assert_eq!(address.label(), "db:5432/shop");
            assert_eq!(
                (address.user.as_deref(), address.password.as_ref().map(|text| text.expose().as_str())),
                (Some("me@corp"), Some("p&w"))
            );
        }
        assert_eq!(address("mysql://[::1],b:7/x").hosts, [("::1".into(), 3306), ("b".into(), 7)]);
        assert_eq!(address("jdbc:postgresql:shop").label(), "localhost:5432/shop");
        assert_eq!(address("sqlite:///tmp/a.db").database, "/tmp/a.db");
        assert_eq!(address("jdbc:mysql://h/d?serverTimezone=UTC").ignored, ["serverTimezone"]);
        assert_eq!(address("jdbc:mysql://h/d?socketTimeout=1500").answer_timeout, Duration::from_millis(1500));
    }

    #[test]
    fn tls_parameters_mean_what_their_drivers_mean() {
        for (url, mode) in [
            ("postgresql://h/d", TlsMode::Prefer),
            ("postgresql://h/d?ssl", TlsMode::VerifyFull),
            ("postgresql://h/d?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory", TlsMode::Require),
            ("postgresql://h/d?ssl=true&sslmode=require", TlsMode::Require),
            ("postgresql://h/d?sslmode=require&sslrootcert=ca.pem", TlsMode::VerifyCa),
            ("mysql://h/d?useSSL=false", TlsMode::Disable),
            ("mysql://h/d?useSSL=true&requireSSL=true", TlsMode::Require),
            ("mysql://h/d?useSSL=true&verifyServerCertificate=true", TlsMode::VerifyCa),
            ("mysql://h/d?sslMode=VERIFY_IDENTITY", TlsMode::VerifyFull),
            ("mariadb://h/d?useSsl=true", TlsMode::VerifyFull),
            ("mariadb://h/d?useSsl=true&trustServerCertificate=true", TlsMode::Require),
        ] {
            assert_eq!(address(url).tls.mode, mode, "{url}");
        }
    }

    #[test]
    fn a_refusal_names_the_fix_and_never_the_password() {
        for (url, fix) in [
            ("jdbc:h2:mem:test;PASSWORD=hunter2", "jdbc:sqlite:leat.db"),
            ("jdbc:sqlserver://h;password=hunter2", "sqlserver is not supported"),
            ("postgresql://me:hunter2/x@h/d", "%2F"),
            ("postgresql://me:12/hunter2@h/d", "%2F"),
            ("postgresql://me:hunter2?x@h/d", "%3F"),
            ("postgresql://h/d?password=a&hunter2", "%26"),
            ("mysql://h/d?trustCertificateKeyStorePassword=hunter2", "sslrootcert"),
            ("postgresql://h/d?sslmdoe=require", "sslmode"),
            ("jdbc:sqlite::memory:", "name a file"),
            ("hunter2", "jdbc:postgresql://HOST/DB"),
        ] {
            let error = Address::from_option(url).err().unwrap();
            assert!(error.contains(fix) && !error.contains("hunter2"), "{url}: {error}");
        }
    }

    #[test]
    fn any_password_survives_escaping() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "a1@:/?&=%#+ é[],".chars().collect();
        for _ in 0..500 {
            let password: String = (0..random.usize(1..9)).map(|_| random.choice(&alphabet).unwrap()).collect();
            let escaped = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
            for url in [format!("mysql://u:{escaped}@h/d"), format!("mysql://h/d?password={escaped}")] {
                assert_eq!(address(&url).password.as_ref().map(Secret::expose), Some(&password));
            }
        }
    }
}
