//! The columns of a table's files: those that its records have shown so far, with their types.
//!
//! Columns are only ever added or widened. The ledger keeps them, so that all of a table's files can be read together.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use leat_core::options::FromOption;
use leat_core::secret::excerpt;
use leat_core::{Type, json};
use serde::{Deserialize, Serialize};

use super::scalar::Scalar;

const MOST_COLUMNS: usize = 1000;
const DEEPEST: usize = 32;

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Column {
    /// It has only had nulls.
    #[default]
    Unknown,
    Scalar(Scalar),
    List(Box<Column>),
    Group(IndexMap<String, Column>),
}

/// `--column-types`, by the names of fields with dots between.
#[derive(Default)]
pub struct Overrides(HashMap<String, Column>);

impl FromOption for Overrides {
    fn from_option(text: &str) -> Result<Self, String> {
        let mut is_in_brackets = false;
        let separates = |c| {
            is_in_brackets = c == '(' || is_in_brackets && c != ')';
            c == ',' && !is_in_brackets
        };
        let entry = |item: &str| {
            let (name, word) = item.rsplit_once(':').ok_or_else(|| format!("{item:?} is not NAME:TYPE"))?;
            let column = match word.parse()? {
                // The option is for any value, while a schema's type says that a string holds the JSON.
                Type::JsonText => Column::Scalar(Scalar::Json),
                its_type => Column::declared(&its_type),
            };
            Ok((name.trim().to_owned(), column))
        };
        text.split(separates).filter(|item| !item.trim().is_empty()).map(entry).collect::<Result<_, String>>().map(Self)
    }
}

impl Column {
    fn declared(its_type: &Type) -> Self {
        match its_type {
            Type::Array(element) => Self::List(Self::declared(element).into()),
            Type::Record(fields) => {
                Self::Group(fields.iter().map(|(name, it)| (name.clone(), Self::declared(it))).collect())
            }
            _ => Scalar::of(its_type).map_or(Self::Unknown, Self::Scalar),
        }
    }

    /// How many columns of single values it has.
    pub fn leaves(&self) -> usize {
        match self {
            Self::Unknown => 0,
            Self::Scalar(_) => 1,
            Self::List(element) => element.leaves(),
            Self::Group(fields) => fields.values().map(Self::leaves).sum(),
        }
    }

    fn names(&self) -> usize {
        match self {
            Self::List(element) => element.names(),
            Self::Group(fields) => fields.values().map(|column| column.names().max(1)).sum(),
            _ => 0,
        }
    }

    /// Adds what it lacks of the other. Where they differ it is widened if it can be, and otherwise stays as it is.
    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Unknown, _) => *self = other.clone(),
            (Self::Scalar(own), Self::Scalar(other)) => *own = own.widened(*other).unwrap_or(*own),
            (Self::List(own), Self::List(other)) => own.merge(other),
            (Self::Group(own), Self::Group(other)) => {
                other.iter().for_each(|(name, it)| own.entry(name.clone()).or_default().merge(it))
            }
            _ => {}
        }
    }

    /// Gives its fields the types that the options name, over any that they had.
    pub fn apply(&mut self, overrides: &Overrides, path: &str) {
        match self {
            _ if let Some(column) = overrides.0.get(path) => *self = column.clone(),
            Self::List(element) => element.apply(overrides, path),
            Self::Group(fields) => {
                fields.iter_mut().for_each(|(name, column)| column.apply(overrides, &joined(path, name)))
            }
            _ => {}
        }
    }

    /// Whether it holds a value as it stands, which is the usual case. `is_declared` lets it take a number in quotes.
    fn holds(&self, json: &str, is_declared: &dyn Fn(&[&str]) -> bool, path: &[&str]) -> bool {
        match self {
            _ if json == "null" => true,
            Self::Unknown => false,
            Self::Scalar(scalar) => {
                scalar.cell(json).is_some() && (!is_quoted_number(*scalar, json) || is_declared(path))
            }
            Self::List(element) => {
                json::read_array(json).is_some_and(|all| all.iter().all(|it| element.holds(it, is_declared, path)))
            }
            Self::Group(columns) => {
                let (mut holds_all, mut seen, mut next) = (true, [0_u64; MOST_COLUMNS.div_ceil(64)], 0);
                let field = |name: std::borrow::Cow<'_, str>, json| {
                    let Some((at, name, column)) = find_field(columns, &name, next).filter(|it| it.0 < MOST_COLUMNS)
                    else {
                        return holds_all = false;
                    };
                    let is_repeated = seen[at / 64] & 1 << (at % 64) != 0;
                    (seen[at / 64], next) = (seen[at / 64] | 1 << (at % 64), at + 1);
                    holds_all = holds_all
                        && !is_repeated
                        && match path {
                            [] => column.holds(json, is_declared, &[name]),
                            _ => column.holds(json, is_declared, &[path, &[name]].concat()),
                        };
                };
                json.starts_with('{') && json::scan_object(json, field).is_ok() && holds_all
            }
        }
    }

    /// Makes it hold a value, or says why it cannot.
    fn extend(&mut self, json: &str, rules: &Rules<'_>, (path, depth): (&str, usize)) -> Result<(), String> {
        if let Some(column) = rules.overrides.0.get(path).filter(|_| *self == Self::Unknown) {
            *self = column.clone();
        }
        if rules.is_csv && depth > 0 {
            *self = Self::Scalar(Scalar::Text);
        } else if depth > DEEPEST {
            return Err(format!(
                "the field {:?} is nested too deep; name it in --column-types as json",
                excerpt(path, 80)
            ));
        } else if json == "null" {
            return Ok(());
        } else if *self == Self::Unknown {
            *self = match json.as_bytes().first() {
                Some(b'{') => Self::Group(IndexMap::new()),
                Some(b'[') => Self::List(Box::default()),
                _ => Self::Scalar(Scalar::guess(json)),
            };
        }
        let mut fields = Vec::new();
        let held = match self {
            Self::Group(columns) if json::read_object(json.as_bytes(), &mut fields).is_ok() => {
                let mut names = std::collections::HashSet::new();
                return fields.iter().try_for_each(|(name, json)| match joined(path, name) {
                    path if !names.insert(name) || name.is_empty() => {
                        Err(format!("the field {:?} comes twice, or has no name", excerpt(&path, 80)))
                    }
                    path => columns.entry(name.to_string()).or_default().extend(json, rules, (&path, depth + 1)),
                });
            }
            Self::List(element) if let Some(all) = json::read_array(json) => {
                return all.iter().try_for_each(|json| element.extend(json, rules, (path, depth + 1)));
            }
            Self::Scalar(scalar) => {
                let is_declared = rules.is_declared(&path.split('.').collect::<Vec<_>>());
                let wider = Some(Scalar::guess(json)).filter(|_| !is_declared).and_then(|guess| scalar.widened(guess));
                let fits = |it: &Scalar| it.cell(json).is_some() && (is_declared || !is_quoted_number(*it, json));
                match [Some(*scalar), wider].into_iter().flatten().find(fits) {
                    Some(fitting) => {
                        *scalar = fitting;
                        return Ok(());
                    }
                    None => scalar.describe(),
                }
            }
            Self::List(_) => "lists".to_owned(),
            _ => "objects".to_owned(),
        };
        Err(format!(
            "the column {:?} is for {held}, and cannot hold {}{:?} as it is. To keep any value, add it to --column-types as text",
            excerpt(path, 80),
            if json.starts_with('"') { "the string " } else { "" },
            excerpt(&json::read_string(json).unwrap_or(json.into()), 60)
        ))
    }
}

