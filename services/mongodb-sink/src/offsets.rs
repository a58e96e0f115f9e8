//! The offsets and dead letters that commit with the documents, in two collections of the same database.
//!
//! Each offset names the session that owns it. Only that session can move it, so a successor knows whose
//! transaction to end.

use leat_core::app::{Claim, OffsetOverwrite, Partition, Span, StoredLetter, StoredOffset};
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Document, RawDocumentBuf, doc};

use crate::collections::create;
use crate::names::{DEAD_LETTERS, OFFSETS};
use crate::server::{COMMAND_BYTES, Server, ServerError, TIME_LIMIT_EXPIRED, Verb};

/// Stored in every document of both collections.
const FORMAT: i32 = 1;
/// How long a claim waits for the former owner's transaction before it ends it.
const PATIENCE_MS: i32 = 1000;

pub async fn open(server: &mut Server) -> Result<(), ServerError> {
    if !server.has_transactions {
        return Err(ServerError::Setup(
            "exactly-once delivery needs transactions, which a standalone server lacks. Make it a replica set \
             (one member will do: start mongod with --replSet rs0 and run rs.initiate()), \
             or use --guarantee=at-least-once"
                .into(),
        ));
    }
    let checks = async {
        for name in [OFFSETS, DEAD_LETTERS] {
            create(server, name).await?;
            server.check_rights(name, &[Verb::Insert, Verb::Update, Verb::Delete]).await?;
            server.read(doc! { "find": name, "filter": { "_id": null } }).await?;
        }
        Ok(())
    };
    checks.await.map_err(|failure| match failure {
        ServerError::Setup(cause) => ServerError::Setup(format!(
            "{cause}. Exactly-once delivery needs find, insert, update and remove on {OFFSETS} and {DEAD_LETTERS}; \
             --guarantee=at-least-once does not"
        )),
        other => other,
    })
}

pub async fn stored(server: &mut Server, partition: &Partition) -> Result<Option<StoredOffset>, ServerError> {
    server
        .read(doc! { "find": OFFSETS, "filter": { "_id": id(partition) } })
        .await?
        .first()
        .map(read_offset)
        .transpose()
}

pub async fn claim(server: &mut Server, claim: &Claim) -> Result<StoredOffset, ServerError> {
    let Claim { partition, start, overwrite } = claim;
    let mut stored = read_offset(&take_over(server, claim).await?)?;
    if let Some(OffsetOverwrite { expected, version }) = overwrite {
        // This session owns the offset now, so no other can change it between this comparison and the update.
        if (&stored.topic_id, stored.next_offset, stored.version)
            != (&expected.topic_id, expected.next_offset, expected.version)
        {
            return Err(ServerError::Fenced);
        }
        (stored.topic_id, stored.next_offset, stored.version) = (partition.topic_id.to_string(), *start, *version);
        server.begin().await?;
        let new = doc! { "topic_id": &stored.topic_id, "next_offset": start, "version": version };
        if run(server, Verb::Update, OFFSETS, [doc! { "q": owned(server, partition), "u": { "$set": new } }]).await?
            == 0
        {
            return Err(ServerError::Fenced);
        }
        // These records will be read again.
        run(server, Verb::Delete, DEAD_LETTERS, [delete_letters(partition, doc! { "$gte": start })]).await?;
        server.commit().await?;
    }
    let filter = letters_of(&Partition { topic_id: stored.topic_id.as_str().into(), ..partition.clone() });
    let letters = server.read(doc! { "find": DEAD_LETTERS, "filter": filter }).await?;
    let read = |letter: &Document| {
        check_format(letter)?;
        StoredLetter::from_bytes(letter.get_binary_generic("letter").map_err(damaged)?)
            .map_err(ServerError::UnknownFormat)
    };
    stored.dead_letters = letters.iter().map(read).collect::<Result<_, _>>()?;
    stored.dead_letters.sort_by_key(|letter| letter.origin.offset);
    Ok(stored)
}

fn read_offset(stored: &Document) -> Result<StoredOffset, ServerError> {
    check_format(stored)?;
    Ok(StoredOffset {
        topic_id: stored.get_str("topic_id").map_err(damaged)?.to_owned(),
        next_offset: stored.get_i64("next_offset").map_err(damaged)?,
        version: stored.get_i64("version").unwrap_or(0),
        dead_letters: Vec::new(),
    })
}

fn damaged(_: impl std::error::Error) -> ServerError {
    ServerError::UnknownFormat(format!("a document in {OFFSETS} or {DEAD_LETTERS} is damaged"))
}

