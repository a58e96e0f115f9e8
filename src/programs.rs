//! The user's own programs, whose apps join the catalog.

use std::path::PathBuf;

use leat_topology::Catalog;

use crate::apps::BUILT_IN;
use crate::error::Error;

#[derive(clap::Args)]
pub struct Programs {
    /// A program that is built with leat-sdk, whose apps can then be used like Leat's own. It can be given again
    #[arg(long = "app", value_name = "PROGRAM", env = "LEAT_APPS", value_delimiter = ':')]
    paths: Vec<PathBuf>,
}

impl Programs {
    pub fn catalog(&self) -> Result<&'static Catalog, Error> {
        let mut apps = BUILT_IN.apps.to_vec();
        for path in self.paths.iter().filter(|path| !path.as_os_str().is_empty()) {
            for app in leat_program::load(path).map_err(|fault| Error::Usage(format!("--app: {fault}")))? {
                if let Some(other) = apps.iter().find(|other| other.name == app.name) {
                    let owner = other.program.map_or("Leat".to_owned(), |it| it.path().display().to_string());
                    let (path, name) = (path.display(), app.name);
                    return Err(Error::Usage(format!("--app: {path} has an app called `{name}`, and so has {owner}")));
                }
                apps.push(app);
            }
        }
        Ok(Box::leak(Box::new(Catalog { apps: apps.leak(), ..*BUILT_IN })))
    }
}
