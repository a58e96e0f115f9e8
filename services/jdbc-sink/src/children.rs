//! The `--child` option: further tables, which get a row for each element of a list in the record.

use leat_core::options::FromOption;
use leat_core::{Message, Record, Type, Types, change};
use leat_expr::{Expression, Value};

use crate::columns::{self, Columns, Source};
use crate::options::JdbcOptions;
use crate::table::{Name, TableName};

const SHAPE: &str = "write TABLE:EXPRESSION,COLUMN=PARENT_COLUMN, such as order_items:payload.line_items,order_id=id";

pub struct Child {
    pub elements: Expression,
    /// For its own table. Each column that links it to its parent has a [`Source::Parent`].
    pub options: JdbcOptions,
}

impl Child {
    /// `text` has semicolons between them.
    pub fn parse_all(text: &str, parent: &JdbcOptions) -> Result<Vec<Self>, String> {
        let items = columns::split(text, ';');
        let children = items.iter().filter(|item| !item.trim().is_empty()).map(|item| Self::parse(item, parent));
        let children = children.collect::<Result<Vec<_>, _>>()?;
        // Each would delete the rows of the other.
        let mut tables = vec![&parent.table];
        for table in children.iter().map(|child| &child.options.table) {
            if tables
                .iter()
                .any(|known| known.schema == table.schema && known.table.text.eq_ignore_ascii_case(&table.table.text))
            {
                return Err(format!("the table {} is named twice", table.table.text));
            }
            tables.push(table);
        }
        Ok(children)
    }

    fn parse(text: &str, parent: &JdbcOptions) -> Result<Self, String> {
        let (table, rest) = text.split_once(':').ok_or(SHAPE)?;
        let items = columns::split(rest, ',');
        let (elements, items) = items.split_first().ok_or(SHAPE)?;
        let mut columns = Columns { named: Vec::new(), has_star: true, left_out: Vec::new() };
        for item in items {
            match item.split_once('=').filter(|(column, _)| !column.contains(':')) {
                Some((own, parents)) => {
                    columns.named.push((Name::from_option(own)?, Source::Parent(Name::from_option(parents)?.text)));
                }
                None => columns.add(item)?,
            }
        }
        let TableName { schema, table } = TableName::from_option(table)?;
        let table = TableName { schema: schema.or(parent.table.schema.clone()), table };
        let child = Self {
            elements: Expression::parse_with_bare_fields(elements).map_err(|fault| fault.to_string())?,
            options: parent.of_child(table, columns),
        };
        if child.links().next().is_some() { Ok(child) } else { Err(format!("nothing links it to its parent; {SHAPE}")) }
    }

    /// Each of its own columns that has the value of one of its parent's, and the name of that.
    pub fn links(&self) -> impl Iterator<Item = (&Name, &str)> {
        self.options.columns.iter().flat_map(|columns| &columns.named).filter_map(|(own, source)| match source {
            Source::Parent(parents) => Some((own, parents.as_str())),
            _ => None,
        })
    }

    /// A message for each of its rows. `None` if the record does not say, so that an upsert leaves them as they are.
    pub fn messages(&self, parent: &Message) -> Result<Option<Vec<Message>>, String> {
        let source = Source::Expression(self.elements.clone());
        if change::unavailable(&parent.record).iter().any(|field| source.is_within(field)) {
            return Ok(None);
        }
        let failed = |error| format!("--child {}: {error}", self.options.table.table.text);
        let value = self.elements.evaluate(parent).map_err(failed)?;
        if value.is_null() && self.elements.misses_a_field(parent) {
            return Ok(None);
        }
        let mut headers = parent.record.headers.clone();
        headers.remove(&[change::UNAVAILABLE]);
        let payload_type = match source.type_in(parent.types.payload.as_deref()) {
            Some(Type::Array(element)) => Some(element.clone()),
            other => other.cloned().map(Into::into),
        };
        let types = Types { payload: payload_type.filter(|it| matches!(**it, Type::Record(_))), ..Types::default() };
        let message = |element: &Value| {
            let json = element.to_json().map_err(failed)?;
            let json = if json.starts_with('{') { json } else { format!(r#"{{"value":{json}}}"#) };
            let record = Record { value: Some(json.into()), headers: headers.clone(), ..parent.record.clone() };
            Ok(Message { record, types: types.clone(), origin: parent.origin.clone(), ..Message::default() })
        };
        let elements = match value.elements().map_err(failed)? {
            Some(elements) => elements,
            None if value.is_null() || value.type_name() == "Map" => vec![value],
            None => {
                let (table, found) = (&self.options.table.table.text, value.type_name());
                return Err(format!(
                    "--child {table} needs a list or an object, not {found}; for JSON text use #fromJson"
                ));
            }
        };
        elements.iter().filter(|element| !element.is_null()).map(message).collect::<Result<_, _>>().map(Some)
    }
}
