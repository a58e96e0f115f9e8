//! Everything that an expression can name, as tables. To add a method, function or class, add a row.

mod builder;
mod bytes;
mod call;
mod collections;
mod decimals;
mod format;
mod numbers;
mod text;
mod time;

pub use call::{Call, to_whole};
pub use text::{character_at, repeat};

use crate::compare::equals;
use crate::error::{Result, fail};
use crate::json_path::JsonPath;
use crate::number::Number;
use crate::object::Object;
use crate::pattern::Pattern;
use crate::time::{Formatter, MILLI, SECOND, Zone};
use crate::{EvalError, Value, access, message};

pub type Run = for<'a, 'c> fn(&Call<'a, 'c>) -> Result<Value<'a>>;

/// A method, function, variable or constant.
pub struct Function {
    /// As the reference shows it: `substring(from, to?)`. `?` marks an optional parameter and `…` any number.
    /// A literal for a `regex`, `path`, `pattern`, `simplePattern` or `zone` is compiled with the expression, and one
    /// for a `charset` or `template` is checked then.
    pub signature: &'static str,
    pub run: Run,
}

const fn def(signature: &'static str, run: Run) -> Function {
    Function { signature, run }
}

impl Function {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn is_call(&self) -> bool {
        self.signature.ends_with(')')
    }

    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.signature[self.name().len()..].split(['(', ',', ' ', ')']).filter(|name| !name.is_empty())
    }

    pub fn takes(&self, count: usize) -> bool {
        let required = self.parameters().filter(|name| !name.ends_with(['?', '…'])).count();
        count >= required && (count <= self.parameters().count() || self.signature.contains('…'))
    }
}

pub struct Class {
    pub name: &'static str,
    /// Static methods, constants and, under the name `new`, constructors.
    pub statics: &'static [Function],
}

impl Class {
    pub fn simple_name(&self) -> &'static str {
        simple_name(self.name)
    }
}

/// The methods of one kind of value.
pub struct Receiver {
    pub name: &'static str,
    pub accepts: fn(&Value) -> bool,
    pub methods: &'static [Function],
}

pub const VARIABLES: &[Function] = &[
    def("key", |call| Ok(message::key(call.scope.message))),
    def("timestamp", |call| Ok(call.scope.message.record.timestamp.map_or(Value::Null, Value::Long))),
];

pub const FUNCTIONS: &[Function] = &[
    def("jsonPath(json, path)", |call| match call.arguments[1].as_object() {
        Some(Object::JsonPath(path)) => path.read(call.scope, &call.arguments[0]),
        _ => JsonPath::from_record(call.scope, &call.text(1)?)?.read(call.scope, &call.arguments[0]),
    }),
    def("epochMillis(n)", |call| time::since_epoch(call, MILLI)),
    def("epochSeconds(n)", |call| time::since_epoch(call, SECOND)),
    def("now()", |call| time::now(call, crate::time::Kind::Instant)),
    def("decimal(value)", decimals::exact),
    def("sha256(value)", bytes::sha256),
    def("hmacSha256(key, value)", bytes::hmac_sha256),
    def("toJson(value)", |call| match &call.arguments[0] {
        // The payload is text, which would otherwise be quoted as a string is.
        Value::Text(text)
            if call.scope.is_payload(text)
                && let Ok(json) = access::parse(call.scope, text) =>
        {
            json.to_json().map(Value::from)
        }
        other => other.to_json().map(Value::from),
    }),
    def("fromJson(text)", |call| match &call.arguments[0] {
        text @ (Value::Text(_) | Value::Bytes(_)) => access::parse(call.scope, &access::document(text)?),
        other => Ok(other.clone()),
    }),
    def("urlEncode(value)", bytes::url_encode),
    def("reject(reason)", |call| Err(EvalError::deliberate(&call.arguments[0].to_text()))),
];

pub const CLASSES: &[&[Class]] = &[
    text::CLASSES,
    builder::CLASSES,
    numbers::CLASSES,
    decimals::CLASSES,
    collections::CLASSES,
    bytes::CLASSES,
    time::CLASSES,
    time::dates::CLASSES,
];

/// The first that accepts a value and has the method is the one that runs.
pub const RECEIVERS: &[Receiver] = &[
    text::STRING,
    builder::STRING_BUILDER,
    decimals::BIG_DECIMAL,
    numbers::NUMBER,
    collections::LIST,
    collections::MAP,
    collections::ENTRY,
    bytes::BYTES,
    bytes::BASE64_ENCODER,
    bytes::BASE64_DECODER,
    time::methods::ANY_TIME,
    time::methods::WITH_DATE,
    time::methods::WITH_TIME,
    time::methods::INSTANT,
    time::methods::LOCAL_DATE_TIME,
    time::methods::WITH_ZONE,
    time::methods::DURATION,
    time::methods::FORMATTER,
    time::methods::CHRONO_UNIT,
    time::methods::CALENDAR_NAME,
    time::dates::DATE,
    time::dates::SIMPLE_DATE_FORMAT,
    Receiver {
        name: "Class",
        accepts: |value| matches!(value.as_object(), Some(Object::Class(_))),
        methods: &[
            def("getName()", |call| Ok(class_name(call).into())),
            def("getSimpleName()", |call| Ok(simple_name(class_name(call)).into())),
        ],
    },
    Receiver {
        name: "Message",
        accepts: |value| matches!(value, Value::Message(_)),
        methods: &[
            def("getPayload()", |call| match call.target {
                // It is one of a group, and may go into the result, where an object must not become a string.
                Value::Message(other) if !std::ptr::eq(other, call.scope.message) => {
                    match message::payload_as_json(other)? {
                        json @ Value::Json(_) => Ok(json),
                        _ => message::payload(other),
                    }
                }
                _ => call.scope.payload(),
            }),
            def("getHeaders()", |call| match call.target {
                Value::Message(message) => Ok(Value::Headers(message)),
                _ => Ok(Value::Null),
            }),
        ],
    },
    Receiver {
        name: "Any value",
        accepts: |value| !value.is_null(),
        methods: &[
            def("toString()", |call| match &call.target {
                Value::Text(_) | Value::Bytes(_) => access::document(&call.target).map(Value::Text),
                other => Ok(other.to_text().into_owned().into()),
            }),
            def("equals(other)", |call| equals(&call.target, &call.arguments[0]).map(Value::Bool)),
            def("hashCode()", |call| Ok(call.target.java_hash().into())),
            def("getClass()", |call| Ok(Object::Class(class_of(&call.target)).into())),
        ],
    },
];

