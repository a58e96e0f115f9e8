//! Fills the columns of one table's rows from messages.

use std::borrow::Cow;

use indexmap::IndexSet;
use leat_core::json::{self, Field, KeyPart, loose};
use leat_core::{Message, Type, change};
use leat_expr::{Expression, Value};

use super::{MAX_UNKNOWN_FIELDS, Row};
use crate::columns::Source;
use crate::convert::{Cell, Misfit, convert_as};
use crate::datum::Datum;
use crate::mapping::{ByName, FieldSource, Mapping, PAYLOAD};
use crate::options::JdbcOptions;
use crate::pgcopy::{self, LineFormat};
use crate::table::ColumnKind;
use crate::tables::Elements;

/// Reads the rows of one table.
pub(super) struct Reader<'a, 's> {
    pub settings: &'s JdbcOptions,
    pub mapping: &'a Mapping,
    pub table: usize,
    pub text_holds_nul: bool,
    pub reads_fields: bool,
    pub fields: Vec<Field<'a>>,
    /// Where each field of the last document went. The next mostly has the same fields in the same order.
    pub last_places: Vec<(Cow<'a, str>, &'a FieldSource)>,
    /// How many cells the last row had.
    pub width: usize,
    pub unknown_fields: IndexSet<Cow<'a, str>>,
    pub stray_key: Option<usize>,
}

