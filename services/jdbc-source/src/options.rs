use std::time::Duration;

use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_sql::Address;
use leat_sql::options::{PASSWORD, URL, USERNAME};

use crate::incrementing::Column;
use crate::query::Query;

const TABLE_NAME: OptionSpec =
    OptionSpec::new("table-name", Kind::Text, "The table whose new rows are read, as TABLE or SCHEMA.TABLE.");
const INCREMENTING: OptionSpec =
    OptionSpec::new("incrementing", Kind::Text, "The column of that table in which the database numbers its rows.");
const TRUST_ORDER: OptionSpec = OptionSpec::new(
    "trust-order",
    Kind::Flag,
    "Takes an --incrementing column that the database does not number in order. A row that breaks the order is missed.",
)
.default("false");
const QUERY: OptionSpec = OptionSpec::new(
    "query",
    Kind::Text,
    "A SELECT to run at each poll, in place of --table-name. Without --update, each poll sends all its rows again.",
);
const UPDATE: OptionSpec = OptionSpec::new(
    "update",
    Kind::Text,
    "Takes the rows that are sent out of the query. :NAME stands for their values of that column, as in `id in (:id)`.",
);
const TRUST_UPDATE: OptionSpec =
    OptionSpec::new("trust-update", Kind::Flag, "Lets --update change more rows than were sent, as after a GROUP BY.")
        .default("false");
const SPLIT: OptionSpec =
    OptionSpec::new("split", Kind::Flag, "With false, the rows of a query are one record: a list.").default("true");
const MAX_ROWS: OptionSpec =
    OptionSpec::new("max-rows", Kind::Number, "The most rows of a query in one poll. 0 is all.").default("0");
const FIXED_DELAY: OptionSpec = OptionSpec::new(
    "fixed-delay",
    Kind::Duration,
    "The pause after a poll that has left no rows, such as 500ms. A bare number is seconds. By default it is 1s.",
)
.aliases(&["trigger.fixed-delay"]);
const POLLER_DELAY: OptionSpec =
    OptionSpec::new("poller-fixed-delay", Kind::Duration, "The same, but a bare number is milliseconds.")
        .aliases(&["spring.integration.poller.fixed-delay", "spring.cloud.stream.poller.fixed-delay"]);

pub const ALL: &[OptionSpec] = &[
    URL,
    USERNAME,
    PASSWORD,
    TABLE_NAME,
    INCREMENTING,
    TRUST_ORDER,
    QUERY,
    UPDATE,
    TRUST_UPDATE,
    SPLIT,
    MAX_ROWS,
    FIXED_DELAY,
    POLLER_DELAY,
];

pub struct PollOptions {
    pub address: Address,
    pub mode: Mode,
    pub delay: Duration,
}

pub enum Mode {
    Query(Query),
    Incrementing(Column),
}

impl PollOptions {
    pub fn read(options: &Options) -> Result<Self, OptionError> {
        let text = |option| Ok::<_, OptionError>(options.get::<String>(option)?.map(|text| text.trim().to_owned()));
        let mode = match (text(&QUERY)?, text(&TABLE_NAME)?, text(&INCREMENTING)?) {
            (Some(sql), ..) => {
                options.refuse(&[TABLE_NAME, INCREMENTING, TRUST_ORDER], "give either this or --query")?;
                Mode::Query(Query {
                    sql: sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).to_owned(),
                    update: options.get(&UPDATE)?,
                    is_update_trusted: options.require(&TRUST_UPDATE)?,
                    is_split: options.require(&SPLIT)?,
                    max_rows: Some(options.require(&MAX_ROWS)?).filter(|most| *most > 0),
                })
            }
            (None, Some(table), Some(name)) => {
                options.refuse(&[UPDATE, TRUST_UPDATE, SPLIT, MAX_ROWS], "it goes with --query")?;
                Mode::Incrementing(Column { table, name, is_trusted: options.require(&TRUST_ORDER)? })
            }
            (None, Some(_), None) => {
                return Err(INCREMENTING.error("name the column that numbers the table's rows, such as id"));
            }
            (None, None, _) => return Err(QUERY.error("give this, or --table-name and --incrementing")),
        };
        let delay = match options.get::<u32>(&FIXED_DELAY) {
            Ok(Some(seconds)) => Some(Duration::from_secs(seconds.into())),
            _ => options.get(&FIXED_DELAY)?.or(options.get(&POLLER_DELAY)?),
        };
        Ok(Self { address: Address::of(options)?, mode, delay: delay.unwrap_or(Duration::from_secs(1)) })
    }
}
