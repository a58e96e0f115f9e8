//! The number types, `Boolean` and `Math`.

use std::cmp::Ordering;
use std::f64::consts;

use leat_core::without_bom;

use super::{Call, Class, Receiver, def};
use crate::Value;
use crate::compare::total_order;
use crate::error::{Result, excerpt, fail};
use crate::number::{Arithmetic, Number};

pub const NUMBER: Receiver = Receiver {
    name: "Number",
    accepts: |value| Number::of(value).is_some(),
    methods: &[
        def("intValue()", |call| own(call).truncate().map(Value::Int)),
        def("longValue()", |call| own(call).truncate().map(Value::Long)),
        def("floatValue()", |call| Ok(Value::Float(own(call).to_f64() as f32))),
        def("doubleValue()", |call| Ok(own(call).to_f64().into())),
        def("isNaN()", |call| Ok(own(call).to_f64().is_nan().into())),
        def("isInfinite()", |call| Ok(own(call).to_f64().is_infinite().into())),
        def("compareTo(other)", |call| Ok(Value::Int(total_order(own(call), call.number(0)?) as i32))),
    ],
};

pub const CLASSES: &[Class] = &[
    Class { name: "java.lang.Number", statics: &[] },
    Class {
        name: "java.lang.Integer",
        statics: &[
            def("MIN_VALUE", |_| Ok(i32::MIN.into())),
            def("MAX_VALUE", |_| Ok(i32::MAX.into())),
            def("new(value)", |call| whole(call).map(Value::Int)),
            def("valueOf(value, radix?)", |call| whole(call).map(Value::Int)),
            def("parseInt(text, radix?)", |call| parse_whole(call).map(Value::Int)),
            def("min(x, y)", |call| Ok(call.whole::<i32>(0)?.min(call.whole(1)?).into())),
            def("max(x, y)", |call| Ok(call.whole::<i32>(0)?.max(call.whole(1)?).into())),
            def("compare(x, y)", |call| Ok(Value::Int(call.whole::<i32>(0)?.cmp(&call.whole(1)?) as i32))),
            def("toString(number)", |call| Ok(call.whole::<i32>(0)?.to_string().into())),
            def("toHexString(number)", |call| Ok(format!("{:x}", call.whole::<i32>(0)?).into())),
            def("toBinaryString(number)", |call| Ok(format!("{:b}", call.whole::<i32>(0)?).into())),
        ],
    },
    Class {
        name: "java.lang.Long",
        statics: &[
            def("MIN_VALUE", |_| Ok(i64::MIN.into())),
            def("MAX_VALUE", |_| Ok(i64::MAX.into())),
            def("new(value)", |call| whole(call).map(Value::Long)),
            def("valueOf(value, radix?)", |call| whole(call).map(Value::Long)),
            def("parseLong(text, radix?)", |call| parse_whole(call).map(Value::Long)),
            def("min(x, y)", |call| Ok(call.whole::<i64>(0)?.min(call.whole(1)?).into())),
            def("max(x, y)", |call| Ok(call.whole::<i64>(0)?.max(call.whole(1)?).into())),
            def("compare(x, y)", |call| Ok(Value::Int(call.whole::<i64>(0)?.cmp(&call.whole(1)?) as i32))),
            def("toString(number)", |call| Ok(call.whole::<i64>(0)?.to_string().into())),
            def("toHexString(number)", |call| Ok(format!("{:x}", call.whole::<i64>(0)?).into())),
            def("toBinaryString(number)", |call| Ok(format!("{:b}", call.whole::<i64>(0)?).into())),
        ],
    },
    Class {
        name: "java.lang.Float",
        statics: &[
            def("new(value)", |call| Ok(Value::Float(real(call)? as f32))),
            def("valueOf(value)", |call| Ok(Value::Float(real(call)? as f32))),
            def("parseFloat(text)", |call| Ok(Value::Float(real(call)? as f32))),
        ],
    },
    Class {
        name: "java.lang.Double",
        statics: &[
            def("MAX_VALUE", |_| Ok(f64::MAX.into())),
            def("NaN", |_| Ok(f64::NAN.into())),
            def("POSITIVE_INFINITY", |_| Ok(f64::INFINITY.into())),
            def("NEGATIVE_INFINITY", |_| Ok(f64::NEG_INFINITY.into())),
            def("new(value)", |call| real(call).map(Value::Double)),
            def("valueOf(value)", |call| real(call).map(Value::Double)),
            def("parseDouble(text)", |call| real(call).map(Value::Double)),
            def("toString(number)", |call| Ok(Value::Double(call.real(0)?).to_text().into_owned().into())),
            def("isNaN(number)", |call| Ok(call.real(0)?.is_nan().into())),
            def("isFinite(number)", |call| Ok(call.real(0)?.is_finite().into())),
        ],
    },
    Class {
        name: "java.lang.Boolean",
        statics: &[
            def("TRUE", |_| Ok(true.into())),
            def("FALSE", |_| Ok(false.into())),
            def("valueOf(value)", boolean),
            def("parseBoolean(text)", boolean),
        ],
    },
    Class {
        name: "java.lang.Math",
        statics: &[
            def("E", |_| Ok(consts::E.into())),
            def("PI", |_| Ok(consts::PI.into())),
            def("abs(x)", |call| {
                let number = call.number(0)?;
                Ok(if number.to_f64().is_sign_negative() { number.negate()? } else { number }.into())
            }),
            def("min(x, y)", |call| extreme(call, Ordering::Less)),
            def("max(x, y)", |call| extreme(call, Ordering::Greater)),
            def("round(x)", round),
            def("floor(x)", |call| apply(call, f64::floor)),
            def("ceil(x)", |call| apply(call, f64::ceil)),
            def("rint(x)", |call| apply(call, f64::round_ties_even)),
            def("signum(x)", |call| apply(call, |x| if x == 0.0 { x } else { x.signum() })),
            def("floorDiv(x, y)", |call| floor_division(call).map(|(quotient, _)| quotient.into())),
            def("floorMod(x, y)", |call| floor_division(call).map(|(_, remainder)| remainder.into())),
            def("toIntExact(x)", |call| call.whole(0).map(Value::Int)),
            def("pow(x, y)", |call| Ok(call.real(0)?.powf(call.real(1)?).into())),
            def("sqrt(x)", |call| apply(call, f64::sqrt)),
            def("cbrt(x)", |call| apply(call, f64::cbrt)),
            def("hypot(x, y)", |call| Ok(call.real(0)?.hypot(call.real(1)?).into())),
            def("exp(x)", |call| apply(call, f64::exp)),
            def("log(x)", |call| apply(call, f64::ln)),
            def("log10(x)", |call| apply(call, f64::log10)),
            def("sin(x)", |call| apply(call, f64::sin)),
            def("cos(x)", |call| apply(call, f64::cos)),
            def("tan(x)", |call| apply(call, f64::tan)),
            def("asin(x)", |call| apply(call, f64::asin)),
            def("acos(x)", |call| apply(call, f64::acos)),
            def("atan(x)", |call| apply(call, f64::atan)),
            def("atan2(y, x)", |call| Ok(call.real(0)?.atan2(call.real(1)?).into())),
            def("toRadians(x)", |call| apply(call, f64::to_radians)),
            def("toDegrees(x)", |call| apply(call, f64::to_degrees)),
            def("random()", |_| Ok(fastrand::f64().into())),
        ],
    },
];

