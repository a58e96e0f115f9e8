use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use leat_core::Message;

use crate::error::{Result, excerpt, fail};
use crate::json::Json;
use crate::number::Number;
use crate::object::Object;
use crate::{limits, message};

/// What an expression evaluates to. It borrows from the message and the expression where it can.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    /// A number that a `Long` or `Double` would not print digit for digit: from JSON, an exact sum, or past 64 bits.
    Digits(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Java's lists, sets and arrays alike.
    List(Arc<Vec<Value<'a>>>),
    Map(Arc<Vec<(Value<'a>, Value<'a>)>>),
    /// A key and its value, as selection and projection see a map.
    Entry(Arc<(Value<'a>, Value<'a>)>),
    /// An object or array, still as text.
    Json(Json<'a>),
    Headers(&'a Message),
    Message(&'a Message),
    /// A date, a UUID, a `StringBuilder` and the like.
    Object(Arc<Object>),
}

pub type Pairs<'a> = Arc<Vec<(Value<'a>, Value<'a>)>>;

impl<'a> Value<'a> {
    pub fn map(entries: impl IntoIterator<Item = (String, Value<'a>)>) -> Self {
        Self::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
    }

    /// An object or array stays as text until something looks into it.
    pub fn from_json(json: &'a str) -> Result<Self> {
        crate::json::parse(&json.into())
    }

    pub fn list(elements: impl IntoIterator<Item = Value<'a>>) -> Self {
        Self::List(Arc::new(elements.into_iter().collect()))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The name of its Java type. `equals`, `getClass` and some methods go by it, as well as messages.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "Boolean",
            Self::Int(_) => "Integer",
            Self::Long(_) => "Long",
            Self::Float(_) => "Float",
            Self::Digits(digits) if !digits.contains(['.', 'e', 'E']) => "BigInteger",
            Self::Double(_) | Self::Digits(_) => "Double",
            Self::Text(_) => "String",
            Self::Bytes(_) => "byte[]",
            Self::Json(json) if json.is_array() => "List",
            Self::List(_) => "List",
            Self::Map(_) | Self::Json(_) | Self::Headers(_) => "Map",
            Self::Entry(_) => "Map.Entry",
            Self::Message(_) => "Message",
            Self::Object(object) => object.type_name(),
        }
    }

    /// The value of a whole number that fits.
    pub fn as_i64(&self) -> Option<i64> {
        Number::of(self)?.whole()?.try_into().ok()
    }

    /// The milliseconds since the epoch of a date and time that has a zone or an offset.
    pub fn as_epoch_millis(&self) -> Option<i64> {
        let (Object::Moment(moment) | Object::Date(moment)) = self.as_object()? else { return None };
        moment.kind.is_instant().then(|| moment.nanos().div_euclid(crate::time::MILLI) as i64)
    }

    /// The elements of a list, array or JSON array.
    pub fn elements(&self) -> Result<Option<Vec<Value<'a>>>> {
        Ok(self.items()?.map(Arc::unwrap_or_clone))
    }

    /// The entries of a map, a JSON object or the headers.
    pub fn entries(&self) -> Result<Option<Vec<(String, Value<'a>)>>> {
        let named = |(key, value): (Value, _)| (key.to_text().into_owned(), value);
        Ok(self.pairs()?.map(|pairs| Arc::unwrap_or_clone(pairs).into_iter().map(named).collect()))
    }

    pub(crate) fn items(&self) -> Result<Option<Arc<Vec<Value<'a>>>>> {
        Ok(match self {
            Self::List(items) => Some(items.clone()),
            Self::Json(json) if json.is_array() => Some(Arc::new(json.elements()?)),
            _ => None,
        })
    }

    pub(crate) fn pairs(&self) -> Result<Option<Pairs<'a>>> {
        Ok(match self {
            Self::Map(pairs) => Some(pairs.clone()),
            Self::Json(json) if !json.is_array() => Some(Arc::new(json.entries()?)),
            Self::Headers(message) => Some(Arc::new(message::all_headers(message))),
            _ => None,
        })
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self, Self::List(_)) || matches!(self, Self::Json(json) if json.is_array())
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Headers(_)) || matches!(self, Self::Json(json) if !json.is_array())
    }

    pub(crate) fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// The truth of a condition. Like Spring, it takes a few words for true and false.
    pub(crate) fn to_bool(&self) -> Result<bool> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            Self::Text(text) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "on" | "yes" | "1" => Ok(true),
                "false" | "off" | "no" | "0" => Ok(false),
                _ => fail!("expected true or false, found {}", self.describe()),
            },
            _ => fail!("expected true or false, found {}", self.describe()),
        }
    }

    /// The type and, if it is short, the value, for messages.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Text(text) => format!("the String {}", excerpt(text)),
            Self::Bool(_) | Self::Int(_) | Self::Long(_) | Self::Float(_) | Self::Double(_) => {
                format!("the {} {}", self.type_name(), excerpt(&self.to_text()))
            }
            _ => format!("a value of type {}", self.type_name()),
        }
    }

    /// The bytes at the top of this value, which is about what one operation on it costs.
    pub(crate) fn extent(&self) -> usize {
        match self {
            Self::Text(text) | Self::Digits(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Json(json) => json.text().len(),
            Self::List(items) => items.len() * limits::ELEMENT_BYTES,
            Self::Map(pairs) => pairs.len() * limits::ELEMENT_BYTES,
            Self::Headers(message) => message.record.size() - message.record.value.as_ref().map_or(0, |all| all.len()),
            Self::Message(message) => message.record.size(),
            Self::Object(object) => object.extent(),
            _ => 0,
        }
    }

    /// The bytes of this value and all that it holds. It fails if that is nested too deeply to walk safely.
    pub(crate) fn weight(&self, depth: usize) -> Result<usize> {
        let pair = |(key, value): &(Value, Value)| Ok(key.weight(deeper(depth)?)? + value.weight(depth + 1)?);
        let inside: Result<usize> = match self {
            Self::List(items) => items.iter().map(|item| item.weight(deeper(depth)?)).sum(),
            Self::Map(pairs) => pairs.iter().map(pair).sum(),
            Self::Entry(entry) => pair(entry),
            _ => Ok(0),
        };
        Ok(self.extent() + inside?)
    }
}

/// The depth one level further into a value.
pub fn deeper(depth: usize) -> Result<usize> {
    if depth < limits::VALUE_DEPTH {
        Ok(depth + 1)
    } else {
        fail!("the value is nested more than {} levels deep", limits::VALUE_DEPTH)
    }
}

/// Refuses a value of this size, if possible before it is built.
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= limits::VALUE_BYTES { Ok(()) } else { fail!("the result is over {} MiB", limits::VALUE_BYTES >> 20) }
}

/// Part of a text, still borrowed if the whole was.
pub fn slice<'a>(text: &Cow<'a, str>, range: Range<usize>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => Cow::Borrowed(&text[range]),
        Cow::Owned(text) => Cow::Owned(text[range].to_owned()),
    }
}

/// Where `part`, which was cut from `whole`, lies in it.
pub fn range_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

macro_rules! conversions {
    ($($from:ty => $variant:ident),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
conversions!(bool => Bool, i32 => Int, i64 => Long, f32 => Float, f64 => Double, Vec<u8> => Bytes, Object => Object);
conversions!(String => Text, &'a str => Text, Cow<'a, str> => Text);

/// A length or position. The size limit keeps those within an `int`.
impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Number::from_whole(count as i128).into()
    }
}
