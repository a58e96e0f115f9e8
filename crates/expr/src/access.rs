//! Reaching into a value: `.name`, `[index]`, and the elements that selection and projection run over.

use std::borrow::Cow;
use std::sync::Arc;

use leat_core::change;

use crate::compare::equals;
use crate::error::{Result, fail};
use crate::eval::Scope;
use crate::library::{self, Call, Method};
use crate::{Value, json, message};

pub fn property<'a>(scope: &Scope<'a>, target: Value<'a>, name: &str, getter: &Method) -> Result<Value<'a>> {
    let get = |target: Value<'a>| match getter.find(&target) {
        // `#root.payload` reads nothing yet, and may stand in a loop over a long list.
        Some(run) if matches!(target, Value::Message(_)) => run(&Call { scope, target, arguments: &[] }),
        Some(run) => scope.spend(target.extent()).and_then(|()| run(&Call { scope, target, arguments: &[] })),
        None if target.is_null() => fail!("cannot read `{name}` of null; ?.{name} gives null instead"),
        None if target.is_map() => fail!("there is no `{name}`; ['{name}'] gives null instead"),
        None => fail!("{} has no `{name}`", target.describe()),
    };
    match &target {
        Value::Bytes(_) if getter.find(&target).is_some() => get(target),
        Value::Text(_) | Value::Bytes(_) => {
            let text = checked_document(scope, &target)?;
            match (starts_with(&text, '{'), getter.find(&target).is_some()) {
                (true, false) => Ok(scope.field(&text, name)?.unwrap_or_else(|| scope.missing())),
                // A payload may lack its field `bytes` or `length`, and that must not read as something else.
                (true, true) => match scope.field(&text, name) {
                    Ok(Some(value)) => Ok(value),
                    Ok(None) if scope.is_payload(&text) => Ok(scope.missing()),
                    Err(error) if scope.is_payload(&text) => Err(error),
                    _ => get(target),
                },
                (false, true) => get(target),
                (false, false) => match parse(scope, &text)? {
                    list if list.is_list() => get(list),
                    _ => Ok(Value::Null),
                },
            }
        }
        Value::Json(json) if !json.is_array() => {
            Ok(lookup(scope, &target, &name.into())?.unwrap_or_else(|| scope.missing()))
        }
        Value::Map(_) | Value::Headers(_) => lookup(scope, &target, &name.into())?.map_or_else(|| get(target), Ok),
        _ => get(target),
    }
}

pub fn index<'a>(scope: &Scope<'a>, target: Value<'a>, index: &Value) -> Result<Value<'a>> {
    if target.is_map() {
        return Ok(lookup(scope, &target, index)?.unwrap_or_else(|| scope.missing()));
    }
    match (&target, index) {
        (Value::Null, _) => fail!("cannot index null; ?.[…] gives null instead"),
        (Value::Text(_) | Value::Bytes(_), Value::Text(name))
            if starts_with(&checked_document(scope, &target)?, '{') =>
        {
            Ok(scope.field(&document(&target)?, name)?.unwrap_or_else(|| scope.missing()))
        }
        (Value::Text(_), Value::Text(name)) if name.parse::<i32>().is_err() => {
            fail!("{} is not a JSON object, so it has no {}", target.describe(), crate::error::excerpt(name))
        }
        (Value::Text(text), _) => {
            scope.spend(text.len())?;
            library::character_at(text, library::to_whole(index)?)
        }
        _ => element(scope, &target, library::to_whole(index)?),
    }
}

pub fn element<'a>(scope: &Scope<'a>, target: &Value<'a>, index: i32) -> Result<Value<'a>> {
    // Spring counts back from the end only in JSON, and there gives null before the start.
    let is_from_end = index < 0 && matches!(target, Value::Json(_));
    let mut length = 0;
    let found = element_at(scope, target, |count| {
        length = count;
        if is_from_end { count.checked_add_signed(index as isize) } else { usize::try_from(index).ok() }
    })?;
    let found = found.or(is_from_end.then_some(Value::Null));
    found.map_or_else(|| fail!("there is no index \"{index}\" among {length} elements"), Ok)
}

/// The element at the position that `choose` picks, given the length.
pub fn element_at<'a>(
    scope: &Scope<'a>,
    target: &Value<'a>,
    choose: impl FnOnce(usize) -> Option<usize>,
) -> Result<Option<Value<'a>>> {
    match target {
        Value::List(items) => Ok(choose(items.len()).and_then(|at| items.get(at)).cloned()),
        Value::Bytes(bytes) => Ok(choose(bytes.len()).and_then(|at| Some(Value::Int((*bytes.get(at)? as i8).into())))),
        Value::Json(json) => scope.spend(json.text().len()).and_then(|()| json.element(choose)),
        _ => fail!("cannot index {}", target.describe()),
    }
}

/// The value of a key in a map, a JSON object or the headers.
pub fn lookup<'a>(scope: &Scope<'a>, map: &Value<'a>, key: &Value) -> Result<Option<Value<'a>>> {
    match (map, key) {
        (Value::Json(json), Value::Text(name)) => scope.spend(json.text().len()).and_then(|()| json.field(name)),
        (Value::Headers(message), Value::Text(name)) => match message::header(message, name) {
            None if change::is_unknown(&message.record, name) => fail!(
                "a tombstone does not say its `{name}`, and no earlier change event of its topic has told the app. \
                 Discard it if its row is gone, or else replay it once the app has read such an event"
            ),
            found => Ok(found),
        },
        (Value::Map(pairs), _) => {
            scope.spend(map.extent())?;
            Ok(pairs.iter().find(|(known, _)| equals(known, key) == Ok(true)).map(|(_, value)| value.clone()))
        }
        _ => Ok(None),
    }
}

/// The elements of a list or the entries of a map, and whether it is a map. Text is read as JSON.
pub fn iterate<'a>(scope: &Scope<'a>, target: Value<'a>) -> Result<(Vec<Value<'a>>, bool)> {
    let target = match target {
        Value::Text(_) | Value::Bytes(_) => parse(scope, &document(&target)?)?,
        other => other,
    };
    scope.spend(target.extent())?;
    if let Some(pairs) = target.pairs()? {
        return Ok((pairs.iter().map(|pair| Value::Entry(Arc::new(pair.clone()))).collect(), true));
    }
    match target.elements()? {
        Some(elements) => Ok((elements, false)),
        None => fail!("expected a list or a map, found {}", target.describe()),
    }
}

/// Text or bytes, as the text of a JSON document.
pub fn document<'a>(value: &Value<'a>) -> Result<Cow<'a, str>> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Bytes(Cow::Borrowed(bytes)) => message::utf8(bytes).map(Cow::Borrowed),
        _ => Ok(value.to_argument()?.into_owned().into()),
    }
}

/// As [`document`], paying for the check that bytes are UTF-8, which is far quicker than other reading.
pub fn checked_document<'a>(scope: &Scope, value: &Value<'a>) -> Result<Cow<'a, str>> {
    if let Value::Bytes(bytes) = value {
        scope.spend(bytes.len() / 16)?;
    }
    document(value)
}

pub fn parse<'a>(scope: &Scope<'a>, document: &Cow<'a, str>) -> Result<Value<'a>> {
    scope.spend(document.len()).and_then(|()| json::parse(document))
}

pub fn starts_with(document: &str, bracket: char) -> bool {
    document.starts_with(bracket) || json::trim(document).starts_with(bracket)
}
