//! Writes JSON objects as Parquet. Every field is optional, and a list has the three levels that the format specifies.
//!
//! It uses the column writers of the `parquet` crate, and not Arrow, which would add several megabytes to the image.

use std::io::Write;
use std::sync::Arc;

use bytes::BytesMut;
use indexmap::IndexMap;
use leat_core::json;
use parquet::basic::{self, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DoubleType, FixedLenByteArray, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};

use super::columns::{Column, find_field};
use super::options::Compression;
use super::scalar::{Cell, Scalar};

/// A row group is in memory until it is complete. It ends at so much JSON, or so many values.
const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_VALUES: usize = 2 << 20;

pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    root: Node,
    leaves: Vec<Leaf>,
    bytes: usize,
    rows: usize,
}

/// A column, with the indexes of its leaves.
struct Node {
    leaves: std::ops::Range<usize>,
    kind: Kind,
}

enum Kind {
    Leaf(Scalar),
    List(Box<Node>),
    Group(IndexMap<String, Node>),
}

/// The values of one column in a row group. Only the list for its type is used.
#[derive(Default)]
struct Leaf {
    scalar: Option<Scalar>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    booleans: Vec<bool>,
    ints: Vec<i32>,
    longs: Vec<i64>,
    floats: Vec<f32>,
    doubles: Vec<f64>,
    decimals: Vec<FixedLenByteArray>,
    /// All byte strings, and where each ends.
    bytes: BytesMut,
    ends: Vec<usize>,
}

/// How many optional or repeated ancestors a value has, which list it continues, and how many lists it is in.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    lists: i16,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(output: W, columns: &Column, compression: Compression) -> Result<Self> {
        let mut leaves = Vec::new();
        let (root, its_type) = node("record", columns, &mut leaves)?
            .ok_or_else(|| ParquetError::General("there are no columns".into()))?;
        let schema = Type::group_type_builder("record").with_fields(its_type.get_fields().to_vec()).build()?;
        let codec = match compression {
            Compression::None => basic::Compression::UNCOMPRESSED,
            Compression::Gzip => basic::Compression::GZIP(Default::default()),
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            Compression::Snappy => basic::Compression::SNAPPY,
        };
        let properties = WriterProperties::builder().set_compression(codec).build();
        Ok(Self {
            file: SerializedFileWriter::new(output, schema.into(), properties.into())?,
            root,
            leaves,
            bytes: 0,
            rows: 0,
        })
    }

    /// The columns must hold it.
    pub fn write(&mut self, json: &str) -> Result<()> {
        // The root is not optional, so it starts one level lower.
        self.root.shred(json, Levels { definition: -1, ..Levels::default() }, &mut self.leaves)?;
        (self.bytes, self.rows) = (self.bytes + json.len(), self.rows + 1);
        let values = || self.leaves.iter().map(|leaf| leaf.definitions.len()).sum::<usize>();
        if self.bytes >= ROW_GROUP_BYTES || values() >= ROW_GROUP_VALUES {
            self.end_row_group()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<W> {
        if self.rows > 0 {
            self.end_row_group()?;
        }
        self.file.into_inner()
    }

    fn end_row_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for leaf in &mut self.leaves {
            let Some(mut column) = group.next_column()? else { break };
            std::mem::replace(leaf, Leaf { scalar: leaf.scalar, ..Leaf::default() }).write(&mut column)?;
            column.close()?;
        }
        (self.bytes, self.rows) = (0, 0);
        group.close().map(drop)
    }
}

/// `None` for a column that has had no value to give it a type.
fn node(name: &str, column: &Column, leaves: &mut Vec<Leaf>) -> Result<Option<(Node, TypePtr)>> {
    let (first, group) = (leaves.len(), |name| Type::group_type_builder(name).with_repetition(Repetition::OPTIONAL));
    let (kind, its_type) = match column {
        Column::Unknown => return Ok(None),
        Column::Scalar(scalar) => {
            leaves.push(Leaf { scalar: Some(*scalar), ..Leaf::default() });
            (Kind::Leaf(*scalar), primitive(name, *scalar)?)
        }
        Column::List(element) => {
            let Some((element, its_type)) = node("element", element, leaves)? else { return Ok(None) };
            let list = group("list").with_repetition(Repetition::REPEATED).with_fields(vec![its_type]).build()?;
            (
                Kind::List(element.into()),
                group(name).with_logical_type(Some(LogicalType::List)).with_fields(vec![list.into()]).build()?,
            )
        }
        Column::Group(columns) => {
            let (mut fields, mut types) = (IndexMap::new(), Vec::new());
            for (name, column) in columns {
                if let Some((field, its_type)) = node(name, column, leaves)? {
                    fields.insert(name.clone(), field);
                    types.push(its_type);
                }
            }
            (Kind::Group(fields), group(name).with_fields(types).build()?)
        }
    };
    Ok((leaves.len() > first).then(|| (Node { leaves: first..leaves.len(), kind }, Arc::new(its_type))))
}