/// Records mostly have their fields in the same order, so the one at `expected` is tried before the name is hashed.
pub fn find_field<'f, T>(
    fields: &'f IndexMap<String, T>,
    name: &str,
    expected: usize,
) -> Option<(usize, &'f String, &'f T)> {
    let in_order = fields.get_index(expected).filter(|(known, _)| *known == name);
    in_order.map(|(name, field)| (expected, name, field)).or_else(|| fields.get_full(name))
}

/// The data alone never makes a number of a string.
fn is_quoted_number(scalar: Scalar, json: &str) -> bool {
    json.starts_with('"')
        && matches!(scalar, Scalar::Boolean | Scalar::Int32 | Scalar::Int64 | Scalar::Float32 | Scalar::Float64)
}

fn joined(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

pub struct Rules<'a> {
    pub overrides: &'a Overrides,
    /// Only its own fields are columns, and all are text.
    pub is_csv: bool,
    /// What the record's schema says.
    pub its_type: Option<&'a Arc<Type>>,
}

impl Rules<'_> {
    fn is_declared(&self, path: &[&str]) -> bool {
        let field = |its_type: &'_ Arc<Type>, name: &&str| its_type.element().unwrap_or(its_type).field(name).cloned();
        let of_schema = self.its_type.cloned().and_then(|root| path.iter().try_fold(root, |it, name| field(&it, name)));
        of_schema.is_some_and(|it| *it != Type::Any) || self.overrides.0.contains_key(&path.join("."))
    }
}

#[derive(Clone, Default)]
pub struct Table {
    pub columns: Column,
    /// The schema of its last record, whose columns it has.
    merged: Option<Arc<Type>>,
}

impl Table {
    pub fn new(columns: Column) -> Self {
        Self { columns, merged: None }
    }

    /// The table that holds this payload, if that is another than this.
    pub fn extended(&self, json: &str, rules: &Rules<'_>) -> Result<Option<Self>, String> {
        let is_merged =
            |its_type| self.merged.as_ref().is_some_and(|merged| Arc::ptr_eq(merged, its_type) || merged == its_type);
        let new_type = rules.its_type.filter(|its_type| !is_merged(its_type));
        if !json.starts_with('{') {
            return Err("the payload is not a JSON object; make one of it with `transform`".to_owned());
        } else if new_type.is_none() && self.columns.holds(json, &|path| rules.is_declared(path), &[]) {
            return Ok(None);
        }
        let mut table = Self { columns: self.columns.clone(), merged: new_type.cloned().or(self.merged.clone()) };
        if let Some(mut declared) = new_type.filter(|it| !it.fields().is_empty()).map(|it| Column::declared(it)) {
            if let (Column::Group(fields), true) = (&mut declared, rules.is_csv) {
                fields.values_mut().for_each(|column| *column = Column::Scalar(Scalar::Text));
            }
            table.columns.merge(&declared);
            table.columns.apply(rules.overrides, "");
        }
        json::read_object(json.as_bytes(), &mut Vec::new())
            .map_err(|cause| format!("the payload is not a JSON object: {cause}"))?;
        table.columns.extend(json, rules, ("", 0))?;
        match (table.columns.leaves(), table.columns.names()) {
            (0, _) => Err("the payload has no field with a value, and a file needs a column".to_owned()),
            (_, ..=MOST_COLUMNS) => Ok(Some(table)),
            _ => Err(format!(
                "the files would have more than {MOST_COLUMNS} columns. Name an object whose keys vary in --column-types as json"
            )),
        }
    }
}
