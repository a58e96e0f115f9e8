use leat_sdk::{Kind, OptionSpec};

pub const PREFIXES: &[&str] = &["time.", "trigger."];

pub const ALL: &[OptionSpec] = &[
    DATE_FORMAT,
    FIXED_DELAY,
    FIXED_RATE,
    CRON,
    INITIAL_DELAY,
    TIME_UNIT,
    MAX_MESSAGES,
    POLLER_FIXED_DELAY,
    POLLER_INITIAL_DELAY,
];

pub const DATE_FORMAT: OptionSpec =
    OptionSpec::new("date-format", Kind::Text, "How to write the time, as a pattern of Java's DateTimeFormatter.")
        .default("MM/dd/yy HH:mm:ss");
pub const FIXED_DELAY: OptionSpec = OptionSpec::new(
    "fixed-delay",
    Kind::Duration,
    "The pause after each poll, such as 500ms. A bare number is seconds. With no schedule given, it is 1s.",
);
pub const FIXED_RATE: OptionSpec = OptionSpec::new(
    "fixed-rate",
    Kind::Duration,
    "The time from the start of one poll to the next. A bare number is milliseconds. Missed polls are not made up.",
)
.aliases(&["spring.integration.poller.fixed-rate"]);
pub const CRON: OptionSpec = OptionSpec::new(
    "cron",
    Kind::Text,
    "When to poll, in local time, as Spring's six fields: `0 */5 * * * MON-FRI`. With five, the seconds are 0.",
)
.aliases(&["spring.integration.poller.cron", "spring.cloud.stream.poller.cron"]);
pub const INITIAL_DELAY: OptionSpec = OptionSpec::new(
    "initial-delay",
    Kind::Duration,
    "How long to wait before the schedule begins. A bare number is seconds or, beside --fixed-rate, milliseconds.",
);
pub const TIME_UNIT: OptionSpec = OptionSpec::new(
    "time-unit",
    Kind::Choice(&["nanoseconds", "microseconds", "milliseconds", "seconds", "minutes", "hours", "days"]),
    "The unit of every bare number among the delays and the rate.",
)
.aliases(&["spring.cloud.stream.poller.time-unit"]);
pub const MAX_MESSAGES: OptionSpec =
    OptionSpec::new("max-messages-per-poll", Kind::Number, "How many records each poll emits.").default("1").aliases(
        &[
            "max-messages",
            "spring.integration.poller.max-messages-per-poll",
            "spring.cloud.stream.poller.max-messages-per-poll",
        ],
    );

// Not aliases, because Data Flow's later generations changed the unit along with the name.
pub const POLLER_FIXED_DELAY: OptionSpec =
    OptionSpec::new("poller.fixed-delay", Kind::Duration, "As --fixed-delay, but a bare number is milliseconds.")
        .aliases(&["spring.integration.poller.fixed-delay", "spring.cloud.stream.poller.fixed-delay"]);
pub const POLLER_INITIAL_DELAY: OptionSpec =
    OptionSpec::new("poller.initial-delay", Kind::Duration, "As --initial-delay, but a bare number is milliseconds.")
        .aliases(&["spring.integration.poller.initial-delay", "spring.cloud.stream.poller.initial-delay"]);