fn own(call: &Call) -> Number {
    Number::of(&call.target).unwrap_or(Number::Double(f64::NAN))
}

fn whole<T: TryFrom<i128>>(call: &Call) -> Result<T> {
    match Number::of(&call.arguments[0]) {
        Some(number) if !call.has(1) => number.truncate(),
        _ => parse_whole(call),
    }
}

/// Unlike Java it allows space around the digits, since a posted body often ends in a newline.
fn parse_whole<T: TryFrom<i128>>(call: &Call) -> Result<T> {
    let (text, radix) = (call.text(0)?, call.int_or(1, 10)?);
    if !(2..=36).contains(&radix) {
        return fail!("a radix is from 2 to 36, not \"{radix}\"");
    }
    match i128::from_str_radix(without_bom(&text).trim(), radix as u32) {
        Ok(whole) => Number::from_whole(whole).truncate(),
        Err(_) => fail!("{} is not a whole number", excerpt(&text)),
    }
}

fn real(call: &Call) -> Result<f64> {
    if let Some(number) = Number::of(&call.arguments[0]) {
        return Ok(number.to_f64());
    }
    let text = call.text(0)?;
    parse_real(without_bom(&text)).map_or_else(|| fail!("{} is not a number", excerpt(&text)), Ok)
}

/// Java takes a suffix as in `1.5d`, and only its own spellings of what is not finite.
pub fn parse_real(text: &str) -> Option<f64> {
    let text = text.trim();
    match text.trim_start_matches(['+', '-']) {
        "NaN" | "Infinity" => text.parse().ok(),
        word if word.starts_with(char::is_alphabetic) => None,
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text).parse().ok(),
    }
}

fn boolean<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    Ok(without_bom(&call.arguments[0].to_text()).trim().eq_ignore_ascii_case("true").into())
}

fn apply<'a>(call: &Call, function: fn(f64) -> f64) -> Result<Value<'a>> {
    Ok(function(call.real(0)?).into())
}

fn extreme<'a>(call: &Call, wanted: Ordering) -> Result<Value<'a>> {
    let (left, right) = (call.number(0)?, call.number(1)?);
    let chosen = if total_order(left, right) == wanted { left } else { right };
    Ok(Value::from(match (left.whole().and(right.whole()).and(chosen.whole()), left.compare(right)) {
        (Some(whole), _) => left.whole_like(right, whole),
        (None, None) => left.real_like(right, f64::NAN),
        (None, Some(_)) => left.real_like(right, chosen.to_f64()),
    }))
}

/// A half rounds up, also below zero.
fn round<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    let number = call.number(0)?;
    let floor = number.to_f64().floor();
    let rounded = Number::Double(if number.to_f64() - floor >= 0.5 { floor + 1.0 } else { floor });
    match number {
        Number::Double(_) => rounded.truncate().map(Value::Long),
        Number::Float(_) => rounded.truncate().map(Value::Int),
        whole => Ok(whole.into()),
    }
}

/// The quotient rounded down, and the remainder that goes with it.
fn floor_division(call: &Call) -> Result<(Number, Number)> {
    let (left, right) = (call.number(0)?, call.number(1)?);
    if left.whole().and(right.whole()).is_none() {
        return fail!("floorDiv and floorMod take whole numbers");
    }
    let (quotient, remainder) = (left.apply(Arithmetic::Divide, right)?, left.apply(Arithmetic::Remainder, right)?);
    if remainder.to_f64() * right.to_f64() >= 0.0 {
        return Ok((quotient, remainder));
    }
    Ok((quotient.apply(Arithmetic::Subtract, Number::Int(1))?, remainder.apply(Arithmetic::Add, right)?))
}
