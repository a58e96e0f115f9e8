use leat_core::options::{Kind, OptionSpec};

pub const PREFIXES: &[&str] = &["http.request.", "httpclient."];

pub const ALL: &[OptionSpec] = &[
    URL_EXPRESSION,
    URL,
    METHOD_EXPRESSION,
    BODY_EXPRESSION,
    HEADERS_EXPRESSION,
    REPLY_EXPRESSION,
    INTO,
    WHEN,
    RESPONSE_TYPE,
    OK_ON,
    DEAD_LETTER_ON,
    RATE_LIMIT,
    ALLOWED_HOSTS,
    MAX_IN_FLIGHT,
    TIMEOUT,
    ERROR_PATIENCE,
    CONFLICT_TIMEOUT,
    MAX_RESPONSE,
    TLS_CA,
];

pub const URL_EXPRESSION: OptionSpec = OptionSpec::new(
    "url-expression",
    Kind::Expression,
    "The URL to call, such as `'https://example.com/users/' + #urlEncode(payload.id)`. \
     Either this or --url is required.",
);
pub const URL: OptionSpec =
    OptionSpec::new("url", Kind::Text, "A fixed URL to call. A USER:PASSWORD@ in it is sent as Basic.").secret();
pub const METHOD_EXPRESSION: OptionSpec = OptionSpec::new(
    "http-method-expression",
    Kind::Expression,
    "The method. A bare name such as POST needs no quotes.",
)
.default("GET")
.aliases(&["http-method"]);
pub const BODY_EXPRESSION: OptionSpec = OptionSpec::new(
    "body-expression",
    Kind::Expression,
    "The request's body, by default the payload. A map or list is sent as JSON, and null sends none.",
);
pub const HEADERS_EXPRESSION: OptionSpec = OptionSpec::new(
    "headers-expression",
    Kind::Expression,
    "A map of request headers, such as `{Authorization: 'Bearer ${TOKEN}'}`. Null entries are left out.",
)
.secret();
pub const REPLY_EXPRESSION: OptionSpec = OptionSpec::new(
    "reply-expression",
    Kind::Expression,
    "The reply's payload, from the response's `body`, `headers` and `statusCode`, and the record's `payload`. \
     Null emits nothing.",
)
.default("body");
pub const INTO: OptionSpec = OptionSpec::new(
    "into",
    Kind::Text,
    "Passes the record on with the reply in this field, such as `risk` or `customer.profile`.",
);
pub const WHEN: OptionSpec =
    OptionSpec::new("when", Kind::Expression, "A record for which this is false is passed on with no call.");
pub const OK_ON: OptionSpec =
    OptionSpec::new("ok-on", Kind::List, "Further statuses that count as success, such as `404,409` or `4xx`.");
pub const DEAD_LETTER_ON: OptionSpec =
    OptionSpec::new("dead-letter-on", Kind::List, "Statuses that make a dead letter at once, such as `403` or `5xx`.");
pub const RATE_LIMIT: OptionSpec = OptionSpec::new(
    "rate-limit",
    Kind::Text,
    "The most calls that an instance makes, such as `10/1s` or `100/1m`. They are spread evenly.",
);
pub const RESPONSE_TYPE: OptionSpec = OptionSpec::new(
    "expected-response-type",
    Kind::Text,
    "What `body` is: `String`, or `byte[]` for bytes with no change of charset. `Map` and `List` are read as `String`.",
)
.default("String");
pub const ALLOWED_HOSTS: OptionSpec = OptionSpec::new(
    "allowed-hosts",
    Kind::List,
    "The hosts that a record or a redirect may lead to, beside one written out in the URL: \
     `example.com`, `example.com:8443` or `*.example.com`.",
);
pub const MAX_IN_FLIGHT: OptionSpec = OptionSpec::new(
    "max-in-flight",
    Kind::Number,
    "The most calls at once. Records with the same key are sent one at a time, in order.",
)
.default("16");
pub const TIMEOUT: OptionSpec =
    OptionSpec::new("timeout", Kind::Duration, "How long a call may take, redirects and the whole response included.")
        .default("30s");
pub const ERROR_PATIENCE: OptionSpec = OptionSpec::new(
    "error-patience",
    Kind::Duration,
    "How long a record that gets 500 is tried again while no other call shows whether the server works.",
)
.default("30s");
pub const CONFLICT_TIMEOUT: OptionSpec = OptionSpec::new(
    "conflict-timeout",
    Kind::Duration,
    "How long the service may still work on a call that got no answer. Until then a 409 for its record is tried again.",
)
.default("2m");
pub const MAX_RESPONSE: OptionSpec = OptionSpec::new(
    "max-response",
    Kind::Size,
    "The largest response body, after decompression. A larger one makes a dead letter.",
)
.default("1000000")
.aliases(&["maximum-buffer-size", "spring.codec.max-in-memory-size"]);
pub const TLS_CA: OptionSpec =
    OptionSpec::new("tls-ca", Kind::Path, "A PEM file of certificate authorities to trust beside the system's.");
