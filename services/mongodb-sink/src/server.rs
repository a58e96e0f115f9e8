//! The sink's one session with the server, and what the server's errors mean.

use std::time::Duration;

use futures_util::TryStreamExt;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use mongodb::error::{Error, ErrorKind, TRANSIENT_TRANSACTION_ERROR};
use mongodb::options::{ClientOptions, ReadConcern, WriteConcern};
use mongodb::{Client, ClientSession, Database};

use crate::options::MongoOptions;

pub const MAX_STATEMENT_BYTES: usize = 16 << 20;
/// What one command carries, unless a single statement is larger.
pub const COMMAND_BYTES: usize = 4 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(90);

pub const UNAUTHORIZED: i32 = 13;
pub const NAMESPACE_NOT_FOUND: i32 = 26;
pub const NAMESPACE_EXISTS: i32 = 48;
pub const TIME_LIMIT_EXPIRED: i32 = 50;
const NOT_A_COLLECTION: i32 = 166;
const NOT_IN_TRANSACTION: i32 = 263;
pub const DUPLICATE_KEY: i32 = 11000;

/// A failed validation and a repeated key, which say that the document is at fault.
const DOCUMENT_FAULTS: [i32; 2] = [121, DUPLICATE_KEY];
/// Errors that say that the server cannot work just now: the network, a change of primary or of shards, a shutdown,
/// a killed or timed out operation, a lock, a full disk or cache, blocked writes, and Atlas' limits.
const OUTAGES: &[i32] = &[
    6, 7, 24, 50, 63, 64, 89, 91, 100, 112, 133, 146, 150, 189, 225, 244, 251, 262, 290, 365, 371, 8000, 9001, 10107,
    11600, 11601, 11602, 13388, 13435, 13436, 14031,
];

/// Why something failed. The text holds no secret.
#[derive(Debug, PartialEq, Eq)]
pub enum ServerError {
    /// The server refused a statement for what it holds, and ran none of those after it.
    Refused {
        index: usize,
        code: i32,
        reason: String,
    },
    /// The error does not say whether a statement or the server is at fault. With no `index`, none of them has run.
    Unexplained {
        index: Option<usize>,
        code: i32,
        message: String,
    },
    /// The transaction was rolled back, and may succeed if it is run again.
    Conflict(String),
    /// Options and server disagree. That stops an app that is starting, and pauses one that has worked.
    Setup(String),
    /// With the server's error code, if it gave one.
    Outage(Option<i32>, String),
    /// A later release has written the stored offsets.
    UnknownFormat(String),
    Fenced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Insert,
    Update,
    Delete,
}

/// The session lasts as long as the sink, so its next transaction ends any that the server still has open.
pub struct Server {
    pub database: Database,
    pub has_transactions: bool,
    session: ClientSession,
    is_in_transaction: bool,
    answer_timeout: Duration,
}

impl Server {
    pub async fn connect(settings: &MongoOptions) -> Result<Self, ServerError> {
        let mut connection = settings.connection.expose().clone();
        #[expect(deprecated, reason = "the driver parses this parameter but refuses to enforce it")]
        let answer_timeout = connection.socket_timeout.take().filter(|t| !t.is_zero()).unwrap_or(ANSWER_TIMEOUT);
        let mut options = ClientOptions::parse(connection).await?;
        options.app_name.get_or_insert("leat".into());
        options.server_selection_timeout.get_or_insert(CONNECT_TIMEOUT);
        // Whatever the URI says, a write must survive a failover before Kafka hears of it, and reads must see it.
        options.write_concern = Some(WriteConcern::majority());
        (options.read_concern, options.selection_criteria) = (Some(ReadConcern::local()), None);
        let client = Client::with_options(options)?;
        let (database, session) = (client.database(&settings.database), client.start_session().await?);
        let mut server = Self { database, has_transactions: false, session, is_in_transaction: false, answer_timeout };
        let hello = server.run(doc! { "hello": 1 }).await?;
        server.has_transactions = hello.contains_key("setName") || hello.get_str("msg").ok() == Some("isdbgrid");
        Ok(server)
    }

