//! Tables, as their database describes them.

use std::fmt;

use leat_core::json::loose;
use leat_core::options::FromOption;

/// Starts the answers of `Dialect::shape`.
pub const SHAPE: &str = "shape";

/// A name as a person typed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub text: String,
    pub is_quoted: bool,
}

impl Name {
    pub fn unquoted(text: &str) -> Self {
        Self { text: text.to_owned(), is_quoted: false }
    }
}

impl FromOption for Name {
    fn from_option(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let quoted = ['"', '`'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
        let name = quoted.unwrap_or(text);
        if name.is_empty() || name.contains(['"', '`']) || name.contains(char::is_control) {
            return Err(format!("{text:?} is not a name"));
        }
        Ok(Self { text: name.to_owned(), is_quoted: quoted.is_some() })
    }
}

#[derive(Clone, Debug)]
pub struct TableName {
    pub schema: Option<Name>,
    pub table: Name,
}

impl FromOption for TableName {
    fn from_option(text: &str) -> Result<Self, String> {
        let mut is_quoted = false;
        let parts = text.split(|character| {
            is_quoted ^= matches!(character, '"' | '`');
            character == '.' && !is_quoted
        });
        match &parts.map(Name::from_option).collect::<Result<Vec<_>, _>>()?[..] {
            [table] => Ok(Self { schema: None, table: table.clone() }),
            [schema, table] => Ok(Self { schema: Some(schema.clone()), table: table.clone() }),
            _ => Err(format!("{text:?} is not TABLE or SCHEMA.TABLE")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub schema: String,
    pub name: String,
    /// Both of those, quoted.
    pub sql_name: String,
    /// Empty if the table does not exist.
    pub columns: Vec<Column>,
    pub primary_key: Option<Vec<usize>>,
    /// The unique indexes that an upsert can rest on, the primary key among them.
    pub unique_keys: Vec<Vec<usize>>,
    /// Whether `COPY` does to it what `INSERT` would.
    pub takes_copy: bool,
    pub lacks_transactions: bool,
    pub triggers: Triggers,
    /// Whether row security may keep a `DELETE` from a row, with no error.
    pub is_guarded: bool,
    /// Each transaction runs this query, and must get the same `shape` again.
    pub shape_query: String,
    pub shape: Vec<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Triggers {
    /// None that this user can see.
    #[default]
    None,
    BeforeInsert,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub declared_type: String,
    pub kind: ColumnKind,
    pub is_not_null: bool,
    pub has_default: bool,
    /// The database computes it, and takes no value for it.
    pub is_generated: bool,
    /// `GENERATED ALWAYS AS IDENTITY`: a new row may bring a value, but no update may change it.
    pub is_identity: bool,
    /// Its collation takes some different texts for the same, such as `A1`, `a1` and `A1 `.
    pub is_loosely_compared: bool,
}

/// What a column holds, as far as that decides which values it takes without changing them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    Boolean,
    Integer {
        is_unsigned: bool,
    },
    Decimal {
        scale: Option<i64>,
    },
    Float {
        is_single: bool,
    },
    /// SQLite's NUMERIC.
    IntegerOrFloat,
    Text {
        max_chars: Option<usize>,
    },
    Json(JsonStorage),
    /// With a `length`, the database pads a shorter value.
    Binary {
        length: Option<usize>,
    },
    /// `precision` counts the digits of a second's fraction.
    Timestamp {
        zone: Zone,
        precision: u32,
    },
    Date,
    Time {
        precision: u32,
    },
    /// Text that the database parses, and where it would read a bare number in a unit of its own choosing.
    Interval,
    /// MySQL's ENUM and SET, with their quoted labels.
    Labels(String),
    Array(Box<ColumnKind>),
    /// A SQLite column with no type.
    Any,
    /// Under a type that SQLite does not know, such as `STRING`, it stores text that looks like a number as that number.
    TextOrNumber,
}

/// What a JSON column does to a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonStorage {
    Text,
    /// SQLite's `JSON`, which is text unless the whole document is a number.
    TextOrNumber,
    /// PostgreSQL's `jsonb`, which keeps one value for each name.
    Parsed,
    /// MySQL's `json`, which does so too, and reads fractions as doubles.
    ParsedWithDoubles,
}

/// How a timestamp column learns the time zone of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// It has none, and holds a clock's reading.
    None,
    /// It holds instants, and each value states its offset.
    Written,
    /// It holds instants, and reads values in the session's zone, which is UTC.
    Session,
}

impl Table {
    pub fn exists(&self) -> bool {
        !self.columns.is_empty()
    }

    /// The column with this name or, failing that, the only one whose name is [loosely](loose) the same.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name).or_else(|| {
            let name = loose(name);
            let mut alike = (0..self.columns.len()).filter(|&index| loose(&self.columns[index].name) == name);
            alike.next().filter(|_| alike.next().is_none())
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// Splits `numeric(10,2)` or `timestamp(3) with time zone` into its words, in lower case, and its numbers.
pub fn split_type(declared: &str) -> (String, Vec<i64>) {
    let (before, rest) = declared.split_once('(').unwrap_or((declared, ""));
    let (numbers, after) = rest.rsplit_once(')').unwrap_or_default();
    let words = format!("{}{after}", before.trim_end()).to_ascii_lowercase();
    (words, numbers.split(',').filter_map(|number| number.trim().parse().ok()).collect())
}
