//! `#decimal`, `BigDecimal` and `RoundingMode`.

use super::{Call, Class, Receiver, def};
use crate::Value;
use crate::decimal::{Decimal, ROUNDINGS};
use crate::error::{Result, fail};
use crate::limits::DECIMAL_DIGITS;
use crate::number::Arithmetic;
use crate::object::Object;

pub const CLASSES: &[Class] = &[
    Class {
        name: "java.math.BigDecimal",
        statics: &[
            def("ZERO", |_| Decimal::of(&0.into()).map(Value::from)),
            def("ONE", |_| Decimal::of(&1.into()).map(Value::from)),
            def("TEN", |_| Decimal::of(&10.into()).map(Value::from)),
            def("ROUND_HALF_UP", |_| Ok(4.into())),
            def("ROUND_HALF_EVEN", |_| Ok(6.into())),
            def("new(value)", |call| argument(call).map(Value::from)),
            def("valueOf(value, scale?)", |call| {
                Ok(argument(call)?.move_point(-i64::from(call.int_or(1, 0)?))?.into())
            }),
        ],
    },
    Class {
        name: "java.math.RoundingMode",
        statics: &[
            def("UP", |_| mode(0)),
            def("DOWN", |_| mode(1)),
            def("CEILING", |_| mode(2)),
            def("FLOOR", |_| mode(3)),
            def("HALF_UP", |_| mode(4)),
            def("HALF_DOWN", |_| mode(5)),
            def("HALF_EVEN", |_| mode(6)),
            def("UNNECESSARY", |_| mode(7)),
        ],
    },
];

pub const BIG_DECIMAL: Receiver = Receiver {
    name: "BigDecimal",
    accepts: |value| value.as_decimal().is_some(),
    methods: &[
        def("add(other)", |call| apply(call, Arithmetic::Add)),
        def("subtract(other)", |call| apply(call, Arithmetic::Subtract)),
        def("multiply(other)", |call| apply(call, Arithmetic::Multiply)),
        def("divide(other, scale?, rounding?)", divide),
        def("remainder(other)", |call| apply(call, Arithmetic::Remainder)),
        def("pow(n)", |call| apply(call, Arithmetic::Power)),
        def("negate()", |call| Ok(own(call)?.negate().into())),
        def("abs()", |call| own(call).map(|own| if own.signum() < 0 { own.negate() } else { own }.into())),
        def("min(other)", |call| choose(call, |own, other| own.compare(other).is_le())),
        def("max(other)", |call| choose(call, |own, other| own.compare(other).is_ge())),
        def("compareTo(other)", |call| Ok(Value::Int(own(call)?.compare(&argument(call)?) as i32))),
        def("signum()", |call| Ok(own(call)?.signum().into())),
        def("scale()", |call| Ok(Value::Int(own(call)?.scale() as i32))),
        def("precision()", |call| Ok(own(call)?.precision().into())),
        def("setScale(scale, rounding?)", |call| {
            let rounding = call.arguments.get(1).map_or(Ok("UNNECESSARY"), rounding)?;
            Ok(own(call)?.with_scale(places(call, 0)?, rounding)?.into())
        }),
        def("stripTrailingZeros()", |call| {
            let own = own(call)?;
            Ok(own.with_fewest_digits(if own.signum() == 0 { 0 } else { -(DECIMAL_DIGITS as i64) })?.into())
        }),
        def("movePointLeft(n)", |call| Ok(own(call)?.move_point(-places(call, 0)?)?.into())),
        def("movePointRight(n)", |call| Ok(own(call)?.move_point(places(call, 0)?)?.into())),
        def("toPlainString()", |call| Ok(own(call)?.to_plain().into())),
        def("intValue()", |call| own(call)?.with_scale(0, "DOWN")?.to_number().truncate().map(Value::Int)),
        def("longValue()", |call| own(call)?.with_scale(0, "DOWN")?.to_number().truncate().map(Value::Long)),
    ],
};

/// `#decimal`.
pub fn exact<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    if call.arguments[0].is_null() {
        return Ok(Value::Null);
    }
    let mut decimal = argument(call)?;
    decimal.divides_exactly = true;
    Ok(decimal.into())
}

fn own(call: &Call) -> Result<Decimal> {
    Decimal::of(&call.target)
}

fn argument(call: &Call) -> Result<Decimal> {
    Decimal::of(&call.arguments[0])
}

fn places(call: &Call, index: usize) -> Result<i64> {
    call.whole::<i32>(index).map(i64::from)
}

fn apply<'a>(call: &Call, operator: Arithmetic) -> Result<Value<'a>> {
    own(call)?.apply(operator, &argument(call)?).map(Value::from)
}

fn choose<'a>(call: &Call, is_own: fn(&Decimal, &Decimal) -> bool) -> Result<Value<'a>> {
    let (own, mut other) = (own(call)?, argument(call)?);
    other.divides_exactly |= own.divides_exactly;
    Ok(if is_own(&own, &other) { own } else { other }.into())
}

fn divide<'a>(call: &Call) -> Result<Value<'a>> {
    let (own, divisor) = (own(call)?, argument(call)?);
    let quotient = match &call.arguments[1..] {
        [] => own.divide_exactly(&divisor),
        // Java takes this number for a rounding, and whoever writes it on `#decimal` means the scale.
        [Value::Int(_)] if own.divides_exactly => fail!("say how to round, as in x.divide(y, 2, 'HALF_UP')"),
        [mode] => own.divide(&divisor, own.scale(), rounding(mode)?),
        [_, mode, ..] => own.divide(&divisor, places(call, 1)?, rounding(mode)?),
    };
    quotient.map(Value::from)
}

fn mode<'a>(index: usize) -> Result<Value<'a>> {
    Ok(Object::Constant("RoundingMode", ROUNDINGS[index]).into())
}

fn rounding(value: &Value) -> Result<&'static str> {
    let by_number = value.as_i64().and_then(|number| ROUNDINGS.get(usize::try_from(number).ok()?));
    let found = by_number.or_else(|| ROUNDINGS.iter().find(|name| name.eq_ignore_ascii_case(&value.to_text())));
    found.copied().map_or_else(|| fail!("expected one of {}, found {}", ROUNDINGS.join(", "), value.describe()), Ok)
}