    pub fn session_id(&self) -> Document {
        self.session.id().clone()
    }

    pub async fn begin(&mut self) -> Result<(), ServerError> {
        self.roll_back().await?;
        within(self.answer_timeout, self.session.start_transaction()).await?;
        self.is_in_transaction = true;
        Ok(())
    }

    pub async fn commit(&mut self) -> Result<(), ServerError> {
        self.is_in_transaction = false;
        within(self.answer_timeout, self.session.commit_transaction()).await
    }

    /// Ends the transaction that a failed or dropped call has left open, if there is one.
    pub async fn roll_back(&mut self) -> Result<(), ServerError> {
        if std::mem::take(&mut self.is_in_transaction) {
            within(self.answer_timeout, self.session.abort_transaction()).await?;
        }
        Ok(())
    }

    pub async fn run(&mut self, command: Document) -> Result<Document, ServerError> {
        within(self.answer_timeout, self.database.run_command(command).session(&mut self.session))
            .await
            .and_then(checked)
    }

    /// Whether the server refuses any document with this code, and not just one. It tries an empty one, and rolls that
    /// back. Where it cannot roll back, it tries one that cannot be stored.
    pub async fn refuses_all(&mut self, collection: &str, code: i32) -> Result<bool, ServerError> {
        let mut outcome = Err(ServerError::Setup(String::new()));
        if self.has_transactions {
            self.begin().await?;
            outcome = self.write(Verb::Insert, collection, [&rawdoc! {}]).await.map(drop);
        }
        self.roll_back().await?;
        if let Err(ServerError::Setup(_)) = outcome {
            outcome = self.check_rights(collection, &[Verb::Insert]).await;
        }
        match outcome {
            Ok(()) | Err(ServerError::Refused { .. }) => Ok(false),
            Err(ServerError::Unexplained { code: other, .. }) => Ok(other == code),
            Err(failure) => Err(failure),
        }
    }

    /// Runs a command that answers with a cursor, outside the session.
    pub async fn read(&mut self, command: Document) -> Result<Vec<Document>, ServerError> {
        let reading = async { self.database.run_cursor_command(command).await?.try_collect().await };
        within(self.answer_timeout, reading).await
    }

    /// Runs statements in order, and returns how many documents they added or found.
    pub async fn write(
        &mut self,
        verb: Verb,
        collection: &str,
        statements: impl IntoIterator<Item = &RawDocumentBuf>,
    ) -> Result<usize, ServerError> {
        let (name, list) = match verb {
            Verb::Insert => (cstr!("insert"), cstr!("documents")),
            Verb::Update => (cstr!("update"), cstr!("updates")),
            Verb::Delete => (cstr!("delete"), cstr!("deletes")),
        };
        let mut command = RawDocumentBuf::new();
        command.append(name, collection);
        command.append(list, statements.into_iter().collect::<RawArrayBuf>());
        if !self.is_in_transaction {
            command.append(cstr!("writeConcern"), rawdoc! { "w": "majority" });
        }
        let writing = self.database.run_raw_command(command).session(&mut self.session);
        let reply = within(self.answer_timeout, writing).await.map_err(|failure| match failure {
            ServerError::Outage(Some(code), message) if !OUTAGES.contains(&code) => {
                ServerError::Unexplained { index: None, code, message }
            }
            other => other,
        });
        Ok(checked(reply?)?.get_i32("n").unwrap_or(0) as usize)
    }

