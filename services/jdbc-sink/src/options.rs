use std::num::NonZeroUsize;

use leat_core::Message;
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_expr::{Expression, Value};
use leat_sql::Address;
pub use leat_sql::options::{PASSWORD, URL, USERNAME};

use crate::children::Child;
use crate::columns::Columns;
use crate::convert::Fraction;
use crate::pgcopy::LineFormat;
use crate::table::TableName;

pub const TABLE_NAME: OptionSpec =
    OptionSpec::new("table-name", Kind::Text, "The table to write, as TABLE or SCHEMA.TABLE.").default("messages");
const TABLE_EXPRESSION: OptionSpec = OptionSpec::new(
    "table-expression",
    Kind::Expression,
    "Names each record's table, in place of --table-name. It is in the schema that the URL selects.",
);
pub const COLUMNS: OptionSpec = OptionSpec::new(
    "columns",
    Kind::List,
    "What fills the columns: NAME for a JSON field, NAME:EXPR for an expression, * for every field by name, \
     and -NAME to leave a field out of those. Without it, a table with a payload column gets the whole payload, and any other is filled by name.",
);
pub const INITIALIZE: OptionSpec = OptionSpec::new(
    "initialize",
    Kind::Flag,
    "Creates the table if it is missing, with the types of the record's schema if it has one. It never drops one.",
)
.default("false");
const EVOLVE: OptionSpec =
    OptionSpec::new("evolve", Kind::Flag, "Adds a column for each new JSON field.").default("false");
const MAX_COLUMNS: OptionSpec = OptionSpec::new(
    "max-columns",
    Kind::Number,
    "How wide JSON fields may make the table. A record that needs more columns is rejected.",
)
.default("150");
const UNKNOWN_FIELDS: OptionSpec = OptionSpec::new(
    "unknown-fields",
    Kind::Choice(&["ignore", "reject"]),
    "When filling by name, whether a JSON field with no column is left out, with a warning, or rejects its record.",
)
.default("ignore");
const MODE: OptionSpec = OptionSpec::new(
    "mode",
    Kind::Choice(&["insert", "upsert"]),
    "insert adds a row for each record. upsert keeps a row for each key, and deletes it on a tombstone.",
)
.default("insert");
const KEY_COLUMNS: OptionSpec = OptionSpec::new(
    "key-columns",
    Kind::List,
    "The columns that identify a row in an upsert. They need a unique index. The default is the primary key.",
);
const VERSION_COLUMN: OptionSpec = OptionSpec::new(
    "version-column",
    Kind::Text,
    "In an upsert, a record whose value in this column is lower than the row's leaves the row alone.",
);
const ID_COLUMN: OptionSpec = OptionSpec::new(
    "id-column",
    Kind::Text,
    "A column that stores each record's id. A later record with the same id changes nothing.",
);
const DELETE_WHEN: OptionSpec = OptionSpec::new(
    "delete-when",
    Kind::Expression,
    "In an upsert, a record for which this is true deletes its row, as a tombstone does.",
);
const CHILD: OptionSpec = OptionSpec::new(
    "child",
    Kind::Text,
    "A further table with a row for each element of a list, as in `order_items:payload.line_items,order_id=id`. \
     Several have `;` between them.",
);
const COMPARE_KEYS: OptionSpec = OptionSpec::new(
    "compare-keys",
    Kind::Choice(&["exactly", "by-collation"]),
    "Whether keys that the table's collation takes for the same, such as A1 and a1, may share a row. If not, the \
     second is rejected.",
)
.default("exactly");
const ROUND_TIMES: OptionSpec = OptionSpec::new(
    "round-times",
    Kind::Flag,
    "Rounds a time that has more digits of a second than its column, in place of rejecting the record.",
)
.default("false");

const ON_TRUNCATE: OptionSpec = OptionSpec::new(
    "on-truncate",
    Kind::Choice(&["reject", "delete"]),
    "What an upsert does when `postgres-cdc` says that a table was truncated: make a dead letter, or delete all rows.",
)
.default("reject");

pub const ALL: &[OptionSpec] = &[
    URL,
    USERNAME,
    PASSWORD,
    TABLE_NAME,
    TABLE_EXPRESSION,
    COLUMNS,
    INITIALIZE,
    EVOLVE,
    MAX_COLUMNS,
    UNKNOWN_FIELDS,
    MODE,
    KEY_COLUMNS,
    VERSION_COLUMN,
    ID_COLUMN,
    DELETE_WHEN,
    ON_TRUNCATE,
    CHILD,
    COMPARE_KEYS,
    ROUND_TIMES,
];

pub struct JdbcOptions {
    pub address: Address,
    pub table: TableName,
    pub table_expression: Option<Expression>,
    /// Its records come with a schema, or are change events. They are then rows, with a field for each column.
    pub reads_rows: bool,
    /// Their keys say which columns are the table's key.
    pub reads_keys: bool,
    pub columns: Option<Columns>,
    pub initializes: bool,
    pub evolves: bool,
    pub max_columns: usize,
    pub rejects_unknown_fields: bool,
    pub upserts: bool,
    pub key_columns: Vec<String>,
    pub version_column: Option<String>,
    pub id_column: Option<String>,
    pub delete_when: Option<Expression>,
    pub deletes_on_truncate: bool,
    pub children: Vec<Child>,
    /// How to read a payload that is no JSON object.
    pub lines: Option<LineFormat>,
    pub compares_keys_exactly: bool,
    pub fraction: Fraction,
}

