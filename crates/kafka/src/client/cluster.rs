//! Questions to the cluster about topics and groups. Every call blocks, for a few seconds at most.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::NativeClient;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use tokio_util::sync::CancellationToken;

use super::bindings::admin::{self, Configs, Description, NewTopic, Pending};
use super::bindings::offsets::{self, Committed, GroupOffsets};
use super::connection::{Connection, Logging, Properties};
use super::errors::{ErrorLog, is_transport_error};
use super::standalone::StandaloneConsumer;
use super::subscription::subscribed_topics;
use super::{Authenticated, ClientError};
use crate::failure::Failure;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than a transaction can stay open: its timeout, and the time that the broker takes to notice.
const STABLE_OFFSETS_TIMEOUT: Duration = Duration::from_secs(30);
const LAST_CHANCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);

/// A topic and a partition's number.
pub type TopicPartition = (String, i32);
pub type Offsets = BTreeMap<TopicPartition, Committed>;

pub struct Cluster {
    pub connection: Connection,
    client: StandaloneConsumer<ErrorLog>,
    group: String,
    stop: CancellationToken,
    has_answered: AtomicBool,
}

impl Cluster {
    /// `group` is the one whose [committed offsets](Self::committed_offsets) it gives, or is empty. Calls give up early
    /// once `stop` is cancelled.
    pub fn new(connection: Connection, group: &str, stop: CancellationToken) -> Result<Self, Failure> {
        // So that the end of a partition is its true end, and not the start of an open transaction.
        let mut fixed = vec![("isolation.level", "read_uncommitted"), ("enable.auto.commit", "false")];
        fixed.extend((!group.is_empty()).then_some(("group.id", group)));
        let client =
            StandaloneConsumer::new(&connection, Properties { defaults: &[], fixed: &fixed }, ErrorLog::default())?;
        Ok(Self { client, group: group.to_owned(), connection, stop, has_answered: false.into() })
    }

    /// Another client of the same cluster, which gives up when this one does.
    pub fn another(&self, group: &str) -> Result<Self, Failure> {
        Self::new(self.connection.clone(), group, self.stop.clone())
    }

    /// `None` if there is no such topic.
    pub fn describe(&self, topic: &str) -> Result<Option<Description>, Failure> {
        Ok(self.describe_all(&[topic])?.pop().flatten())
    }

    /// The same for each of several, in one request. No name may be there twice.
    pub fn describe_all(&self, topics: &[&str]) -> Result<Vec<Option<Description>>, Failure> {
        let failed = |topic: &str, error| Failure::Pause(format!("cannot look up the topic {topic}: {error}"));
        let answers = self.ask(|client| admin::describe_topics(client, topics))?;
        let read = |(answer, topic): (Result<Description, ClientError>, &&str)| match answer {
            Ok(description) => Ok(Some(description)),
            Err(ClientError { code: Code::UnknownTopicOrPartition, .. }) => Ok(None),
            Err(ClientError { code: Code::TopicAuthorizationFailed, .. }) => {
                Err(Failure::Pause(format!("this Kafka user may not use the topic {topic}; grant it in Kafka's ACLs")))
            }
            Err(ClientError { code, .. }) if is_transport_error(code) => Err(self.unreachable()),
            Err(error) => Err(failed(topic, error)),
        };
        match answers.map_err(|error| failed(&topics.join(", "), error))? {
            answers if answers.len() == topics.len() => answers.into_iter().zip(topics).map(read).collect(),
            _ => Err(Failure::Pause(format!("Kafka has left one of {} out of its answer", topics.join(", ")))),
        }
    }

    /// Whether Kafka's ACLs hide the topic from this user.
    pub fn is_forbidden(&self, topic: &str) -> Result<bool, Failure> {
        let answers = self.ask(|client| admin::describe_topics(client, &[topic]))?;
        Ok(matches!(answers.as_deref(), Ok([Err(ClientError { code: Code::TopicAuthorizationFailed, .. })])))
    }