impl<'a> Reader<'a, '_> {
    /// `None` for a delete while its table is yet to be created.
    pub fn row(&mut self, entry: usize, message: &'a Message) -> Result<Option<Row<'a>>, String> {
        if change::is_truncation(&message.record) {
            return self.truncation(entry, message);
        }
        let deletes = self.settings.deletes(message)?;
        let payload = message.record.value.as_deref().filter(|_| !deletes);
        let mut row = Row { cells: Vec::with_capacity(self.width), ..Row::new(entry, self.table, payload.is_none()) };
        match payload {
            None if !self.settings.upserts => {
                return Err("the record is a tombstone, and only --mode=upsert deletes rows".into());
            }
            _ if !self.mapping.table.exists() && !self.settings.initializes => {
                return Err(format!("there is no table {}; create it, or add --initialize", self.mapping.table));
            }
            None if !self.mapping.table.exists() => return Ok(None),
            None if message.is_tombstone() => self.fill_tombstone(&mut row, message)?,
            None => self.fill_delete(&mut row, message)?,
            Some(_) if !self.mapping.table.exists() => {
                let lacks_key =
                    self.settings.upserts && self.settings.key_columns.is_empty() && message.types.key.is_none();
                let cause = if lacks_key {
                    "a record with no key; name that in --key-columns"
                } else {
                    "this payload's JSON fields"
                };
                return Err(format!("the table does not exist yet, and cannot be made from {cause}"));
            }
            Some(payload) => {
                let unavailable = change::unavailable(&message.record);
                self.fill(&mut row, message, payload, &unavailable)?;
                self.leave_out(&mut row, &unavailable)?;
            }
        }
        if self.settings.upserts {
            self.check_key_of_change(message)?;
            self.complete_key(&mut row, message)?;
            row.key_change = change::key_change(&message.record);
            row.id = self.settings.id_column.as_ref().and_then(|_| leat_core::id::of(&message.record));
        }
        row.cells.sort_unstable_by_key(|(column, _)| *column);
        if let Some([(column, _), _]) = row.cells.array_windows().find(|[(left, _), (right, _)]| left == right) {
            return Err(format!("two fields match the column {}, which is ambiguous", self.name(*column)));
        }
        if let Some(version) = self.mapping.version.filter(|&version| !row.is_delete && !row.has_value(version)) {
            return Err(format!("the record has no value for the version column {}", self.name(version)));
        }
        self.width = row.cells.len();
        Ok(Some(row))
    }

    /// A delete with no key, which removes every row.
    fn truncation(&self, entry: usize, message: &Message) -> Result<Option<Row<'a>>, String> {
        let cause = if !self.settings.deletes_on_truncate {
            "only --on-truncate=delete empties a table"
        } else if message.record.headers.get(change::UNORDERED).is_some() {
            "later changes may be written already, as it is a replay or has passed a topic of several partitions"
        } else {
            return Ok(self.mapping.table.exists().then(|| Row::new(entry, self.table, true)));
        };
        Err(format!(
            "the source table was truncated, and {cause}. Delete the rows from before this record yourself, and then \
             discard it"
        ))
    }

    /// A step may have put null in place of such a field, so its cell is taken out too.
    fn leave_out(&self, row: &mut Row<'a>, unavailable: &[String]) -> Result<(), String> {
        for field in unavailable {
            let mut columns = if let FieldSource::Columns(columns) = self.mapping.place(field) {
                columns.clone()
            } else {
                Vec::new()
            };
            for (column, source) in &self.mapping.named {
                match source {
                    Source::Payload => {
                        return Err(format!(
                            "the change event leaves out the unchanged value of `{field}`, which a column for the whole \
                             payload cannot keep. Fill a table by name, with --columns=*"
                        ));
                    }
                    _ if source.is_within(field) => columns.push(*column),
                    _ => {}
                }
            }
            if !columns.is_empty() && !self.settings.upserts {
                return Err(change::no_earlier_value(field).reason);
            }
            row.cells.retain(|(column, _)| !columns.contains(column));
            row.unavailable.extend(columns);
        }
        Ok(())
    }

    fn fill(
        &mut self,
        row: &mut Row<'a>,
        message: &'a Message,
        payload: &'a [u8],
        unavailable: &[String],
    ) -> Result<(), String> {
        if self.reads_fields {
            match message.types.read_object(payload, &mut self.fields) {
                Ok(()) => self.fill_from_fields(row, message.types.payload.as_deref())?,
                Err(_) if self.mapping.by_name == ByName::OrPayload => {
                    let column = self.mapping.table.find(PAYLOAD).ok_or_else(|| self.cannot_add(PAYLOAD))?;
                    self.put(row, column, Datum::Bytes(payload.into()), None)?;
                }
                Err(_) if let Some(format) = &self.settings.lines => self.fill_from_line(row, format, payload)?,
                Err(cause) => return Err(format!("the payload is not a JSON object: {cause}")),
            }
        }
        let mut is_empty = row.cells.is_empty();
        for (column, source) in &self.mapping.named {
            let datum = match source {
                Source::Field(_) | Source::Parent(_) => continue,
                Source::Payload => Datum::Bytes(payload.into()),
                _ if unavailable.iter().any(|field| source.is_within(field)) => continue,
                Source::Expression(expression) => match self.evaluate(*column, expression, message)? {
                    // As with a column that is filled by name, what the record leaves out stays as it is.
                    Datum::Null if self.settings.upserts && expression.misses_a_field(message) => continue,
                    datum => datum,
                },
                Source::RecordId => {
                    let id = leat_core::id::of(&message.record);
                    Datum::Text(id.ok_or("the record has no leat_id header to store in --id-column")?.into())
                }
            };
            is_empty &= matches!(source, Source::RecordId);
            self.put(row, *column, datum, source.type_in(message.types.payload.as_deref()))?;
        }
        if is_empty {
            return Err(format!("no field of the payload matches a column to fill in {}", self.mapping.table));
        }
        Ok(())
    }

    fn fill_from_fields(&mut self, row: &mut Row<'a>, payload_type: Option<&Type>) -> Result<(), String> {
        for at in 0..self.fields.len() {
            let (name, json) = &self.fields[at];
            if self.last_places.get(at).is_none_or(|(last, _)| last != name) {
                self.last_places.truncate(at);
                self.last_places.push((name.clone(), self.mapping.place(name)));
            }
            match self.last_places[at].1 {
                FieldSource::Columns(columns) => {
                    for &column in columns {
                        let datum = Datum::from_json(json).map_err(|e| self.misfit(column, Misfit::of_encoding(e)))?;
                        self.put(
                            row,
                            column,
                            datum,
                            payload_type.and_then(|it| it.field_at(at, name)).map(|it| &**it),
                        )?;
                    }
                }
                FieldSource::Ambiguous => {
                    return Err(format!("the field {name:?} matches several columns; spell it as one of them"));
                }
                FieldSource::Unwanted => {}
                // The schema gives it a type, so it gets its column before it has a value.
                FieldSource::Unknown
                    if *json == "null"
                        && self.settings.evolves
                        && self.mapping.by_name != ByName::No
                        && payload_type.is_some_and(|it| it.field_at(at, name).is_some()) =>
                {
                    self.note_unknown(name.clone());
                }
                FieldSource::Unknown | FieldSource::Generated
                    if self.mapping.by_name == ByName::No || *json == "null" => {}
                FieldSource::Generated => {
                    return Err(format!(
                        "the database computes the column {name}, so the field's value cannot be stored. To leave the \
                         field out, add -{name} to --columns=*"
                    ));
                }
                FieldSource::Unknown if self.settings.evolves => return Err(self.cannot_add(name)),
                FieldSource::Unknown if self.settings.rejects_unknown_fields => {
                    return Err(format!("{} has no column for the field {name:?}", self.mapping.table));
                }
                FieldSource::Unknown => {
                    row.ignored_fields += 1;
                    self.note_unknown(name.clone());
                }
            }
        }
        Ok(())
    }

    fn fill_from_line(&self, row: &mut Row<'a>, format: &LineFormat, payload: &[u8]) -> Result<(), String> {
        let (values, columns) = (format.split(payload)?, &self.mapping.named);
        if columns.is_empty() || !columns.iter().all(|(_, source)| matches!(source, Source::Field(_))) {
            return Err("the payload is a line, for which --columns must be plain names".to_owned());
        } else if values.len() != columns.len() {
            return Err(format!("--columns names {} values, and the line has {}", columns.len(), values.len()));
        }
        columns.iter().zip(values).try_for_each(|((column, _), value)| {
            self.put(row, *column, pgcopy::datum(value, &self.mapping.table.columns[*column].kind), None)
        })
    }

    fn note_unknown(&mut self, field: Cow<'a, str>) {
        if self.unknown_fields.len() < MAX_UNKNOWN_FIELDS {
            self.unknown_fields.insert(field);
        }
    }

    /// A column whose expression needs the payload, or gives null, is left to the record's key.
    fn fill_tombstone(&self, row: &mut Row<'a>, message: &'a Message) -> Result<(), String> {
        for (column, source) in self.mapping.named.iter().filter(|(column, _)| self.mapping.key.contains(column)) {
            let Source::Expression(expression) = source else { continue };
            match self.evaluate(*column, expression, message) {
                _ if expression.needs_payload() => {}
                Err(_) if expression.reads_payload() => {}
                Ok(Datum::Null) => {}
                datum => self.put(row, *column, datum?, None)?,
            }
        }
        Ok(())
    }

    /// Only the key and the version are read, so that nothing else in the record can keep its row from being deleted.
    fn fill_delete(&mut self, row: &mut Row<'a>, message: &'a Message) -> Result<(), String> {
        let (mapping, payload) = (self.mapping, message.record.value.as_deref().unwrap_or_default());
        let is_needed = |column: &usize| mapping.key.contains(column) || mapping.version == Some(*column);
        if self.reads_fields && message.types.read_object(payload, &mut self.fields).is_ok() {
            self.fields.retain(
                |(name, _)| matches!(mapping.place(name), FieldSource::Columns(all) if all.iter().any(is_needed)),
            );
            self.fill_from_fields(row, message.types.payload.as_deref())?;
        }
        for (column, source) in mapping.named.iter().filter(|(column, _)| is_needed(column)) {
            let datum = match source {
                Source::Expression(expression) => self.evaluate(*column, expression, message)?,
                Source::Payload => Datum::Bytes(payload.into()),
                _ => continue,
            };
            self.put(row, *column, datum, source.type_in(message.types.payload.as_deref()))?;
        }
        row.cells.retain(|(_, cell)| *cell != Cell::Null);
        row.version_of_delete = mapping.version.and_then(|column| row.get(column)).cloned();
        row.cells.retain(|(column, _)| mapping.key.contains(column));
        Ok(())
    }

    /// In the reader of a child's table. `linked` is the parent's table, and the columns of it that the links copy.
    pub fn add_children(
        &mut self,
        parent: &mut Row<'a>,
        (of_parent, linked): (&Mapping, &[usize]),
        elements: &'a Elements,
        replaces: bool,
    ) -> Result<(), String> {
        let Some(elements) = elements.as_ref()? else { return Ok(()) };
        let mut link = Row::new(parent.entry, self.table, true);
        for (own, &linked) in self.mapping.links().zip(linked).filter(|_| replaces || !elements.is_empty()) {
            let column = &of_parent.table.columns[linked];
            let lacking =
                || format!("the record has no value for {}, which links the row to its children", column.name);
            match parent.get(linked).filter(|cell| **cell != Cell::Null).ok_or_else(lacking)?.clone() {
                cell if column.kind == self.mapping.table.columns[own].kind => link.cells.push((own, cell)),
                Cell::Bare(text) => self.put(&mut link, own, Datum::Number(text), None)?,
                Cell::Text(text) => self.put(&mut link, own, Datum::Text(text), None)?,
                cell => link.cells.push((own, cell)),
            }
        }
        link.cells.sort_unstable_by_key(|(column, _)| *column);
        for (element, number) in elements.iter().zip(1..) {
            let table = &self.settings.table.table.text;
            let located = |cause| format!("row {number} of {table}: {cause}");
            let Some(mut row) = self.row(parent.entry, element).map_err(located)? else { continue };
            row.cells.extend(link.cells.iter().cloned());
            row.cells.sort_unstable_by_key(|(column, _)| *column);
            parent.children.push(row);
        }
        parent.children.extend((replaces && self.mapping.table.exists()).then_some(link));
        Ok(())
    }

    /// A source table may get another primary key. Its rows would then overwrite each other under the old one.
    fn check_key_of_change(&self, Message { record, types, .. }: &Message) -> Result<(), String> {
        let (own, of_source) = (&self.mapping.key, types.key.as_ref().map_or(&[][..], |key| key.fields()));
        let is_outside = |name: &str| own.iter().all(|&column| !self.fills(name, column));
        // A step may have given the column another name.
        let is_in_row = |name: &str| match &types.payload {
            Some(row) => row.fields().iter().any(|(field, _)| field == name),
            None => of_source.len() > own.len(),
        };
        if !self.settings.key_columns.is_empty()
            || !of_source.iter().any(|(name, _)| is_outside(name) && is_in_row(name))
            || [change::KEY_COLUMNS, change::OPERATION].iter().any(|header| record.headers.get(header).is_none())
        {
            return Ok(());
        }
        Err(format!(
            "the source's key is ({}), and this table's is ({}), so two rows could become one. Give the table that primary key, \
             or name its own in --key-columns",
            of_source.iter().map(|(name, _)| &**name).collect::<Vec<_>>().join(", "),
            own.iter().map(|&column| self.name(column)).collect::<Vec<_>>().join(", "),
        ))
    }

    /// Key columns that are still absent come from the record's key.
    fn complete_key(&mut self, row: &mut Row<'a>, message: &'a Message) -> Result<(), String> {
        let (mapping, key) = (self.mapping, message.record.key.as_deref());
        for (index, &column) in mapping.key.iter().enumerate() {
            match (key, row.get(column)) {
                (Some(key), None) => {
                    let its_type = self.key_type(message, column);
                    self.key_part(key, index)?.map_or(Ok(()), |datum| self.put(row, column, datum, its_type))?;
                }
                (Some(key), Some(cell)) if self.stray_key.is_none() && !self.is_computed(column) => {
                    let (part, kind) = (self.key_part(key, index).ok().flatten(), &mapping.table.columns[column].kind);
                    let of_key = part.and_then(|datum| {
                        convert_as(datum, self.key_type(message, column), kind, self.settings.fraction).ok()
                    });
                    self.stray_key = (of_key.as_ref() != Some(cell)).then_some(row.entry);
                }
                _ => {}
            }
            if !row.has_value(column) {
                let name = self.name(column);
                return Err(format!("neither the payload nor the record's key has a value for the key column {name}"));
            }
        }
        Ok(())
    }

    /// Whether a tombstone gets this column from the same expression as a row does.
    fn is_computed(&self, column: usize) -> bool {
        let is_its_source = |(named, source): &(usize, Source)| {
            *named == column && matches!(source, Source::Expression(expression) if !expression.needs_payload())
        };
        self.mapping.named.iter().any(is_its_source)
    }

    /// What a record's key has for a column of the table's key.
    fn key_part(&self, key: &'a [u8], index: usize) -> Result<Option<Datum<'a>>, String> {
        let (mapping, column) = (self.mapping, self.mapping.key[index]);
        let datum = |part| match part {
            KeyPart::Json(json) => Datum::from_json(json),
            KeyPart::Text(text) => Ok(Datum::Text(text)),
            KeyPart::Untyped(bytes) => Ok(Datum::Bytes(bytes.into())),
        };
        json::key_part(key, (index, mapping.key.len()), |name| self.fills(name, column))?.map(datum).transpose()
    }

    fn key_type<'m>(&self, message: &'m Message, column: usize) -> Option<&'m Type> {
        let mut fields = message.types.key.as_ref()?.fields().iter();
        fields.find(|(name, _)| self.fills(name, column)).map(|(_, its_type)| &**its_type)
    }

    /// Whether a field of the record's key is the one for this column.
    fn fills(&self, name: &str, column: usize) -> bool {
        match self.mapping.place(name) {
            FieldSource::Columns(columns) => columns.contains(&column),
            _ => loose(name) == loose(&self.mapping.table.columns[column].name),
        }
    }

    fn evaluate(&self, column: usize, expression: &'a Expression, message: &'a Message) -> Result<Datum<'a>, String> {
        let failed = |cause: String| format!("column {}: {cause}", self.name(column));
        let takes_json = matches!(self.mapping.table.columns[column].kind, ColumnKind::Json(_));
        Ok(match expression.evaluate(message).map_err(|error| failed(error.to_string()))? {
            Value::Null => Datum::Null,
            // To an expression a JSON payload is a string, and so is whatever is made from it.
            Value::Text(text) if takes_json && json::read_value(&text).is_some_and(|v| v.starts_with(['{', '['])) => {
                Datum::Json(leat_core::without_bom(&text).to_owned().into())
            }
            Value::Text(text) => Datum::Text(text),
            Value::Bytes(bytes) => Datum::Bytes(bytes),
            other => {
                let json = other.to_json().map_err(|error| failed(error.to_string()))?;
                Datum::from_json(json.trim()).map_err(failed)?.into_owned()
            }
        })
    }

    fn put(&self, row: &mut Row<'a>, index: usize, datum: Datum<'a>, its_type: Option<&Type>) -> Result<(), String> {
        let column = &self.mapping.table.columns[index];
        let cell = convert_as(datum, its_type, &column.kind, self.settings.fraction).and_then(|cell| match cell {
            Cell::Text(text) if !self.text_holds_nul && text.as_bytes().contains(&0) => {
                Err(Misfit::of_encoding("this database's text cannot hold the character U+0000"))
            }
            // MySQL would store the current time.
            Cell::Null if column.is_not_null && matches!(column.kind, ColumnKind::Timestamp { .. }) => {
                Err(Misfit { state: "23502", reason: "the value is null, and the column is NOT NULL".into() })
            }
            cell => Ok(cell),
        });
        row.cells.push((index, cell.map_err(|misfit| self.misfit(index, misfit))?));
        Ok(())
    }

    fn misfit(&self, column: usize, Misfit { state, reason }: Misfit) -> String {
        let column = &self.mapping.table.columns[column];
        format!("column {} ({}): {reason} (SQLSTATE {state})", column.name, column.declared_type)
    }

    fn cannot_add(&self, field: &str) -> String {
        let (table, limit) = (&self.mapping.table, self.settings.max_columns);
        format!(
            "{table} has no column for {field:?}, and --evolve cannot add this record's fields: each needs a name of \
             1 to 63 bytes that the database allows, and the table may have at most {limit} columns (--max-columns)"
        )
    }

    fn name(&self, column: usize) -> &str {
        &self.mapping.table.columns[column].name
    }
}
