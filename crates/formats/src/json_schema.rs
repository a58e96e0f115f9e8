//! JSON with a JSON Schema. The text is checked, and stays as it is.
//!
//! The exception is a schema that Kafka Connect's converter has made. It has Connect's names for decimals and times,
//! and its records spell those as Connect does.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Retrieve, Uri, ValidationError, Validator};
use leat_core::{Type, json};
use serde_json::Value;

use crate::logical::Logical;
use crate::misfit::{Fit, Misfit};
use crate::schema::{Field, Kind, NodeId, Schema, Spelling};
use crate::{MAX_DEPTH, connect};

pub struct JsonSchema {
    pub its_type: Arc<Type>,
    pub title: Option<String>,
    check: Check,
}

enum Check {
    Validator(Box<Validator>),
    OfConnect(Schema),
}

impl JsonSchema {
    /// `imports` are the documents that `$ref`s name, each with that name.
    pub fn parse<'a>(text: &str, imports: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, String> {
        let imports = imports.into_iter().map(|(name, text)| Ok((name.to_owned(), to_value(text)?)));
        let (root, imports) = (to_value(text)?, Imports(imports.collect::<Result<_, String>>()?));
        let mut reader =
            Reader { imports: &imports, schema: Schema::default(), seen: HashMap::new(), is_of_connect: false };
        reader.schema.root = reader.node(&root, &root, 0);
        let Reader { schema, is_of_connect, .. } = reader;
        let (its_type, title) = (schema.to_type(), root["title"].as_str().map(str::to_owned));
        if is_of_connect {
            return Ok(Self { its_type, title, check: Check::OfConnect(schema) });
        }
        // Confluent's registry takes a schema that names no draft for the seventh.
        let options = jsonschema::options().with_retriever(imports).should_validate_formats(true);
        let options = if root.get("$schema").is_none() { options.with_draft(Draft::Draft7) } else { options };
        let validator = options.build(&root).map_err(|error| error.to_string())?;
        Ok(Self { its_type, title, check: Check::Validator(Box::new(validator)) })
    }

    pub fn read(&self, body: &[u8]) -> Fit<Vec<u8>> {
        let json = str::from_utf8(body).ok().and_then(json::read_value).ok_or("it is not JSON")?;
        self.convert(json, Spelling::Connect, Spelling::Plain)
    }

    pub fn write(&self, json: &str) -> Fit<Vec<u8>> {
        self.convert(json, Spelling::Plain, Spelling::Connect)
    }

    fn convert(&self, json: &str, from: Spelling, to: Spelling) -> Fit<Vec<u8>> {
        let validator = match &self.check {
            Check::OfConnect(schema) => return connect::respell(schema, json, from, to),
            Check::Validator(validator) => validator,
        };
        let value = serde_json::from_str(json).map_err(|error| Misfit::new(error.to_string()))?;
        validator.validate(&value).map(|()| json.as_bytes().to_vec()).map_err(|error| misfit_of(&error))
    }
}

pub fn misfit_of(error: &ValidationError<'_>) -> Misfit {
    // The log leaves out what is in double quotes, which here are names and not values.
    let misfit = Misfit::new(match error.kind() {
        ValidationErrorKind::Format { format } => format!("it does not have the format `{format}`"),
        _ => format!("{:.300}", error.masked_with("it").to_string().replace('"', "`")),
    });
    let steps = error.instance_path().as_str().rsplit('/').filter(|step| !step.is_empty());
    steps.fold(misfit, |misfit, step| match step.parse() {
        Ok(index) => misfit.in_element(index),
        Err(_) => misfit.in_field(&step.replace("~1", "/").replace("~0", "~")),
    })
}

/// The other documents that a schema's `$ref`s name.
pub fn referenced_documents(text: &str) -> Result<Vec<String>, String> {
    let root = to_value(text)?;
    let (mut pending, mut names) = (vec![&root], Vec::new());
    while let Some(value) = pending.pop() {
        let name = value["$ref"].as_str().and_then(|target| target.split('#').next());
        let name = name.filter(|name| !name.is_empty() && root["$id"] != *name).map(str::to_owned);
        names.extend(name.filter(|name| !names.contains(name)));
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(value.as_object().into_iter().flat_map(|members| members.values()));
    }
    Ok(names)
}

pub fn to_value(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
}

/// All that a `$ref` can reach. Nothing is fetched from a URL or a file.
struct Imports(Vec<(String, Value)>);

impl Imports {
    /// The validator asks for a name after it has resolved that against the schema's own address.
    fn find(&self, uri: &str) -> Option<&Value> {
        let is_it = |name: &str| uri == name || uri.ends_with(&format!("/{}", name.trim_start_matches(['.', '/'])));
        self.0.iter().filter(|(name, _)| is_it(name)).max_by_key(|(name, _)| name.len()).map(|(_, value)| value)
    }
}

