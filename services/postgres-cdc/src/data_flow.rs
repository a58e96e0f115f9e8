//! Data Flow's `debezium` source, for PostgreSQL. It is `postgres-cdc --envelope=debezium` under Debezium's names.

use leat_core::app::{App, AppSpec, Role};
use leat_core::options::{FromOption, Kind, OptionError, OptionSpec, Options};
use leat_sql::{Address, TlsMode};

use crate::PostgresCdc;
use crate::options::{self, CdcOptions, Envelope, Selection};

const fn text(name: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::new(name, Kind::Text, help)
}

const CONNECTOR: OptionSpec = text("connector-class", "Only Debezium's connector for PostgreSQL.");
const HOST: OptionSpec = text("database-hostname", "The server.").required();
const PORT: OptionSpec = OptionSpec::new("database-port", Kind::Number, "Its port.").default("5432");
const DATABASE: OptionSpec = text("database-dbname", "The database.").required();
const USER: OptionSpec = text("database-user", "The database user.").required();
const PASSWORD: OptionSpec = text("database-password", "That user's password.").secret();
const TLS: OptionSpec = text("database-sslmode", "As `sslmode` in a URL.");
const AUTHORITY: OptionSpec = OptionSpec::new("database-sslrootcert", Kind::Path, "As `sslrootcert` in a URL.");
const TABLES: OptionSpec = OptionSpec::new(
    "table-include-list",
    Kind::List,
    "Regular expressions for SCHEMA.TABLE. By default it is all tables.",
);
const SCHEMAS: OptionSpec =
    OptionSpec::new("schema-include-list", Kind::List, "Regular expressions for the schemas whose tables are read.");
const EXCLUDED: OptionSpec =
    OptionSpec::new("table-exclude-list", Kind::List, "Regular expressions for tables to leave out.");
const SLOT: OptionSpec = OptionSpec { name: "slot-name", ..options::SLOT };
const PUBLICATION: OptionSpec = OptionSpec { name: "publication-name", ..options::PUBLICATION };
const SNAPSHOT: OptionSpec = OptionSpec::new(
    "snapshot-mode",
    Kind::Choice(&["initial", "never", "no-data"]),
    "As --snapshot of `postgres-cdc`.",
)
.default("initial");
const NAME: OptionSpec = text("source-name", "The `source.name` of each event.")
    .aliases(&["debezium.properties.topic.prefix", "database.server.name"]);
const TOMBSTONES: OptionSpec =
    OptionSpec::new("tombstones-on-delete", Kind::Flag, "Whether a tombstone follows each delete.")
        .aliases(&["enable-empty-payload"])
        .default("true");
const FORMAT: OptionSpec = OptionSpec::new(
    "payload-format",
    Kind::Choice(&["json"]),
    "Events are JSON, without Connect's `schema` around them.",
);
const SCHEMAS_ENABLE: OptionSpec =
    OptionSpec::new("schemas-enable", Kind::Choice(&["false"]), "Events have no `schema`.").aliases(&[
        "schema",
        "key.converter.schemas.enable",
        "value.converter.schemas.enable",
    ]);

pub static SPEC: AppSpec = AppSpec {
    prefixes: &["debezium.", "debezium.supplier.", "debezium.properties."],
    options: &[
        CONNECTOR,
        HOST,
        PORT,
        DATABASE,
        USER,
        PASSWORD,
        TLS,
        AUTHORITY,
        TABLES,
        SCHEMAS,
        EXCLUDED,
        SLOT,
        PUBLICATION,
        SNAPSHOT,
        NAME,
        TOMBSTONES,
        FORMAT,
        SCHEMAS_ENABLE,
    ],
    ignored: &[
        "name",
        "plugin.name",
        "database.server.id",
        "offset.*",
        "schema.history*",
        "database.history*",
        "heartbeat.*",
        "publication.autocreate.mode",
        "header-format",
        "copy-headers",
    ],
    refused: &[
        ("transforms*", "read the rows with `postgres-cdc`, and change them with `transform`"),
        ("column.*", "remove fields with `transform --remove`, or name the columns in a publication of your own"),
    ],
    has_position: true,
    leaves_behind: crate::SPEC.leaves_behind,
    ..AppSpec::new(
        "debezium",
        Role::Source,
        "The `postgres-cdc` app, with the options of Data Flow's source.",
        |options| Ok(App::positioned(PostgresCdc(read(options)?.into()))),
    )
};

fn read(options: &Options) -> Result<CdcOptions, OptionError> {
    if options.get::<String>(&CONNECTOR)?.is_some_and(|class| !class.trim().ends_with("PostgresConnector")) {
        let advice = "run Debezium on Kafka Connect and read its topics with --envelope=debezium, or poll with `jdbc`";
        return Err(CONNECTOR.error(format!("Leat reads only PostgreSQL's log; for another database, {advice}")));
    }
    [FORMAT, SCHEMAS_ENABLE].iter().try_for_each(|option| options.get::<String>(option).map(drop))?;
    let mut address = Address::from_option("postgresql:").map_err(|error| HOST.error(error))?;
    address.hosts = vec![(options.require(&HOST)?, options.require(&PORT)?)];
    (address.database, address.user) = (options.require(&DATABASE)?, Some(options.require(&USER)?));
    address.password = options.secret(&PASSWORD)?;
    address.tls.root_certificates = options.get(&AUTHORITY)?;
    address.tls.mode = match options.get(&TLS)?.unwrap_or_default() {
        TlsMode::Require if address.tls.root_certificates.is_some() => TlsMode::VerifyCa,
        mode => mode,
    };
    let list = |option| Ok::<_, OptionError>(options.get::<Vec<String>>(option)?.unwrap_or_default());
    let (included, mut excluded, schemas) = (list(&TABLES)?, list(&EXCLUDED)?, list(&SCHEMAS)?);
    excluded.extend((!schemas.is_empty()).then(|| format!(r"(?!(?:{})\.).*", schemas.join("|"))));
    Ok(CdcOptions {
        address,
        tables: Selection::Matching { included, excluded },
        slot: options.get(&SLOT)?,
        publication: options.get(&PUBLICATION)?,
        takes_snapshot: options.require::<String>(&SNAPSHOT)? == "initial",
        allows_same_names: true,
        // As Debezium does.
        skips_generated_columns: true,
        envelope: Some(Envelope { name: options.get(&NAME)?, has_tombstones: options.require(&TOMBSTONES)? }),
    })
}
