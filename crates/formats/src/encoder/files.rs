//! The schema in `--schema=FILE`, and those that it refers to.

use std::path::Path;

use leat_core::text;

use crate::document::{self, Compiled, Imports};
use crate::registry::{Reference, Registered, Registry, RegistryError};
use crate::{Format, MAX_DEPTH};

pub struct SchemaFile {
    format: Format,
    text: String,
    /// Each by its name. One that is no file beside the schema is the latest version of the subject of that name.
    referenced: Vec<(String, Option<SchemaFile>)>,
}

impl SchemaFile {
    pub fn read(format: Format, path: &Path) -> Result<Self, String> {
        Self::read_within(format, path, path.parent().unwrap_or(Path::new("")), 0)
    }

    fn read_within(format: Format, path: &Path, folder: &Path, depth: usize) -> Result<Self, String> {
        let failed = |cause: String| format!("cannot use {}: {cause}", path.display());
        if depth > MAX_DEPTH {
            return Err(failed("it refers to itself through other files".to_owned()));
        }
        let text = text::read(path)?;
        let find = |name: String| {
            let short = name.rsplit('.').next().unwrap_or_default();
            let files = if format == Format::Avro {
                vec![format!("{name}.avsc"), format!("{short}.avsc")]
            } else {
                vec![name.clone()]
            };
            let found = files.iter().map(|file| folder.join(file)).find(|path| path.is_file());
            Ok((name, found.map(|path| Self::read_within(format, &path, folder, depth + 1)).transpose()?))
        };
        let names = document::referenced_names(format, &text).map_err(failed)?;
        Ok(Self { format, referenced: names.into_iter().map(find).collect::<Result<_, String>>()?, text })
    }

    pub fn needs_no_registry(&self) -> bool {
        self.referenced.iter().all(|(_, file)| file.as_ref().is_some_and(Self::needs_no_registry))
    }

    /// It asks the registry only for what is in no file.
    pub fn compile(&self, registry: &Registry) -> Result<Compiled, RegistryError> {
        let mut imports = Imports::new();
        self.add_imports(registry, &mut imports)?;
        Compiled::new(self.format, &self.text, &imports).map_err(RegistryError::Refused)
    }

    /// As in Confluent's serializers, each file that it refers to goes under its own name as the subject.
    pub fn register(&self, registry: &Registry, subject: &str) -> Result<Registered, RegistryError> {
        let reference = |(name, file): &(String, Option<Self>)| {
            let version =
                file.as_ref().map_or_else(|| latest(registry, name), |file| file.register(registry, name))?.version;
            Ok(Reference { name: name.clone(), subject: name.clone(), version })
        };
        let references = self.referenced.iter().map(reference).collect::<Result<Vec<_>, _>>()?;
        registry.register(subject, self.format, &self.text, &references).map_err(|error| match error {
            RegistryError::Refused(cause) => {
                RegistryError::Refused(format!("the subject {subject} refuses it: {cause}"))
            }
            other => other,
        })
    }

    fn add_imports(&self, registry: &Registry, imports: &mut Imports) -> Result<(), RegistryError> {
        for (name, file) in &self.referenced {
            let text = match file {
                _ if imports.iter().any(|(known, _)| known == name) => continue,
                Some(file) => file.add_imports(registry, imports).map(|()| file.text.clone())?,
                None => {
                    let registered = latest(registry, name)?;
                    registry.add_imports(&registered, imports, 0).map(|()| registered.schema)?
                }
            };
            imports.push((name.clone(), text));
        }
        Ok(())
    }
}

fn latest(registry: &Registry, name: &str) -> Result<Registered, RegistryError> {
    match if registry.is_configured() { registry.latest(name) } else { Err(RegistryError::NotFound) } {
        Err(RegistryError::NotFound) => Err(RegistryError::Refused(format!(
            "it refers to `{name}`, which is neither a file beside it nor a subject in the registry"
        ))),
        other => other,
    }
}