    /// Returns once every broker knows the topic, also if another client has just created it. The inner error is
    /// Kafka's refusal.
    pub fn create(&self, topic: &str, new: &NewTopic) -> Result<Result<Description, ClientError>, Failure> {
        match self.ask(|client| admin::create_topic(client, topic, new))? {
            Ok(()) => tracing::info!("created the topic {topic}"),
            Err(ClientError { code: Code::TopicAlreadyExists, .. }) => {}
            Err(error) => return Ok(Err(error)),
        }
        let unseen = || format!("the new topic {topic} has not reached every broker");
        self.until(TIMEOUT, unseen, || self.describe(topic)).map(Ok)
    }

    /// The ids of those that are up.
    pub fn brokers(&self) -> Result<Vec<i32>, Failure> {
        self.ask(admin::brokers)?.map_err(|error| Failure::Pause(format!("cannot list Kafka's brokers: {error}")))
    }

    /// Those of any one broker. Empty if the cluster does not show them to this user, as many managed ones do not.
    pub fn broker_configs(&self) -> Result<Configs, Failure> {
        let Some(&id) = self.brokers()?.first() else { return Ok(Configs::new()) };
        Ok(self.ask(|client| admin::broker_configs(client, id))?.unwrap_or_default())
    }

    pub fn topics(&self) -> Result<Vec<String>, Failure> {
        Ok(self.client.fetch_metadata(None, TIMEOUT)?.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    pub fn groups(&self) -> Result<Vec<String>, Failure> {
        self.ask(admin::groups)?.map_err(|error| Failure::Pause(format!("cannot list Kafka's groups: {error}")))
    }

    /// Empty if this user may not read them.
    pub fn topic_configs(&self, topic: &str) -> Result<Configs, Failure> {
        let unseen = || format!("the topic {topic} has not reached every broker");
        self.until(TIMEOUT, unseen, || match self.ask(|client| admin::topic_configs(client, topic))? {
            Ok(settings) => Ok(Some(settings)),
            Err(ClientError { code: Code::TopicAuthorizationFailed, .. }) => Ok(Some(Configs::new())),
            Err(ClientError { code: Code::UnknownTopicOrPartition, .. }) => Ok(None),
            Err(error) => Err(Failure::Pause(format!("cannot read the settings of the topic {topic}: {error}"))),
        })
    }

    pub fn delete(&self, topic: &str) -> Result<(), Failure> {
        match self.ask(|client| admin::delete_topic(client, topic))? {
            Ok(()) | Err(ClientError { code: Code::UnknownTopicOrPartition, .. }) => {}
            Err(error) => return Err(Failure::Pause(format!("cannot delete the topic {topic}: {error}"))),
        }
        let lingering = || format!("the topic {topic} has not left every broker");
        self.until(TIMEOUT, lingering, || Ok(self.describe(topic)?.is_none().then_some(())))
    }

    /// Deletes the records before each offset.
    pub fn delete_records(&self, before: &TopicPartitionList) -> Result<(), Failure> {
        self.ask(|client| admin::delete_records(client, before))?.map_err(|error| Failure::Pause(error.text))
    }

    /// The last committed offsets of this client's group. A transaction that is open may yet move them.
    pub fn committed_offsets(&self, partitions: &[TopicPartition]) -> Result<Offsets, Failure> {
        self.until_stable(&self.group, TIMEOUT, || Ok(committed(&self.client, partitions)))
    }

    /// The offsets of the group of a `read_committed` consumer, once no open transaction can change them (KIP-447).
    pub fn stable_offsets<C: ConsumerContext>(
        &self,
        group: &str,
        consumer: &BaseConsumer<C>,
        partitions: &[TopicPartition],
    ) -> Result<Offsets, Failure> {
        self.until_stable(group, STABLE_OFFSETS_TIMEOUT, || Ok(committed(consumer, partitions)))
    }

    /// The same, for a group that this app does not belong to.
    pub fn offsets_of_other(&self, group: &str, partitions: &[TopicPartition]) -> Result<Offsets, Failure> {
        let consumer = StandaloneConsumer::of_group(&self.connection, group)?;
        // See `is_group_forbidden`. Here the event is with this consumer.
        let is_refusal = |error: KafkaError| error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed);
        let is_forbidden = || (0..16).filter_map(|_| consumer.poll(Duration::ZERO)?.err()).any(is_refusal);
        self.until_stable(group, STABLE_OFFSETS_TIMEOUT, || match committed(&consumer, partitions) {
            Err(_) if is_forbidden() => Err(group_is_forbidden(group)),
            read => Ok(read),
        })
    }

    /// Every stable offset of a group. It is for commands only: see [`admin::group_offsets`].
    pub fn all_offsets(&self, group: &str) -> Result<Offsets, Failure> {
        self.until_stable(group, STABLE_OFFSETS_TIMEOUT, || self.ask(|client| admin::group_offsets(client, group)))
    }

    /// The first offset of each partition that is at or after a time, or the beginning or the end.
    pub fn list_offsets(&self, topic: &str, partitions: &[i32], mark: OffsetSpec) -> Result<Vec<i64>, Failure> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = match mark {
            OffsetSpec::Earliest => Offset::Beginning,
            OffsetSpec::Latest => Offset::End,
            OffsetSpec::Timestamp(ms) => Offset::Offset(ms.max(0)),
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
                    (Some(Offset::End), OffsetSpec::Timestamp(_)) => {
                        Ok(self.list_offsets(topic, &[number], OffsetSpec::Latest)?.pop())
                    }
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

    /// A group that does not exist is no error.
    pub fn delete_group(&self, group: &str) -> Result<(), Failure> {
        let admin: Authenticated<AdminClient<_>> =
            self.connection.client(Properties { defaults: &[], fixed: &[] }, Logging(()))?;
        // Workaround (librdkafka 2.16, issue 4605): the process aborts if this request times out and the coordinator
        // then comes back. So an outage is first met by a request that can fail safely. One that begins in between
        // can still abort the process.
        self.members(group)?;
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(30)));
        let failed =
            |error: &dyn std::fmt::Display| Failure::Pause(format!("cannot delete the group {group}: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread().build().map_err(|error| failed(&error))?;
        match runtime.block_on(admin.delete_groups(&[group], &options)).map_err(|error| failed(&error))?.pop() {
            Some(Err((_, code))) if code != Code::GroupIdNotFound => Err(failed(&code)),
            _ => Ok(()),
        }
    }

    fn until_stable(
        &self,
        group: &str,
        limit: Duration,
        read: impl Fn() -> Result<Result<GroupOffsets, ClientError>, Failure>,
    ) -> Result<Offsets, Failure> {
        let unstable = || {
            format!("the offsets of the group {group} are held by an open transaction, or their broker does not answer")
        };
        self.until(limit, unstable, || {
            let offsets = read()?.and_then(|offsets| {
                let offsets = offsets.into_iter();
                let offsets = offsets.filter(|(_, committed)| !matches!(committed, Ok(Committed { offset: ..0, .. })));
                offsets.map(|(place, committed)| Ok((place, committed?))).collect()
            });
            match offsets {
                Ok(offsets) => Ok(Some(offsets)),
                Err(error) => match error.code {
                    Code::UnstableOffsetCommit
                    | Code::CoordinatorLoadInProgress
                    | Code::CoordinatorNotAvailable
                    | Code::NotCoordinator => Ok(None),
                    Code::GroupIdNotFound => Ok(Some(BTreeMap::new())),
                    Code::GroupAuthorizationFailed => Err(group_is_forbidden(group)),
                    code if is_transport_error(code) && self.is_group_forbidden() => Err(group_is_forbidden(group)),
                    code if is_transport_error(code) => Ok(None),
                    _ => Err(Failure::Pause(format!("cannot read the offsets of the group {group}: {error}"))),
                },
            }
        })
    }

    /// The outer error is a cluster that does not answer, and the inner one its answer.
    fn ask<'a, T>(
        &'a self,
        request: impl FnOnce(&'a NativeClient) -> Result<Pending<'a, T>, ClientError>,
    ) -> Result<Result<T, ClientError>, Failure> {
        // What the client reported before this request may be out of date.
        self.poll_events();
        let pending = request(self.client.client().native_client()).map_err(|error| Failure::Stop(error.text))?;
        let began = Instant::now();
        loop {
            match pending.poll(PAUSE) {
                Some(Err(ClientError { code, .. })) if is_transport_error(code) => return Err(self.unreachable()),
                Some(answer) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(answer);
                }
                None if began.elapsed() > TIMEOUT => return Err(self.unreachable()),
                None => self.check_not_stopping(began)?,
            }
            // An expired token is refused too, and then the cause is with its issuer.
            if let Some(failure) =
                self.connection.token_failure().or(self.poll_events().map(Failure::ConnectionRefused))
            {
                return Err(failure);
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
            self.check_not_stopping(began)?;
            std::thread::sleep(PAUSE);
        }
        Err(Failure::Pause(otherwise()))
    }

    /// An app that is stopping still has its last commit to make, but does not wait out an outage.
    pub fn check_not_stopping(&self, began: Instant) -> Result<(), Failure> {
        if self.stop.is_cancelled() && began.elapsed() > LAST_CHANCE {
            return Err(Failure::Superseded("the app is stopping".to_owned()));
        }
        Ok(())
    }

    /// Serves the client's events, and returns a refusal that was among them.
    fn poll_events(&self) -> Option<String> {
        // `poll` gives `None` for a log line too, so one `None` does not mean that the queue is empty.
        (0..16).for_each(|_| while self.client.poll(Duration::ZERO).is_some() {});
        self.client.context().errors().refusal.take()
    }

    /// A consumer that may not look for its coordinator says so only in an event, and its requests time out.
    fn is_group_forbidden(&self) -> bool {
        self.poll_events();
        self.client.context().errors().is_group_forbidden
    }

    fn unreachable(&self) -> Failure {
        let wrong_protocol = || (!self.has_answered.load(Ordering::Relaxed)).then(|| self.connection.tls_failure())?;
        if let Some(failure) = self.connection.token_failure().or_else(wrong_protocol) {
            return failure;
        }
        let cause = self.client.context().errors().error.clone().unwrap_or_else(|| "it does not answer".to_owned());
        let advice = if self.connection.has_unused_login() { "; a login needs security.protocol=SASL_SSL" } else { "" };
        Failure::Pause(format!("cannot reach Kafka at {}: {cause}{advice}", self.connection.brokers()))
    }
}

pub(super) fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &[TopicPartition],
) -> Result<GroupOffsets, ClientError> {
    let mut query = TopicPartitionList::new();
    for (topic, number) in partitions {
        query.add_partition(topic, *number);
    }
    let answer = if partitions.is_empty() { Ok(query) } else { consumer.committed_offsets(query, LAST_CHANCE) };
    let error = |error: KafkaError| ClientError {
        code: error.rdkafka_error_code().unwrap_or(Code::Unknown),
        text: error.to_string(),
    };
    answer.map(|list| offsets::of_list(&list)).map_err(error)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetSpec {
    Earliest,
    Latest,
    /// Milliseconds since the epoch.
    Timestamp(i64),
}

pub fn group_is_forbidden(group: &str) -> Failure {
    Failure::Pause(format!("this Kafka user may not use the group {group}; grant Read on it in Kafka's ACLs"))
}
