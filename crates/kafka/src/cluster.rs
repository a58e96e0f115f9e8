//! Questions to the cluster about topics and groups. Every call blocks, for a few seconds at most.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::client::NativeClient;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tokio_util::sync::CancellationToken;

use crate::bindings::Fault;
use crate::bindings::admin::{self, Description, NewTopic, Pending, Settings};
use crate::bindings::offsets::{self, Committed, GroupOffsets};
use crate::connection::{self, Connection, Tuning};
use crate::failure::Failure;
use crate::group::subscribed_topics;
use crate::outsider::Outsider;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than a transaction can stay open: its timeout, and the time that the broker takes to notice.
const SETTLING: Duration = Duration::from_secs(30);
const LAST_CHANCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

/// A topic and a partition's number.
pub type Place = (String, i32);
pub type Offsets = BTreeMap<Place, Committed>;

pub struct Cluster {
    pub connection: Connection,
    client: Outsider<Listener>,
    group: String,
    stop: CancellationToken,
}

impl Cluster {
    /// `group` is the one whose [`offsets`](Self::offsets) it gives, or is empty. Calls give up early once `stop` is
    /// cancelled.
    pub fn new(connection: Connection, group: &str, stop: CancellationToken) -> Result<Self, Failure> {
        // So that the end of a partition is its true end, and not the start of an open transaction.
        let mut fixed = vec![("isolation.level", "read_uncommitted"), ("enable.auto.commit", "false")];
        fixed.extend((!group.is_empty()).then_some(("group.id", group)));
        let client = Outsider::new(&connection, Tuning { defaults: &[], fixed: &fixed }, Listener::default())?;
        Ok(Self { client, group: group.to_owned(), connection, stop })
    }

    /// Another client of the same cluster, which gives up when this one does.
    pub fn another(&self, group: &str) -> Result<Self, Failure> {
        Self::new(self.connection.clone(), group, self.stop.clone())
    }

    /// `None` if there is no such topic.
    pub fn describe(&self, topic: &str) -> Result<Option<Description>, Failure> {
        match self.ask(|client| admin::describe_topic(client, topic))? {
            Ok(description) => Ok(Some(description)),
            Err(Fault { code: Code::UnknownTopicOrPartition, .. }) => Ok(None),
            Err(Fault { code: Code::TopicAuthorizationFailed, .. }) => {
                Err(Failure::Pause(format!("this Kafka user may not use the topic {topic}; grant it in Kafka's ACLs")))
            }
            Err(fault) => Err(Failure::Pause(format!("cannot look up the topic {topic}: {fault}"))),
        }
    }

    /// Returns once every broker knows the topic, also if another client has just created it. The inner error is
    /// Kafka's refusal.
    pub fn create(&self, topic: &str, new: &NewTopic) -> Result<Result<Description, Fault>, Failure> {
        match self.ask(|client| admin::create_topic(client, topic, new))? {
            Ok(()) => tracing::info!("created the topic {topic}"),
            Err(Fault { code: Code::TopicAlreadyExists, .. }) => {}
            Err(fault) => return Ok(Err(fault)),
        }
        let unseen = || format!("the new topic {topic} has not reached every broker");
        self.until(TIMEOUT, unseen, || self.describe(topic)).map(Ok)
    }

    /// The ids of those that are up.
    pub fn brokers(&self) -> Result<Vec<i32>, Failure> {
        self.ask(admin::brokers)?.map_err(|fault| Failure::Pause(format!("cannot list Kafka's brokers: {fault}")))
    }

    /// Those of any one broker. Empty if the cluster does not show them to this user, as many managed ones do not.
    pub fn broker_settings(&self) -> Result<Settings, Failure> {
        let Some(&id) = self.brokers()?.first() else { return Ok(Settings::new()) };
        Ok(self.ask(|client| admin::broker_settings(client, id))?.unwrap_or_default())
    }

