//! A JSON Schema from a file, for the `validate` step.

use std::error::Error;
use std::path::{Component, Path, PathBuf};

use jsonschema::{Draft, Retrieve, Uri};
use leat_core::{text, without_bom};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::json_schema::{misfit_of, referenced_documents, to_value};

/// The address of a schema that gives itself none, against which its `$ref`s are resolved.
const BASE: &str = "file:///schemas/";
const MOST_FAULTS: usize = 5;

pub struct Validator(jsonschema::Validator);

impl Validator {
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::new(&text::read(path)?, path.parent()).map_err(|cause| format!("{}: {cause}", path.display()))
    }

    /// A `$ref` can name a file in or under `folder`, and nothing else outside the schema.
    pub fn new(text: &str, folder: Option<&Path>) -> Result<Self, String> {
        let root = to_value(text)?;
        let own_folder =
            root["$id"].as_str().filter(|id| id.contains("://")).and_then(|id| id.rfind('/').map(|last| &id[..=last]));
        let build = |draft: Option<Draft>| {
            let files = Files { base: own_folder.unwrap_or(BASE).to_owned(), folder: folder.map(Path::to_owned) };
            let options = jsonschema::options().with_base_uri(BASE).with_retriever(files).should_validate_formats(true);
            let options = draft.into_iter().fold(options, |options, draft| options.with_draft(draft));
            options.build(&root).map_err(|error| match error.instance_path().as_str() {
                "" => error.to_string(),
                place => format!("at {place}: {error}"),
            })
        };
        // Many a schema that names no draft is written in the seventh, which has other forms for a few keywords.
        let as_seventh =
            |error| build(Some(Draft::Draft7).filter(|_| root.get("$schema").is_none())).map_err(|_| error);
        build(None).or_else(as_seventh).map(Self)
    }

    /// Whether the text is all of a schema, with no `$ref` to another file.
    pub fn stands_alone(text: &str) -> bool {
        referenced_documents(text).is_ok_and(|names| names.is_empty())
    }

    /// The error names the first few fields that do not fit.
    pub fn check(&self, payload: &[u8]) -> Result<(), String> {
        let text = str::from_utf8(payload).map_err(|error| format!("the payload is not UTF-8: {error}"))?;
        let value =
            serde_json::from_str(without_bom(text)).map_err(|error| format!("the payload is not JSON: {error}"))?;
        if self.0.is_valid(&value) {
            return Ok(());
        }
        let faults = self.0.iter_errors(&value).take(MOST_FAULTS).map(|error| misfit_of(&error).to_string());
        Err(format!("the payload does not fit the schema: {}", faults.collect::<Vec<_>>().join("; ")))
    }
}

struct Files {
    base: String,
    folder: Option<PathBuf>,
}

impl Retrieve for Files {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let name = uri.as_str().strip_prefix(&self.base).map(|name| percent_decode_str(name).decode_utf8_lossy());
        let is_inside = |name: &&str| Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        let path = self.folder.as_ref().zip(name.as_deref().filter(is_inside)).map(|(folder, name)| folder.join(name));
        let path =
            path.ok_or("nothing is fetched; save it beside the schema's file, and refer to it by its file name")?;
        Ok(to_value(&text::read(&path)?)?)
    }
}
