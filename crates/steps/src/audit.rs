use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::{Message, RecordError, Rejection, Type, change, id, json};
use serde_json::Value;

pub static AUDIT: AppSpec = AppSpec::new(
    "audit",
    Role::Processor,
    "Turns each change of a row, a delete too, into a plain record that says what has happened.",
    |_| Ok(App::processor(Audit)),
);

#[derive(Clone)]
struct Audit;

impl Processor for Audit {
    fn unchanged(&self) -> Unchanged {
        Unchanged::KEY
    }

    fn payload_type(&self) -> Option<Type> {
        Type::from_header(TYPES.as_bytes())
    }

    fn takes_truncations(&self) -> bool {
        true
    }

    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let (key, record) = (bare_key(&message), &mut message.record);
        let text = |bytes: Option<&[u8]>| Value::from(bytes.map(String::from_utf8_lossy)).to_string();
        if record.headers.get(change::OPERATION).is_none() {
            let reason = "the record is no change of a row; read from `postgres-cdc`, or give --envelope=debezium";
            return Err(Rejection::new(reason).into());
        }
        let row = match record.value.as_deref().filter(|_| !change::is_truncation(record)) {
            Some(row) => {
                str::from_utf8(row).ok().and_then(json::read_value).ok_or(Rejection::new("the row is not JSON"))?
            }
            None => "null",
        };
        let (later, mut columns) = (change::read_later(record), Vec::new());
        let without_later = (!later.is_empty() && json::read_object(row.as_bytes(), &mut columns).is_ok())
            .then(|| json::object(columns.iter().filter(|(name, _)| later.iter().all(|field| field != name))));
        let row = without_later.as_deref().unwrap_or(row);
        let time = record.timestamp.and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
        let fields = [
            ("change_id", Value::from(id::of(record)).to_string()),
            ("changed_at", Value::from(time.map(|time| format!("{time:.3}"))).to_string()),
            ("operation", text(record.headers.get(change::OPERATION))),
            ("schema_name", text(record.headers.get(change::SCHEMA))),
            ("table_name", text(record.headers.get(change::TABLE))),
            ("row_key", Value::from(key).to_string()),
            ("row_data", text(Some(row.as_bytes()).filter(|_| row != "null"))),
        ];
        let fields = fields.each_ref().map(|(name, json)| ((*name).into(), json.as_str()));
        record.value = Some(json::object(&fields).into());
        // What follows must not take it for a change any more.
        record.headers.remove(&change::ALL);
        record.headers.set(Type::HEADER, TYPES.as_bytes());
        context.emit(message);
        Ok(())
    }
}

/// Inside a sink, a key of one column is an object with that column's name. The result must not depend on where the step runs.
fn bare_key(Message { record, types, .. }: &Message) -> Option<String> {
    let (key, mut columns) = (record.key.as_deref()?, Vec::new());
    let is_named = types.key.is_some() && json::read_object(key, &mut columns).is_ok();
    Some(match &columns[..] {
        [(_, only)] if is_named => json::read_string(only).unwrap_or((*only).into()).into_owned(),
        _ => String::from_utf8_lossy(key).into_owned(),
    })
}

/// The row is a JSON document in a string, so that the changes of all tables have one shape.
const TYPES: &str = concat!(
    r#"{"change_id":"text","changed_at":"timestamptz(3)","operation":"text","schema_name":"text","#,
    r#""table_name":"text","row_key":"text","row_data":"json"}"#
);
