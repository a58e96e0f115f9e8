//! What several of the commands take.

use std::io::IsTerminal;
use std::path::PathBuf;

use leat_topology::Arguments;

use crate::client;
use crate::definition::read_properties;
use crate::error::Error;

#[derive(clap::Args)]
pub struct Name {
    /// The stream; also as --name
    #[arg(value_name = "NAME", required_unless_present = "name", conflicts_with = "name", value_parser = not_empty)]
    word: Option<String>,
    #[arg(long, hide = true, value_parser = not_empty)]
    name: Option<String>,
}

impl Name {
    pub fn encoded(&self) -> String {
        client::encoded(self.word.as_deref().or(self.name.as_deref()).unwrap_or_default())
    }
}

/// An unset variable in a script must not turn a command for one stream into one for all.
fn not_empty(name: &str) -> Result<String, &'static str> {
    Some(name.trim()).filter(|name| !name.is_empty()).map(str::to_owned).ok_or("the name is empty")
}

#[derive(clap::Args)]
pub struct Given {
    /// Deployment properties, such as app.http.port=9000,deployer.log.count=2,version.enrich=1.1
    #[arg(long)]
    properties: Option<String>,
    /// A file of them: Java properties or YAML
    #[arg(long, alias = "propertiesFile", value_name = "FILE")]
    properties_file: Option<PathBuf>,
    #[arg(long, hide = true, alias = "platformName", value_parser = ["default", "local"])]
    platform_name: Option<String>,
    // These choose a Skipper package, which has no counterpart.
    #[arg(long, hide = true, alias = "packageVersion")]
    package_version: Option<String>,
    #[arg(long, hide = true, alias = "repoName")]
    repo_name: Option<String>,
}

impl Given {
    pub fn read(&self) -> Result<Arguments, Error> {
        read_properties(self.properties_file.as_deref(), self.properties.as_deref())
    }
}

/// Words stand, in order, for the flags that were left out.
pub fn fill<const N: usize>(words: Vec<String>, flags: [(&str, Option<String>); N]) -> Result<[String; N], Error> {
    let mut words = words.into_iter();
    let values = flags.map(|(flag, value)| (flag, value.or_else(|| words.next())));
    if let Some((flag, _)) = values.iter().find(|(_, value)| value.is_none()) {
        return Err(Error::Usage(format!("--{flag} is missing; see --help")));
    } else if words.next().is_some() {
        return Err(Error::Usage("there is a word too many; put a value with spaces in quotes".to_owned()));
    }
    Ok(values.map(|(_, value)| value.unwrap_or_default()))
}

/// `None` if there is no person to ask.
pub fn ask(question: &str) -> Option<bool> {
    std::io::stdin().is_terminal().then(|| {
        eprint!("{question} [y/N] ");
        let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
    })
}
