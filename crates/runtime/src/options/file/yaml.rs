//! Options in YAML or JSON.
//!
//! Every option is text, so a scalar must stay as it is written: the password `007` is not 7, nor `1.10` 1.1. The parser
//! gives that text only to a reader that knows a scalar comes next. So a first pass finds the shape of the file, and a
//! second reads its values.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;

use leat_topology::{Arguments, yaml};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::set_once;

pub fn read(text: &str) -> Result<Arguments, String> {
    let mut arguments = Arguments::new();
    if yaml::is_empty(text) {
        return Ok(arguments);
    }
    let shape: Shape = yaml::read(text, PhantomData)?;
    if !matches!(shape, Shape::Map(_)) {
        let error = "it is not a map; write each option as `name: value`, with a space after the colon";
        return Err(yaml::with_likely_cause(error, text, None));
    }
    yaml::read(text, Node { name: String::new(), shape: &shape, arguments: &mut arguments })?;
    arguments.sort_keys();
    Ok(arguments)
}

/// Reads one node of the file into `arguments`.
struct Node<'a> {
    name: String,
    shape: &'a Shape,
    arguments: &'a mut Arguments,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<(), D::Error> {
        let name = &self.name;
        let value = match self.shape {
            Shape::Map(_) => return yaml.deserialize_map(self),
            // To leave it out could turn a check off, as with `bearer-tokens:` from a template whose variable is unset.
            Shape::Null => {
                IgnoredAny::deserialize(yaml)?;
                return Err(D::Error::custom(format!("give a value or leave the name out: `{name}` has no value")));
            }
            Shape::List(items) if !items.iter().all(|item| matches!(item, Shape::Scalar)) => {
                return Err(D::Error::custom(format!(
                    "the list `{name}` must hold plain values; put the item in quotes"
                )));
            }
            Shape::List(_) => Vec::<String>::deserialize(yaml)?.join(","),
            Shape::Scalar => String::deserialize(yaml)?,
        };
        set_once(self.arguments, self.name, value).map_err(D::Error::custom)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let shape = match self.shape {
                Shape::Map(entries) => entries.get(&key).unwrap_or(&Shape::Scalar),
                _ => &Shape::Scalar,
            };
            let name = if self.name.is_empty() { key } else { format!("{}.{key}", self.name) };
            map.next_value_seed(Node { name, shape, arguments: self.arguments })?;
        }
        Ok(())
    }
}

enum Shape {
    Null,
    Scalar,
    List(Vec<Shape>),
    Map(HashMap<String, Shape>),
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        yaml.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {
        $(fn $visit<E>(self, _: $type) -> Result<Shape, E> {
            Ok(Shape::Scalar)
        })*
    };
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a map")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_i128(i128),
        visit_u128(u128),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Shape, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Shape, A::Error> {
        HashMap::deserialize(MapAccessDeserializer::new(entries)).map(Shape::Map)
    }
}
