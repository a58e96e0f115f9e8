//! From the type of a column to that of its values in a record.

use std::collections::HashMap;
use std::sync::Arc;

use leat_core::Type;

use super::Connection;
use crate::Error;

/// The OID of a type, and its modifier, such as a precision.
pub type TypeId = (u32, i32);

#[derive(Default)]
pub struct Types(HashMap<TypeId, Arc<Type>>);

impl Types {
    /// A type that Leat has no other word for is text, in PostgreSQL's own spelling. So is one that has been dropped.
    pub async fn get(&mut self, connection: &mut Connection, id @ (oid, modifier): TypeId) -> Result<Arc<Type>, Error> {
        if let Some(known) = self.0.get(&id) {
            return Ok(known.clone());
        }
        // The walk goes through domains and arrays to the type that writes the value. Money has the scale of the
        // server's currency. An array of boxes has another separator, and `int2vector` no braces.
        let sql = format!(
            "WITH RECURSIVE walk AS (
               SELECT {oid}::oid AS type, {modifier} AS modifier, false AS is_array, 0 AS depth
               UNION ALL
               SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                 CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_array OR typtype <> 'd', depth + 1
               FROM walk JOIN pg_type ON pg_type.oid = type
               WHERE typtype = 'd' OR typoutput = 'array_out'::regproc AND typdelim = ',' AND NOT is_array)
             SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END,
               CASE typname WHEN 'money' THEN scale('0'::money::numeric) ELSE modifier END, is_array
             FROM walk JOIN pg_type ON pg_type.oid = type ORDER BY depth DESC LIMIT 1"
        );
        let its_type = match connection.query(&sql).await?.first().map(Vec::as_slice) {
            Some([name, modifier, is_array]) => {
                let element = named(name, modifier.parse().unwrap_or(-1));
                if is_array == "t" { Type::Array(element.into()) } else { element }
            }
            _ => Type::Text,
        };
        Ok(self.0.entry(id).or_insert(its_type.into()).clone())
    }
}

fn named(name: &str, modifier: i32) -> Type {
    let digits = u8::try_from(modifier).unwrap_or(6);
    match name {
        "bool" => Type::Boolean,
        "int2" => Type::Integer { bytes: 2 },
        "int4" => Type::Integer { bytes: 4 },
        "int8" | "oid" => Type::Integer { bytes: 8 },
        "float4" => Type::Float { is_single: true },
        "float8" => Type::Float { is_single: false },
        // After a header of four, the precision is in the upper half, and the scale in the lowest 11 bits with a sign.
        "numeric" if modifier >= 4 => {
            let (precision, scale) = ((modifier - 4) >> 16, (((modifier - 4) & 0x7ff) ^ 1024) - 1024);
            Type::Decimal { precision: precision.try_into().ok(), scale: Some(scale) }
        }
        "numeric" => Type::Decimal { precision: None, scale: None },
        "money" => Type::Decimal { precision: Some(19), scale: Some(modifier) },
        "bytea" => Type::Bytes,
        "bit" | "varbit" => Type::Bits,
        "uuid" => Type::Uuid,
        "json" | "jsonb" => Type::JsonText,
        "date" => Type::Date,
        "time" => Type::Time { digits },
        "timetz" => Type::TimeWithOffset,
        "timestamp" => Type::Timestamp { digits, has_zone: false },
        "timestamptz" => Type::Timestamp { digits, has_zone: true },
        "interval" => Type::Interval,
        _ => Type::Text,
    }
}