/// Makes this session the partition's owner, and returns its offset's document.
async fn take_over(server: &mut Server, Claim { partition, start, .. }: &Claim) -> Result<Document, ServerError> {
    let it = doc! { "_id": id(partition) };
    let former = server.read(doc! { "find": OFFSETS, "filter": &it }).await?.pop();
    former.iter().try_for_each(check_format)?;
    let update = doc! {
        "$set": { "owner": server.session_id() },
        "$setOnInsert": { "format": FORMAT, "topic_id": &*partition.topic_id, "next_offset": start },
    };
    let mut taking = doc! { "findAndModify": OFFSETS, "query": it, "update": update, "upsert": true, "new": true };
    taking.extend(doc! { "writeConcern": { "w": "majority" }, "maxTimeMS": PATIENCE_MS });
    let reply = match server.run(taking.clone()).await {
        Err(ServerError::Outage(Some(TIME_LIMIT_EXPIRED), _)) => {
            if let Some(owner) = former.as_ref().and_then(|former| former.get("owner")) {
                server.run(doc! { "killSessions": [owner] }).await?;
            }
            // The members may only be slow to confirm, so this time it waits for longer.
            taking.insert("maxTimeMS", 15 * PATIENCE_MS);
            server.run(taking).await?
        }
        reply => reply?,
    };
    Ok(reply.get_document("value").cloned().unwrap_or_default())
}

/// Comes first in a transaction, so that of two owners only one gets any further.
pub async fn advance(server: &mut Server, spans: &[Span]) -> Result<(), ServerError> {
    let moving = |Span { partition, from, to }: &Span| {
        let mut filter = owned(server, partition);
        filter.extend(doc! { "topic_id": &*partition.topic_id, "next_offset": from });
        doc! { "q": filter, "u": { "$set": { "next_offset": to } } }
    };
    let moves: Vec<_> = spans.iter().map(moving).collect();
    if run(server, Verb::Update, OFFSETS, moves).await? == spans.len() { Ok(()) } else { Err(ServerError::Fenced) }
}

pub async fn store(server: &mut Server, letters: Vec<(&Partition, StoredLetter)>) -> Result<(), ServerError> {
    let storing = |(partition, letter): (&Partition, StoredLetter)| {
        let mut id = id(partition);
        id.extend(doc! { "topic_id": &*partition.topic_id, "offset": letter.origin.offset });
        let letter = Binary { subtype: BinarySubtype::Generic, bytes: letter.to_bytes() };
        doc! { "q": { "_id": id }, "u": { "format": FORMAT, "letter": letter }, "upsert": true }
    };
    run(server, Verb::Update, DEAD_LETTERS, letters.into_iter().map(storing).collect::<Vec<_>>()).await.map(drop)
}

pub async fn forget(server: &mut Server, published: &[Span]) -> Result<(), ServerError> {
    let deletes: Vec<_> =
        published.iter().map(|span| delete_letters(&span.partition, doc! { "$lt": span.to })).collect();
    run(server, Verb::Delete, DEAD_LETTERS, deletes).await.map(drop)
}

/// A refusal here is no record's fault.
async fn run(
    server: &mut Server,
    verb: Verb,
    collection: &str,
    statements: impl IntoIterator<Item = Document>,
) -> Result<usize, ServerError> {
    let cannot_write = |cause: String| ServerError::Setup(format!("cannot write to {collection}: {cause}"));
    let statements = statements.into_iter().map(|statement| RawDocumentBuf::try_from(&statement));
    let statements = statements.collect::<Result<Vec<_>, _>>().map_err(|error| cannot_write(error.to_string()))?;
    let largest = statements.iter().map(|statement| statement.as_bytes().len()).max().unwrap_or(1);
    let mut count = 0;
    for command in statements.chunks((COMMAND_BYTES / largest).max(1)) {
        count += match server.write(verb, collection, command).await {
            Err(ServerError::Refused { reason, .. } | ServerError::Unexplained { message: reason, .. }) => {
                return Err(cannot_write(reason));
            }
            outcome => outcome?,
        };
    }
    Ok(count)
}

fn check_format(stored: &Document) -> Result<(), ServerError> {
    if stored.get_i32("format").ok() == Some(FORMAT) {
        return Ok(());
    }
    let cause = "a stored offset or dead letter has a format that this release does not know; run a newer one";
    Err(ServerError::UnknownFormat(cause.into()))
}

fn id(Partition { group, topic, number, .. }: &Partition) -> Document {
    doc! { "group": &**group, "topic": &**topic, "partition": number }
}

fn owned(server: &Server, partition: &Partition) -> Document {
    doc! { "_id": id(partition), "format": FORMAT, "owner": server.session_id() }
}

fn letters_of(Partition { group, topic, number, topic_id }: &Partition) -> Document {
    doc! { "_id.group": &**group, "_id.topic": &**topic, "_id.partition": number, "_id.topic_id": &**topic_id }
}

fn delete_letters(partition: &Partition, offsets: Document) -> Document {
    let mut filter = letters_of(partition);
    filter.insert("_id.offset", offsets);
    doc! { "q": filter, "limit": 0 }
}