pub fn methods() -> impl Iterator<Item = &'static Function> + Clone {
    RECEIVERS.iter().flat_map(|receiver| receiver.methods)
}

/// What a method's name can mean. Which of them it does mean depends on the value that it is called on.
pub struct Method(Vec<(&'static Receiver, &'static Function)>);

impl Method {
    pub fn new(name: &str, argument_count: usize) -> Self {
        Self::matching(|method| method.name() == name && method.takes(argument_count))
    }

    /// The methods that can stand for `.name`.
    pub fn getter(name: &str) -> Self {
        Self::matching(|method| is_getter(method.name(), name) && method.takes(0))
    }

    fn matching(test: impl Fn(&Function) -> bool) -> Self {
        let all = RECEIVERS.iter().flat_map(|receiver| receiver.methods.iter().map(move |method| (receiver, method)));
        Self(all.filter(|(_, method)| test(method)).collect())
    }

    pub fn find(&self, target: &Value) -> Option<Run> {
        self.0.iter().find(|(receiver, _)| (receiver.accepts)(target)).map(|(_, method)| method.run)
    }

    pub fn on(&self, target: &Value) -> Result<Run> {
        self.find(target).map_or_else(|| self.refuse(target), Ok)
    }

    #[cold]
    fn refuse(&self, target: &Value) -> Result<Run> {
        let name = self.0.first().map_or("", |(_, method)| method.name());
        let owners: Vec<_> = self.0.iter().map(|(receiver, _)| receiver.name).collect();
        match target {
            Value::Null => fail!("cannot call {name}() on null; ?.{name}() gives null instead"),
            Value::Bytes(_) => fail!("bytes have no {name}(); send a text content type, or use new String(…)"),
            _ => fail!("{} has no {name}(), which is a method of {}", target.describe(), owners.join(", ")),
        }
    }
}

/// For `.name`, Spring tries `getName()`, `isName()` and `name()`.
pub fn is_getter(method: &str, property: &str) -> bool {
    let (first, rest) = property.split_at(property.ceil_char_boundary(1));
    let initial = method.strip_prefix("get").or(method.strip_prefix("is")).and_then(|name| name.strip_suffix(rest));
    method == property || initial.is_some_and(|initial| initial == first.to_ascii_uppercase())
}

/// The compiled form of a literal argument, for the parameters that have one, or its fault.
pub fn compile(parameter: &str, text: &str) -> Option<Result<Object>> {
    match parameter.trim_end_matches('?') {
        "regex" => Some(Pattern::new(text).map(Object::Pattern)),
        "pattern" => Some(Formatter::new(text).map(Object::Formatter)),
        "simplePattern" => Some(Formatter::simple(text).map(Object::Formatter)),
        "zone" => Some(Zone::named(text).map(Object::Zone)),
        "path" => Some(JsonPath::new(text).map(Object::JsonPath)),
        "charset" => bytes::last_character_of(text).err().map(Err),
        "template" => format::check(text).err().map(Err),
        _ => None,
    }
}

fn class_name(call: &Call) -> &'static str {
    if let Some(Object::Class(name)) = call.target.as_object() { name } else { "" }
}

fn simple_name(class: &str) -> &str {
    if class == "[B" { "byte[]" } else { class.rsplit('.').next().unwrap_or_default() }
}

fn class_of(value: &Value) -> &'static str {
    match value.type_name() {
        "byte[]" => "[B",
        "List" => "java.util.ArrayList",
        "Map" => "java.util.LinkedHashMap",
        simple => CLASSES
            .iter()
            .copied()
            .flatten()
            .find(|class| class.simple_name() == simple)
            .map_or(simple, |class| class.name),
    }
}

pub fn is_instance(value: &Value, class: &Value) -> Result<bool> {
    let Some(Object::Class(class)) = class.as_object() else {
        return fail!("`instanceof` needs a class such as T(String), found {}", class.describe());
    };
    Ok(match *class {
        "java.lang.Object" => !value.is_null(),
        "java.lang.Number" => Number::of(value).is_some(),
        "java.lang.CharSequence" => crate::compare::characters(value).is_some(),
        "java.util.List" | "java.util.Collection" => value.is_list(),
        "java.util.Map" => value.is_map(),
        name => class_of(value) == name,
    })
}