    /// Runs statements that need these rights and change nothing.
    pub async fn check_rights(&mut self, name: &str, verbs: &[Verb]) -> Result<(), ServerError> {
        for &verb in verbs {
            let nothing = rawdoc! { "_id": { "$in": [] } };
            let statement = match verb {
                // No `_id` may be an array.
                Verb::Insert => rawdoc! { "_id": [] },
                Verb::Update => rawdoc! { "q": nothing, "u": {} },
                Verb::Delete => rawdoc! { "q": nothing, "limit": 0 },
            };
            match self.write(verb, name, [&statement]).await {
                Ok(_) | Err(ServerError::Refused { .. } | ServerError::Unexplained { index: Some(_), .. }) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(())
    }
}

/// A reply that says `ok` may still hold errors.
fn checked(reply: Document) -> Result<Document, ServerError> {
    let parts =
        |error: &Document| (error.get_i32("code").unwrap_or(0), error.get_str("errmsg").unwrap_or_default().to_owned());
    if let Ok(error) = reply.get_document("writeConcernError") {
        let (code, message) = parts(error);
        return Err(ServerError::of_code(code, &message));
    }
    let first_error = reply.get_array("writeErrors").ok().and_then(|errors| errors.first()?.as_document());
    let Some(error) = first_error else { return Ok(reply) };
    let ((code, message), index) = (parts(error), error.get_i32("index").unwrap_or(0) as usize);
    Err(match ServerError::of_code(code, &message) {
        _ if DOCUMENT_FAULTS.contains(&code) => {
            // The document's own values go in double quotes, which keeps them out of the log.
            let details = error.get_document("errInfo").ok().and_then(|info| info.get_document("details").ok());
            let (cause, key) = message.split_once(" dup key: ").unwrap_or((&message, ""));
            let values = details.map_or(key.to_owned(), ToString::to_string).replace('"', "'");
            let cause = cause.split(" collation: ").next().unwrap_or(cause);
            ServerError::Refused { index, code, reason: format!("MongoDB error {code}: {cause}: {values:?}") }
        }
        ServerError::Outage(_, message) if !OUTAGES.contains(&code) => {
            ServerError::Unexplained { index: Some(index), code, message }
        }
        other => other,
    })
}

/// The driver would wait for a frozen server for ever.
async fn within<T>(timeout: Duration, request: impl IntoFuture<Output = Result<T, Error>>) -> Result<T, ServerError> {
    let silence = |_| format!("no answer in {timeout:?} (the URI's socketTimeoutMS sets that limit)");
    Ok(tokio::time::timeout(timeout, request)
        .await
        .map_err(|elapsed| ServerError::Outage(None, silence(elapsed)))??)
}

impl ServerError {
    fn of_code(code: i32, message: &str) -> Self {
        match code {
            // The rest of the server's message quotes the command, documents and all.
            UNAUTHORIZED => Self::Setup(format!(
                "{} (error {code}). Check --username, and grant it the readWrite role on the database",
                message.split_inclusive(',').next().unwrap_or_default().replace(',', " … }")
            )),
            NOT_A_COLLECTION => Self::Setup(format!("{message} (error {code}). Name a collection instead")),
            NOT_IN_TRANSACTION => Self::Setup(format!(
                "{message} (error {code}). Capped and time series collections need --guarantee=at-least-once"
            )),
            _ => Self::Outage(Some(code), format!("{message} (error {code})")),
        }
    }
}

impl From<Error> for ServerError {
    fn from(error: Error) -> Self {
        let text = error.kind.to_string();
        match &*error.kind {
            ErrorKind::Command(refusal) if error.contains_label(TRANSIENT_TRANSACTION_ERROR) => {
                Self::Conflict(format!("{} (error {})", refusal.message, refusal.code))
            }
            ErrorKind::Command(refusal) => Self::of_code(refusal.code, &refusal.message),
            ErrorKind::Authentication { .. } => {
                Self::Setup(format!("{text}. Check --username, --password and --authentication-database"))
            }
            ErrorKind::InvalidArgument { .. } | ErrorKind::IncompatibleServer { .. } => Self::Setup(text),
            ErrorKind::InvalidTlsConfig { .. } => Self::Setup(format!("{text}. Check the TLS files that --uri names")),
            _ if text.contains("certificate verify failed") => Self::Setup(format!(
                "{text}. Check that tlsCAFile holds the authority that signed the server's certificate for this host"
            )),
            _ => Self::Outage(None, text),
        }
    }
}
