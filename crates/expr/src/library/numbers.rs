//! The number types.

use super::{Call, Class, def};
use crate::error::{Result, excerpt, fail};

pub const CLASSES: &[Class] = &[
    Class { name: "java.lang.Integer", statics: &[def("parseInt(text)", |call| parse::<i32>(call).map(Into::into))] },
    Class { name: "java.lang.Long", statics: &[def("parseLong(text)", |call| parse::<i64>(call).map(Into::into))] },
    Class { name: "java.lang.Double", statics: &[def("parseDouble(text)", |call| parse::<f64>(call).map(Into::into))] },
];

fn parse<T: std::str::FromStr>(call: &Call) -> Result<T> {
    let text = call.text(0)?;
    text.trim().parse().map_or_else(|_| fail!("{} is not a number", excerpt(&text)), Ok)
}