impl JdbcOptions {
    pub fn read(options: &Options) -> Result<Self, OptionError> {
        let address = Address::of(options)?;
        let unless_empty = |spec| Ok::<_, OptionError>(options.get::<String>(spec)?.filter(|text| !text.is_empty()));
        let name = |spec| Ok::<_, OptionError>(unless_empty(spec)?.map(|name| name.trim().to_owned()));
        let script_is_refused = |error: OptionError| {
            INITIALIZE.error(format!("{}. Leat runs no SQL scripts: run it yourself first", error.message))
        };
        let is_set = |name, plain: &[&str]| {
            options.given(name).is_some_and(|given| !plain.iter().any(|word| word.eq_ignore_ascii_case(given.trim())))
        };
        let has_schema = |name| is_set(name, &["json", "long", "int", "double"]);
        if options.given(TABLE_EXPRESSION.name).and(options.given(TABLE_NAME.name)).is_some() {
            return Err(TABLE_EXPRESSION.error("give either this or --table-name"));
        }
        let mut settings = Self {
            address,
            table: options.require(&TABLE_NAME)?,
            table_expression: options.get(&TABLE_EXPRESSION)?,
            reads_rows: has_schema("input-format") || is_set("envelope", &["none"]),
            reads_keys: has_schema("key-format") || is_set("envelope", &["none"]),
            columns: options.get(&COLUMNS)?,
            initializes: options.require(&INITIALIZE).map_err(script_is_refused)?,
            evolves: options.require(&EVOLVE)?,
            max_columns: options.require::<NonZeroUsize>(&MAX_COLUMNS)?.get(),
            rejects_unknown_fields: options.require::<String>(&UNKNOWN_FIELDS)? == "reject",
            upserts: options.require::<String>(&MODE)? == "upsert",
            key_columns: options.get(&KEY_COLUMNS)?.unwrap_or_default(),
            version_column: name(&VERSION_COLUMN)?,
            id_column: name(&ID_COLUMN)?,
            delete_when: options.get(&DELETE_WHEN)?,
            deletes_on_truncate: options.require::<String>(&ON_TRUNCATE)? == "delete",
            children: Vec::new(),
            lines: None,
            compares_keys_exactly: options.require::<String>(&COMPARE_KEYS)? == "exactly",
            fraction: if options.require(&ROUND_TIMES)? { Fraction::Round } else { Fraction::Refuse },
        };
        let children = Child::parse_all(options.given(CHILD.name).unwrap_or_default(), &settings);
        settings.children = children.map_err(|error| CHILD.error(error))?;
        settings.check_mode()?;
        Ok(settings)
    }

    /// The rows of a child are only ever inserted, after the former ones have been deleted.
    pub fn of_child(&self, table: TableName, columns: Columns) -> Self {
        Self {
            address: self.address.clone(),
            table,
            table_expression: None,
            columns: Some(columns),
            upserts: false,
            key_columns: Vec::new(),
            version_column: None,
            id_column: None,
            delete_when: None,
            children: Vec::new(),
            lines: None,
            ..*self
        }
    }

    /// The id column of an insert, which is the table's key. That of an upsert has only the id of a row's last record.
    pub fn unique_id_column(&self) -> Option<&String> {
        self.id_column.as_ref().filter(|_| !self.upserts)
    }

    pub fn keeps_record_ids(&self) -> bool {
        self.upserts && self.id_column.is_some()
    }

    /// Whether the record deletes its row.
    pub fn deletes(&self, message: &Message) -> Result<bool, String> {
        if leat_core::change::is_truncation(&message.record) {
            return Ok(true);
        }
        let Some(condition) = self.delete_when.as_ref().filter(|_| !message.is_tombstone()) else {
            return Ok(message.is_tombstone());
        };
        match condition.evaluate(message).map_err(|error| format!("--delete-when: {error}"))? {
            Value::Bool(deletes) => Ok(deletes),
            // Such as `payload.deleted`, in a record that lacks the field.
            Value::Null => Ok(false),
            other => Err(format!("--delete-when gave {}, not true or false", other.type_name())),
        }
    }

    fn check_mode(&self) -> Result<(), OptionError> {
        if !self.upserts && self.delete_when.is_some() {
            Err(DELETE_WHEN.error("only an upsert deletes rows; add --mode=upsert"))
        } else if self.deletes_on_truncate && (!self.upserts || !self.children.is_empty() || self.id_column.is_some()) {
            Err(ON_TRUNCATE.error("it is for --mode=upsert, with no --child and no --id-column"))
        } else if !self.children.is_empty() && self.table_expression.is_some() {
            Err(CHILD.error("a child has one parent table, so give --table-name in place of --table-expression"))
        } else if !self.upserts && !self.key_columns.is_empty() {
            Err(KEY_COLUMNS.error("only an upsert has keys; add --mode=upsert"))
        } else if !self.upserts && self.version_column.is_some() {
            Err(VERSION_COLUMN.error("only an upsert compares versions; add --mode=upsert"))
        } else {
            Ok(())
        }
    }
}
