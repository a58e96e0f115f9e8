//! Creates the tables that the sink keeps for itself.

use crate::database::{Database, DatabaseError};
use crate::{offset_tables, record_ids};

pub fn is_one(name: &str) -> bool {
    offset_tables::NAMES.contains(&name) || name == record_ids::NAME
}

/// `probes` are statements that need every right which the sink will, and touch no row.
pub async fn ensure(
    database: &mut Database,
    definitions: &[String],
    probes: Vec<String>,
    advice: &str,
) -> Result<(), DatabaseError> {
    match database.run_alone(probes.clone()).await {
        Err(DatabaseError::Setup(_)) => {}
        outcome => return outcome.map(drop),
    }
    // Losing a race to create a table is an error too, so it is the second probe that decides.
    let mut refusal = None;
    for definition in definitions {
        match database.run_alone(vec![definition.clone()]).await {
            Err(failure @ DatabaseError::Outage(_)) => return Err(failure),
            outcome => refusal = refusal.or(outcome.err()),
        }
    }
    match database.run_alone(probes).await {
        Ok(_) => Ok(()),
        Err(failure @ DatabaseError::Outage(_)) => Err(failure),
        Err(failure) => Err(refusal.unwrap_or(failure).with_advice(advice)),
    }
}