fn primitive(name: &str, scalar: Scalar) -> Result<Type> {
    let (physical, logical) = match scalar {
        Scalar::Boolean => (Physical::BOOLEAN, None),
        Scalar::Int32 => (Physical::INT32, None),
        Scalar::SmallInt64 | Scalar::Int64 => (Physical::INT64, None),
        Scalar::Float32 => (Physical::FLOAT, None),
        Scalar::Float64 => (Physical::DOUBLE, None),
        Scalar::Decimal { precision, scale } => {
            let (precision, scale) = (precision as i32, scale as i32);
            let builder = Type::primitive_type_builder(name, Physical::FIXED_LEN_BYTE_ARRAY).with_length(16);
            let builder = builder.with_logical_type(Some(LogicalType::decimal(scale, precision)));
            return builder.with_precision(precision).with_scale(scale).with_repetition(Repetition::OPTIONAL).build();
        }
        Scalar::String | Scalar::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Scalar::Json | Scalar::JsonText => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Scalar::Bytes => (Physical::BYTE_ARRAY, None),
        Scalar::Date => (Physical::INT32, Some(LogicalType::Date)),
        Scalar::Time => (Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        Scalar::Timestamp { has_zone, has_nanos } => (
            Physical::INT64,
            Some(LogicalType::timestamp(has_zone, if has_nanos { TimeUnit::NANOS } else { TimeUnit::MICROS })),
        ),
    };
    Type::primitive_type_builder(name, physical)
        .with_logical_type(logical)
        .with_repetition(Repetition::OPTIONAL)
        .build()
}

impl Node {
    fn shred(&self, json: &str, outer: Levels, leaves: &mut [Leaf]) -> Result<()> {
        let misfit = || ParquetError::General("a record does not fit its columns; this is a fault in Leat".into());
        let present = Levels { definition: outer.definition + 1, ..outer };
        match &self.kind {
            _ if json == "null" => self.end_at(outer, leaves),
            Kind::Leaf(scalar) => leaves[self.leaves.start].push(scalar.cell(json).ok_or_else(misfit)?, present),
            Kind::List(element) => {
                let elements = json::read_array(json).ok_or_else(misfit)?;
                let mut levels = Levels { definition: present.definition + 1, lists: outer.lists + 1, ..outer };
                if elements.is_empty() {
                    self.end_at(present, leaves);
                }
                for json in elements {
                    element.shred(json, levels, leaves)?;
                    levels.repetition = levels.lists;
                }
            }
            Kind::Group(fields) => {
                let (mut values, mut next) = (vec!["null"; fields.len()], 0);
                let place = |name: std::borrow::Cow<'_, str>, json| {
                    if let Some((at, ..)) = find_field(fields, &name, next) {
                        (values[at], next) = (json, at + 1);
                    }
                };
                json::scan_object(json, place).map_err(|_| misfit())?;
                fields.values().zip(values).try_for_each(|(field, json)| field.shred(json, present, leaves))?;
            }
        }
        Ok(())
    }

    /// Says in each of its leaves that there is no value below these levels.
    fn end_at(&self, levels: Levels, leaves: &mut [Leaf]) {
        leaves[self.leaves.clone()].iter_mut().for_each(|leaf| leaf.push_levels(levels));
    }
}

impl Leaf {
    fn push_levels(&mut self, Levels { definition, repetition, .. }: Levels) {
        self.definitions.push(definition);
        self.repetitions.push(repetition);
    }

    fn push(&mut self, cell: Cell<'_>, levels: Levels) {
        self.push_levels(levels);
        match cell {
            Cell::Boolean(value) => self.booleans.push(value),
            Cell::Int32(value) => self.ints.push(value),
            Cell::Int64(value) => self.longs.push(value),
            Cell::Float32(value) => self.floats.push(value),
            Cell::Float64(value) => self.doubles.push(value),
            Cell::Decimal(value) => self.decimals.push(value.to_be_bytes().to_vec().into()),
            Cell::Bytes(value) => {
                self.bytes.extend_from_slice(&value);
                self.ends.push(self.bytes.len());
            }
        }
    }

    fn write(self, column: &mut SerializedColumnWriter<'_>) -> Result<usize> {
        let (definitions, repetitions) = (Some(&self.definitions[..]), Some(&self.repetitions[..]));
        match primitive("", self.scalar.unwrap_or(Scalar::Text))?.get_physical_type() {
            Physical::BOOLEAN => column.typed::<BoolType>().write_batch(&self.booleans, definitions, repetitions),
            Physical::INT32 => column.typed::<Int32Type>().write_batch(&self.ints, definitions, repetitions),
            Physical::INT64 => column.typed::<Int64Type>().write_batch(&self.longs, definitions, repetitions),
            Physical::FLOAT => column.typed::<FloatType>().write_batch(&self.floats, definitions, repetitions),
            Physical::DOUBLE => column.typed::<DoubleType>().write_batch(&self.doubles, definitions, repetitions),
            Physical::FIXED_LEN_BYTE_ARRAY => {
                column.typed::<FixedLenByteArrayType>().write_batch(&self.decimals, definitions, repetitions)
            }
            _ => {
                let (all, starts) = (self.bytes.freeze(), [0].iter().chain(&self.ends));
                let values: Vec<_> =
                    starts.zip(&self.ends).map(|(start, end)| ByteArray::from(all.slice(*start..*end))).collect();
                column.typed::<ByteArrayType>().write_batch(&values, definitions, repetitions)
            }
        }
    }
}
