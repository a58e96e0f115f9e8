//! The state of `#percentile`.

use bytes::Bytes;
use datasketches::ddsketch::{DdSketch, DdSketchBuilder, StoreKind};
use serde::{Deserialize, Serialize};

use super::MAX_EXACT_VALUES;
use super::exact::Exact;
use crate::error::{Result, fail};
use crate::syntax::Percent;
use crate::{EvalError, Value};

const RELATIVE_ERROR: f64 = 0.01;
/// A sketch adds its values up as doubles, and that sum must stay finite.
const MAX_MAGNITUDE: f64 = 1e280;

/// This is stored: only add variants, at the end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Distribution {
    /// In ascending order.
    Values(Vec<Exact>),
    /// A DDSketch, in the binary form that its Java and Go libraries have. It is the same for any order of the values.
    Sketch(Bytes),
}

impl Distribution {
    pub fn of(value: &Value) -> Result<Self> {
        let number = Exact::of(value)?;
        if number.to_f64().abs() > MAX_MAGNITUDE {
            return fail!("a percentile takes numbers up to {MAX_MAGNITUDE:e}");
        }
        Ok(Self::Values(vec![number]))
    }

    pub fn merged(&self, other: &Self) -> Result<Self> {
        if let (Self::Values(own), Self::Values(more)) = (self, other)
            && own.len() + more.len() <= MAX_EXACT_VALUES
        {
            let mut all = own.clone();
            for value in more {
                let place = all.partition_point(|known| known.compare(value).is_ok_and(|order| order.is_le()));
                all.insert(place, value.clone());
            }
            return Ok(Self::Values(all));
        }
        let mut sketch = self.to_sketch()?;
        sketch.merge(&other.to_sketch()?).map_err(EvalError::new)?;
        Ok(Self::Sketch(sketch.serialize_compat().map_err(EvalError::new)?.into()))
    }

    /// The least value that at least this share of all values does not exceed, as SQL's `percentile_disc` has it.
    pub fn at(&self, percent: Percent) -> Result<Value<'_>> {
        let index = |count: u64| percent.of(count).saturating_sub(1);
        if let Self::Values(values) = self {
            return Ok(values.get(index(values.len() as u64) as usize).map_or(Value::Null, Exact::value));
        }
        let sketch = self.to_sketch()?;
        // The library takes the value at the index floor(rank × (count - 1)).
        let count = sketch.total_weight();
        let rank = (index(count) as f64 + 0.5) / (count as f64 - 1.0);
        Ok(sketch.quantile(rank.min(1.0)).map_err(EvalError::new)?.map_or(Value::Null, Value::Double))
    }

    fn to_sketch(&self) -> Result<DdSketch> {
        match self {
            // Other kinds of store merge their lowest buckets, and the error would then have no bound.
            Self::Sketch(stored) => DdSketch::deserialize_compat(stored, StoreKind::Sparse),
            Self::Values(values) => {
                let empty = DdSketchBuilder::new(RELATIVE_ERROR).store(StoreKind::Sparse).build();
                empty.map(|mut sketch| {
                    values.iter().for_each(|value| sketch.update(value.to_f64()));
                    sketch
                })
            }
        }
        .map_err(EvalError::new)
    }
}
