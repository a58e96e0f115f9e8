use leat_core::options::{FromOption, Kind, OptionError, OptionSpec, Options};
use leat_sql::options::{PASSWORD, USERNAME};
use leat_sql::{Address, Product};

const URL: OptionSpec = OptionSpec {
    help: "The database: jdbc:postgresql://HOST/DB or postgresql://USER@HOST/DB.",
    ..leat_sql::options::URL
};
const TABLES: OptionSpec =
    OptionSpec::new("tables", Kind::List, "The tables, each as TABLE or SCHEMA.TABLE. Each needs a primary key.")
        .required();
pub const SLOT: OptionSpec = OptionSpec::new(
    "slot",
    Kind::Text,
    "The replication slot, which is created if it is missing. By default it is leat_STREAM_LABEL.",
);
pub const PUBLICATION: OptionSpec = OptionSpec::new(
    "publication",
    Kind::Text,
    "The publication, which is created or given the tables that it lacks. By default it is named as the slot.",
);
const SNAPSHOT: OptionSpec = OptionSpec::new(
    "snapshot",
    Kind::Choice(&["initial", "never"]),
    "Whether the rows that a table has already are read first. With `never` only changes are.",
)
.default("initial");
const ENVELOPE: OptionSpec = OptionSpec::new(
    "envelope",
    Kind::Choice(&["none", "debezium"]),
    "With `debezium` it writes events with `before`, `after`, `source` and `op`, in place of bare rows.",
)
.default("none");

const SAME_NAMES: OptionSpec = OptionSpec::new(
    "allow-same-names",
    Kind::Flag,
    "Takes tables of one name from several schemas. Sinks must then tell them apart by the header cdc_schema.",
)
.default("false");
const SKIP_GENERATED: OptionSpec = OptionSpec::new(
    "skip-generated-columns",
    Kind::Flag,
    "Takes tables with generated columns. Records lack those, as the log does.",
)
.default("false");

pub const ALL: &[OptionSpec] =
    &[URL, USERNAME, PASSWORD, TABLES, SLOT, PUBLICATION, SNAPSHOT, ENVELOPE, SAME_NAMES, SKIP_GENERATED];

/// PostgreSQL's limit.
const LONGEST_NAME: usize = 63;

pub struct CdcOptions {
    pub address: Address,
    pub tables: Selection,
    pub slot: Option<ObjectName>,
    pub publication: Option<ObjectName>,
    pub takes_snapshot: bool,
    pub allows_same_names: bool,
    pub skips_generated_columns: bool,
    pub envelope: Option<Envelope>,
}

pub enum Selection {
    Named(Vec<String>),
    /// Regular expressions for `schema.table`, of which a table must match one of the first list and none of the second.
    Matching {
        included: Vec<String>,
        excluded: Vec<String>,
    },
}

#[derive(Clone)]
pub struct Envelope {
    /// For `source.name`. By default it is the app's label.
    pub name: Option<String>,
    /// Whether a tombstone follows each delete.
    pub has_tombstones: bool,
}

impl CdcOptions {
    pub fn read(options: &Options) -> Result<Self, OptionError> {
        let (address, tables) = (Address::of(options)?, options.require::<Vec<String>>(&TABLES)?);
        if address.product != Product::Postgres {
            return Err(URL.error("it must be that of PostgreSQL; other databases can be polled with `jdbc`"));
        } else if tables.is_empty() {
            return Err(TABLES.error("name at least one table"));
        }
        let has_envelope = options.require::<String>(&ENVELOPE)? == "debezium";
        Ok(Self {
            address,
            tables: Selection::Named(tables),
            slot: options.get(&SLOT)?,
            publication: options.get(&PUBLICATION)?,
            takes_snapshot: options.require::<String>(&SNAPSHOT)? == "initial",
            allows_same_names: options.require(&SAME_NAMES)?,
            skips_generated_columns: options.require(&SKIP_GENERATED)?,
            envelope: has_envelope.then_some(Envelope { name: None, has_tombstones: true }),
        })
    }
}

/// That of a slot or a publication. It is safe in a command without escaping.
#[derive(Clone)]
pub struct ObjectName(pub String);

impl ObjectName {
    pub fn of_label(label: &str) -> Self {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        let mut name: String = "leat_".chars().chain(label.chars().map(plain)).collect();
        if name.len() > LONGEST_NAME {
            let sum = format!(
                "_{:08x}",
                label.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
            );
            name.replace_range(LONGEST_NAME - sum.len().., &sum);
        }
        Self(name)
    }
}

impl FromOption for ObjectName {
    fn from_option(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match name.len() {
            1..=LONGEST_NAME if is_plain => Ok(Self(name)),
            _ => Err(format!("{text:?} is not a name of up to {LONGEST_NAME} letters, digits and '_'")),
        }
    }
}
