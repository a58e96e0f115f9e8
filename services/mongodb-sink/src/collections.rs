//! Gets a collection ready for its first write.

use mongodb::bson::{Bson, Document, RawBson, doc};

use crate::options::Mode;
use crate::server::{NAMESPACE_EXISTS, NAMESPACE_NOT_FOUND, Server, ServerError};

/// Creates the collection if it is missing, with the unique index that the mode rests on.
pub async fn prepare(server: &mut Server, name: &str, mode: &Mode) -> Result<(), ServerError> {
    let fields = mode.unique_fields();
    if fields.is_empty() {
        return create(server, name).await;
    }
    let key: Document = fields.iter().map(|field| (field.clone(), 1.into())).collect();
    let is_enough = |index: &Document| {
        let has_fields = |key: &Document| key.len() == fields.len() && key.keys().all(|field| fields.contains(field));
        index.get_bool("unique").unwrap_or(false)
            && !index.contains_key("partialFilterExpression")
            && index.get_document("key").is_ok_and(has_fields)
    };
    match server.read(doc! { "listIndexes": name }).await {
        Ok(indexes) if indexes.iter().any(is_enough) => Ok(()),
        // An index on a collection in use takes time and space, which is for its owner to decide.
        Ok(_) => Err(ServerError::Setup(format!(
            "{name} needs a unique index on exactly {}. Run: db.getCollection({name:?}).createIndex({key}, \
             {{ unique: true, sparse: true }})",
            fields.join(", ")
        ))),
        Err(ServerError::Outage(Some(NAMESPACE_NOT_FOUND), _)) => {
            let index = doc! { "name": "leat_key", "key": key, "unique": true, "sparse": true };
            server.run(doc! { "createIndexes": name, "indexes": [index] }).await.map(drop)
        }
        Err(failure) => Err(failure),
    }
}

/// Whether its collation takes some different texts for the same. Every index inherits that, the one on `_id` too.
pub async fn has_collation(server: &mut Server, name: &str) -> Result<bool, ServerError> {
    match server.read(doc! { "listIndexes": name }).await {
        Ok(indexes) => Ok(indexes
            .iter()
            .any(|index| index.get_str("name").ok() == Some("_id_") && index.contains_key("collation"))),
        // A user who may only insert looks up no key.
        Err(ServerError::Setup(_)) => Ok(false),
        Err(failure) => Err(failure),
    }
}

/// Whether a document has one of these values in the field. A user who may not read cannot rule that out.
pub async fn may_have_any(
    server: &mut Server,
    name: &str,
    field: &str,
    values: Vec<RawBson>,
) -> Result<bool, ServerError> {
    let values: Vec<_> = values.into_iter().filter_map(|value| Bson::try_from(value).ok()).collect();
    let find = doc! { "find": name, "filter": { field: { "$in": values } }, "projection": { "_id": 1 }, "limit": 1 };
    match server.read(find).await {
        Ok(found) => Ok(!found.is_empty()),
        Err(ServerError::Setup(_)) => Ok(true),
        Err(failure) => Err(failure),
    }
}

/// A transaction that spans shards cannot do this by itself.
pub async fn create(server: &mut Server, name: &str) -> Result<(), ServerError> {
    match server.run(doc! { "create": name }).await {
        Ok(_) | Err(ServerError::Outage(Some(NAMESPACE_EXISTS), _)) => Ok(()),
        Err(failure) => Err(failure),
    }
}
