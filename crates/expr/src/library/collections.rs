//! Lists and maps, whether they are written inline, read from JSON or the headers.

use std::sync::Arc;

use super::{Call, Class, Receiver, def};
use crate::compare::equals;
use crate::error::{Result, fail};
use crate::value::Pairs;
use crate::{Value, access};

pub const LIST: Receiver = Receiver {
    name: "List",
    accepts: |value| value.is_list(),
    methods: &[
        def("size()", |call| Ok(items(call)?.len().into())),
        def("length()", |call| Ok(items(call)?.len().into())),
        def("isEmpty()", |call| Ok(items(call)?.is_empty().into())),
        def("get(index)", |call| access::element(call.scope, &call.target, call.whole(0)?)),
        def("contains(value)", |call| Ok(position(call, items(call)?.iter(), &call.arguments[0])?.is_some().into())),
        def("containsAll(list)", |call| {
            let own = items(call)?;
            for wanted in list_argument(call, 0)?.iter() {
                if position(call, own.iter(), wanted)?.is_none() {
                    return Ok(false.into());
                }
            }
            Ok(true.into())
        }),
        def("indexOf(value)", |call| {
            Ok(position(call, items(call)?.iter(), &call.arguments[0])?.map_or(Value::Int(-1), Value::from))
        }),
        def("lastIndexOf(value)", |call| {
            let own = items(call)?;
            let from_end = position(call, own.iter().rev(), &call.arguments[0])?;
            Ok(from_end.map_or(Value::Int(-1), |from_end| (own.len() - 1 - from_end).into()))
        }),
        def("subList(from, to)", |call| {
            let (own, from, to) = (items(call)?, call.whole::<i32>(0)?, call.whole::<i32>(1)?);
            match own.get(from as usize..to as usize) {
                Some(part) => Ok(Value::list(part.iter().cloned())),
                None => fail!("there is no range from \"{from}\" to \"{to}\" among {} elements", own.len()),
            }
        }),
        def("toArray()", |call| Ok(call.target.clone())),
    ],
};

pub const MAP: Receiver = Receiver {
    name: "Map",
    accepts: |value| value.is_map(),
    methods: &[
        def("size()", |call| Ok(pairs(call)?.len().into())),
        def("isEmpty()", |call| Ok(pairs(call)?.is_empty().into())),
        def("get(key)", |call| Ok(lookup(call)?.unwrap_or(Value::Null))),
        def("getOrDefault(key, default)", |call| Ok(lookup(call)?.unwrap_or_else(|| call.arguments[1].clone()))),
        def("containsKey(key)", |call| Ok(lookup(call)?.is_some().into())),
        def("containsValue(value)", |call| {
            Ok(position(call, pairs(call)?.iter().map(|(_, value)| value), &call.arguments[0])?.is_some().into())
        }),
        def("keySet()", |call| Ok(Value::list(pairs(call)?.iter().map(|(key, _)| key.clone())))),
        def("values()", |call| Ok(Value::list(pairs(call)?.iter().map(|(_, value)| value.clone())))),
        def("entrySet()", |call| Ok(Value::list(access::iterate(call.scope, call.target.clone())?.0))),
    ],
};

pub const ENTRY: Receiver = Receiver {
    name: "Map.Entry",
    accepts: |value| matches!(value, Value::Entry(_)),
    methods: &[
        def("getKey()", |call| Ok(if let Value::Entry(entry) = &call.target { entry.0.clone() } else { Value::Null })),
        def("getValue()", |call| {
            Ok(if let Value::Entry(entry) = &call.target { entry.1.clone() } else { Value::Null })
        }),
    ],
};

/// Those without statics serve `instanceof`.
pub const CLASSES: &[Class] = &[
    Class { name: "java.lang.Object", statics: &[] },
    Class { name: "java.util.Collection", statics: &[] },
    Class { name: "java.util.List", statics: &[def("of(values…)", |call| call.rest(0).map(Value::list))] },
    Class { name: "java.util.Arrays", statics: &[def("asList(values…)", |call| call.rest(0).map(Value::list))] },
    Class { name: "java.util.Map", statics: &[] },
];

fn items<'a>(call: &Call<'a, '_>) -> Result<Arc<Vec<Value<'a>>>> {
    Ok(call.target.items()?.unwrap_or_default())
}

fn pairs<'a>(call: &Call<'a, '_>) -> Result<Pairs<'a>> {
    Ok(call.target.pairs()?.unwrap_or_default())
}

fn lookup<'a>(call: &Call<'a, '_>) -> Result<Option<Value<'a>>> {
    access::lookup(call.scope, &call.target, &call.arguments[0])
}

fn list_argument<'a>(call: &Call<'a, '_>, index: usize) -> Result<Arc<Vec<Value<'a>>>> {
    let argument = &call.arguments[index];
    argument.items()?.map_or_else(|| fail!("expected a list, found {}", argument.describe()), Ok)
}

fn position<'v>(call: &Call, values: impl Iterator<Item = &'v Value<'v>>, wanted: &Value) -> Result<Option<usize>> {
    let cost = wanted.weight(0)? + crate::limits::ELEMENT_BYTES;
    for (index, value) in values.enumerate() {
        call.scope.spend(cost + value.extent())?;
        if equals(value, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}