impl Retrieve for Imports {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        Ok(self.find(uri.as_str()).ok_or("it is not among the schema's references")?.clone())
    }
}

/// Works out the types of the fields.
struct Reader<'a> {
    imports: &'a Imports,
    schema: Schema,
    /// What each target of a `$ref` has become, by its address in memory.
    seen: HashMap<*const Value, NodeId>,
    is_of_connect: bool,
}

impl<'a> Reader<'a> {
    fn node(&mut self, value: &'a Value, document: &'a Value, depth: usize) -> NodeId {
        if depth > MAX_DEPTH {
            return self.schema.add(Kind::Any, None);
        } else if let Some(target) = value["$ref"].as_str() {
            return self.referenced(target, document, depth);
        } else if let Some(branches) = value["oneOf"].as_array().or(value["anyOf"].as_array())
            && value.get("properties").is_none()
        {
            let branches = branches.iter().map(|branch| self.node(branch, document, depth + 1)).collect();
            return self.schema.add(Kind::Union(branches), None);
        }
        match &value["type"] {
            Value::Array(names) => {
                let branches = names.iter().map(|name| self.of_type(name.as_str(), value, document, depth)).collect();
                self.schema.add(Kind::Union(branches), None)
            }
            name => self.of_type(name.as_str(), value, document, depth),
        }
    }

    fn referenced(&mut self, target: &str, document: &'a Value, depth: usize) -> NodeId {
        let (name, pointer) = target.split_once('#').unwrap_or((target, ""));
        let document = if name.is_empty() { Some(document) } else { self.imports.find(name) };
        let unknown = self.schema.add(Kind::Any, None);
        let Some((document, value)) = document.and_then(|it| Some((it, it.pointer(pointer)?))) else { return unknown };
        if let Some(known) = self.seen.get(&std::ptr::from_ref(value)) {
            return *known;
        }
        self.seen.insert(value, unknown);
        let node = self.node(value, document, depth + 1);
        self.seen.insert(value, node);
        node
    }

    fn of_type(&mut self, name: Option<&str>, value: &'a Value, document: &'a Value, depth: usize) -> NodeId {
        let connect_type = value["connect.type"].as_str();
        let of_connect = Logical::of_connect(value["title"].as_str(), &value["connect.parameters"], connect_type);
        self.is_of_connect |= of_connect.is_some_and(|logical| !matches!(logical, Logical::Short { .. }));
        let kind = match (connect_type.or(name), value["properties"].as_object()) {
            (Some("null"), _) => Kind::Null,
            (Some("boolean"), _) => Kind::Boolean,
            (Some("int8" | "int16" | "int32"), _) => Kind::Int,
            (Some("int64" | "integer"), _) => Kind::Long,
            (Some("float32"), _) => Kind::Float,
            (Some("float64"), _) => Kind::Double,
            (Some("bytes"), _) => Kind::Bytes,
            (Some("string"), _) if value["contentEncoding"] == "base64" => Kind::Bytes,
            (Some("string"), _) => Kind::String,
            (Some("number"), _) => {
                // It may have any digits, as Debezium's variable decimals have.
                let parts = [("scale", Kind::Int), ("value", Kind::Bytes)];
                let parts =
                    parts.map(|(name, kind)| Field::new(name, self.schema.add(kind, None), None, Spelling::Plain));
                return self.schema.add(Kind::Record(parts.into()), Some(Logical::VariableDecimal));
            }
            (Some("array"), _) => Kind::Array(self.node(&value["items"], document, depth + 1)),
            (Some("map"), _) if name == Some("array") => Kind::Array(self.node(&value["items"], document, depth + 1)),
            (Some("object") | None, Some(properties)) => {
                let mut properties: Vec<_> = properties.iter().collect();
                properties.sort_by_key(|(_, property)| property["connect.index"].as_u64());
                let field = |(name, property): (&String, &'a Value)| {
                    Field::new(name, self.node(property, document, depth + 1), None, Spelling::Connect)
                };
                Kind::Record(properties.into_iter().map(field).collect())
            }
            (Some("object" | "map"), None) => Kind::Map(self.node(&value["additionalProperties"], document, depth + 1)),
            _ => Kind::Any,
        };
        let of_format = match value["format"].as_str() {
            Some("date-time") => Some(Logical::Text(&Type::Timestamp { digits: 9, has_zone: true })),
            Some("date") => Some(Logical::Text(&Type::Date)),
            Some("uuid") => Some(Logical::Uuid),
            _ => None,
        };
        self.schema.add(kind, of_connect.or(of_format))
    }
}