    pub fn topics(&self) -> Result<Vec<String>, Failure> {
        Ok(self.client.fetch_metadata(None, TIMEOUT)?.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    pub fn groups(&self) -> Result<Vec<String>, Failure> {
        self.ask(admin::groups)?.map_err(|fault| Failure::Pause(format!("cannot list Kafka's groups: {fault}")))
    }

    /// Empty if this user may not read them.
    pub fn settings(&self, topic: &str) -> Result<Settings, Failure> {
        let unseen = || format!("the topic {topic} has not reached every broker");
        self.until(TIMEOUT, unseen, || match self.ask(|client| admin::topic_settings(client, topic))? {
            Ok(settings) => Ok(Some(settings)),
            Err(Fault { code: Code::TopicAuthorizationFailed, .. }) => Ok(Some(Settings::new())),
            Err(Fault { code: Code::UnknownTopicOrPartition, .. }) => Ok(None),
            Err(fault) => Err(Failure::Pause(format!("cannot read the settings of the topic {topic}: {fault}"))),
        })
    }

    pub fn delete(&self, topic: &str) -> Result<(), Failure> {
        match self.ask(|client| admin::delete_topic(client, topic))? {
            Ok(()) | Err(Fault { code: Code::UnknownTopicOrPartition, .. }) => {}
            Err(fault) => return Err(Failure::Pause(format!("cannot delete the topic {topic}: {fault}"))),
        }
        let lingering = || format!("the topic {topic} has not left every broker");
        self.until(TIMEOUT, lingering, || Ok(self.describe(topic)?.is_none().then_some(())))
    }

    /// Deletes the records before each offset.
    pub fn trim(&self, before: &TopicPartitionList) -> Result<(), Failure> {
        self.ask(|client| admin::delete_records(client, before))?.map_err(|fault| Failure::Pause(fault.text))
    }

    /// The own group's offsets as they stand, whatever transactions are open.
    pub fn offsets(&self, places: &[Place]) -> Result<Offsets, Failure> {
        self.until_settled(&self.group, TIMEOUT, || Ok(committed(&self.client, places)))
    }

    /// The offsets of the group of a `read_committed` consumer, once no open transaction can change them.
    pub fn stable_offsets<C: ConsumerContext>(
        &self,
        group: &str,
        consumer: &BaseConsumer<C>,
        places: &[Place],
    ) -> Result<Offsets, Failure> {
        self.until_settled(group, SETTLING, || Ok(committed(consumer, places)))
    }

    /// Every stable offset of a group. It is for commands only: see [`admin::group_offsets`].
    pub fn all_offsets(&self, group: &str) -> Result<Offsets, Failure> {
        self.until_settled(group, SETTLING, || self.ask(|client| admin::group_offsets(client, group)))
    }

    /// The first offset of each partition that is at or after a time, or the beginning or the end.
    pub fn locate(&self, topic: &str, partitions: &[i32], mark: Mark) -> Result<Vec<i64>, Failure> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = match mark {
            Mark::Beginning => Offset::Beginning,
            Mark::End => Offset::End,
            Mark::Time(ms) => Offset::Offset(ms.max(0)),
        };
        let leaderless = || format!("a partition of {topic} has no leader");
        self.until(TIMEOUT, leaderless, || {
            let mut query = TopicPartitionList::new();
            partitions.iter().try_for_each(|&number| query.add_partition_offset(topic, number, wanted))?;
            let answer = match self.client.offsets_for_times(query, TIMEOUT) {
                Err(KafkaError::MetadataFetch(Code::OperationTimedOut | Code::AllBrokersDown)) => {
                    return Err(self.unreachable());
                }
                Err(_) => return Ok(None),
                Ok(answer) => answer,
            };
            let found = |&number: &i32| {
                let entry = answer.find_partition(topic, number).filter(|entry| entry.error().is_ok());
                match (entry.map(|entry| entry.offset()), mark) {
                    (Some(Offset::Offset(offset)), _) => Ok(Some(offset)),
                    (Some(Offset::End), Mark::Time(_)) => Ok(self.locate(topic, &[number], Mark::End)?.pop()),
                    _ => Ok(None),
                }
            };
            partitions.iter().map(found).collect()
        })
    }

    /// Whether the group has a live member that subscribes to such a topic. During a rebalance Kafka does not show
    /// subscriptions, and then every member counts.
    pub fn has_reader(&self, group: &str, is_meant: impl Fn(&str) -> bool) -> Result<bool, Failure> {
        let list = self.client.fetch_group_list(Some(group), TIMEOUT)?;
        let mut members = list.groups().iter().flat_map(|group| group.members());
        Ok(members.any(|member| {
            member.metadata().and_then(subscribed_topics).is_none_or(|topics| topics.into_iter().any(&is_meant))
        }))
    }

    pub fn members(&self, group: &str) -> Result<Vec<String>, Failure> {
        let list = self.client.fetch_group_list(Some(group), TIMEOUT)?;
        Ok(list.groups().iter().flat_map(|group| group.members()).map(|member| member.id().to_owned()).collect())
    }

    fn until_settled(
        &self,
        group: &str,
        limit: Duration,
        read: impl Fn() -> Result<Result<GroupOffsets, Fault>, Failure>,
    ) -> Result<Offsets, Failure> {
        let unsettled = || {
            format!("the offsets of the group {group} are held by an open transaction, or their broker does not answer")
        };
        self.until(limit, unsettled, || {
            let offsets = read()?.and_then(|offsets| {
                let offsets = offsets.into_iter();
                let offsets = offsets.filter(|(_, committed)| !matches!(committed, Ok(Committed { offset: ..0, .. })));
                offsets.map(|(place, committed)| Ok((place, committed?))).collect()
            });
            match offsets {
                Ok(offsets) => Ok(Some(offsets)),
                Err(fault) => match fault.code {
                    Code::UnstableOffsetCommit
                    | Code::CoordinatorLoadInProgress
                    | Code::CoordinatorNotAvailable
                    | Code::NotCoordinator => Ok(None),
                    Code::GroupIdNotFound => Ok(Some(BTreeMap::new())),
                    Code::GroupAuthorizationFailed => Err(group_is_forbidden(group)),
                    code if is_silence(code) && self.is_group_forbidden() => Err(group_is_forbidden(group)),
                    code if is_silence(code) => Ok(None),
                    _ => Err(Failure::Pause(format!("cannot read the offsets of the group {group}: {fault}"))),
                },
            }
        })
    }

    /// The outer error is a cluster that does not answer, and the inner one its answer.
    fn ask<'a, T>(
        &'a self,
        request: impl FnOnce(&'a NativeClient) -> Result<Pending<'a, T>, Fault>,
    ) -> Result<Result<T, Fault>, Failure> {
        // What was heard before this request may be out of date.
        self.listen();
        let pending = request(self.client.client().native_client()).map_err(|fault| Failure::Stop(fault.text))?;
        let began = Instant::now();
        loop {
            match pending.poll(PAUSE) {
                Some(Err(Fault { code, .. })) if is_silence(code) => return Err(self.unreachable()),
                Some(answer) => return Ok(answer),
                None if began.elapsed() > TIMEOUT => return Err(self.unreachable()),
                None => self.go_on(began)?,
            }
            if let Some(refusal) = self.listen() {
                return Err(Failure::Refused(refusal));
            }
        }
    }

    /// Tries again while the attempt gives `None`.
    fn until<T>(
        &self,
        limit: Duration,
        otherwise: impl Fn() -> String,
        mut attempt: impl FnMut() -> Result<Option<T>, Failure>,
    ) -> Result<T, Failure> {
        let began = Instant::now();
        while began.elapsed() < limit {
            if let Some(answer) = attempt()? {
                return Ok(answer);
            }
            self.go_on(began)?;
            std::thread::sleep(PAUSE);
        }
        Err(Failure::Pause(otherwise()))
    }

    /// An app that is stopping still has its last commit to make, but does not wait out an outage.
    pub fn go_on(&self, began: Instant) -> Result<(), Failure> {
        if self.stop.is_cancelled() && began.elapsed() > LAST_CHANCE {
            return Err(Failure::Superseded("the app is stopping".to_owned()));
        }
        Ok(())
    }

    /// Serves the client's events, and returns a refusal that was among them.
    fn listen(&self) -> Option<String> {
        // `poll` gives `None` for a log line too, so one `None` does not mean that the queue is empty.
        (0..16).for_each(|_| while self.client.poll(Duration::ZERO).is_some() {});
        self.client.context().heard().refusal.take()
    }

    /// A consumer that may not look for its coordinator says so only in an event, and its requests time out.
    fn is_group_forbidden(&self) -> bool {
        self.listen();
        self.client.context().heard().is_group_forbidden
    }

    fn unreachable(&self) -> Failure {
        let cause = self.client.context().heard().error.clone().unwrap_or_else(|| "it does not answer".to_owned());
        Failure::Pause(format!("cannot reach Kafka at {}: {cause}", self.connection.brokers()))
    }
}

fn committed<C: ConsumerContext>(consumer: &BaseConsumer<C>, places: &[Place]) -> Result<GroupOffsets, Fault> {
    let mut query = TopicPartitionList::new();
    for (topic, number) in places {
        query.add_partition(topic, *number);
    }
    let answer = if places.is_empty() { Ok(query) } else { consumer.committed_offsets(query, LAST_CHANCE) };
    let fault = |error: KafkaError| Fault {
        code: error.rdkafka_error_code().unwrap_or(Code::Unknown),
        text: error.to_string(),
    };
    answer.map(|list| offsets::of_list(&list)).map_err(fault)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Beginning,
    End,
    /// Milliseconds since the epoch.
    Time(i64),
}

pub fn group_is_forbidden(group: &str) -> Failure {
    Failure::Pause(format!("this Kafka user may not use the group {group}; grant Read on it in Kafka's ACLs"))
}

/// Whether an error only says that a broker is out of reach, which the client mends by itself.
pub fn is_silence(code: Code) -> bool {
    matches!(
        code,
        Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve
            | Code::Authentication
            | Code::SSL
    )
}

/// Keeps what the client reports of its connections, which a request that times out does not say.
#[derive(Default)]
struct Listener(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    error: Option<String>,
    refusal: Option<String>,
    is_group_forbidden: bool,
}

impl Listener {
    fn heard(&self) -> std::sync::MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        connection::log(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Without its timings, the same error reads the same each time, and is logged once.
        let reason = reason.split(" (after ").next().unwrap_or(reason);
        let mut heard = self.heard();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => return,
            Some(Code::Authentication) => {
                heard.refusal = Some(format!("Kafka refuses the credentials: {reason}; check --kafka.sasl.*"));
            }
            Some(Code::GroupAuthorizationFailed) => heard.is_group_forbidden = true,
            Some(Code::SSL) => heard.refusal = Some(format!("TLS with Kafka failed: {reason}; check --kafka.ssl.*")),
            _ => {}
        }
        heard.error = Some(reason.to_owned());
    }
}

impl ConsumerContext for Listener {}
