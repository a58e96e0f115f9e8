//! Admin requests on any client, without blocking. The crate has no way to learn a topic's id or another group's
//! offsets, and its admin client costs threads and connections of its own.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;
use std::ptr;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as sys, rd_kafka_AclOperation_t::*, rd_kafka_ResourceType_t::*, rd_kafka_admin_op_t::*};
use rdkafka::client::NativeClient;

use super::offsets::{self, GroupOffsets};
use super::{ClientError, Owned, c_text, items, owned_text};

/// After this long a request is answered with an error.
const TIMEOUT_MS: i32 = 5000;
/// The most that the client allows.
const LONGEST_TIMEOUT_MS: i32 = 3_600_000;

/// A request on its way.
pub struct Pending<'a, T> {
    queue: Owned<sys::rd_kafka_queue_t>,
    read: unsafe fn(*mut sys::rd_kafka_event_t) -> Result<T, ClientError>,
    client: PhantomData<&'a NativeClient>,
}

impl<'a, T> Pending<'a, T> {
    pub fn poll(&self, wait: Duration) -> Option<Result<T, ClientError>> {
        // SAFETY: the queue is this request's alone, so its one event is of the kind that `read` expects.
        unsafe {
            let event = sys::rd_kafka_queue_poll(self.queue.get(), wait.as_millis() as i32);
            let event = Owned::new(event, sys::rd_kafka_event_destroy)?;
            let (code, text) = (sys::rd_kafka_event_error(event.get()), sys::rd_kafka_event_error_string(event.get()));
            Some(ClientError::check(code, text).and_then(|()| (self.read)(event.get())))
        }
    }

    /// # Safety
    /// `send` makes one request of the kind `operation`, and `read` takes that kind's answer.
    unsafe fn start(
        client: &'a NativeClient,
        operation: sys::rd_kafka_admin_op_t,
        send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
        read: unsafe fn(*mut sys::rd_kafka_event_t) -> Result<T, ClientError>,
    ) -> Result<Self, ClientError> {
        // SAFETY: the client outlives the queue, and a request copies its options.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(client.ptr(), operation);
            let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy);
            let queue = Owned::new(sys::rd_kafka_queue_new(client.ptr()), sys::rd_kafka_queue_destroy);
            let (options, queue) = options.zip(queue).ok_or_else(|| ClientError::invalid("a request"))?;
            sys::rd_kafka_AdminOptions_set_request_timeout(options.get(), TIMEOUT_MS, ptr::null_mut(), 0);
            send(options.get(), queue.get());
            Ok(Self { queue, read, client: PhantomData })
        }
    }
}

/// # Safety
/// `array` gives null, or an array of an answer that lives for `'a`, and stores its length.
unsafe fn list<'a, T>(array: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let start = array(&mut count);
    // SAFETY: the caller's promise.
    unsafe { items(start, count) }.unwrap_or_default()
}

/// The answer about the one thing that a request named.
///
/// # Safety
/// As for [`list`].
unsafe fn only<T>(array: impl FnOnce(*mut usize) -> *mut *const T) -> Result<*const T, ClientError> {
    // SAFETY: the caller's promise.
    unsafe { list(array) }.first().copied().ok_or_else(|| ClientError::invalid("an empty answer"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub id: String,
    pub partitions: i32,
    /// Of the partition that has fewest.
    pub replicas: usize,
    /// This user's rights. They are true if the broker does not say (KIP-430).
    pub may_read: bool,
    pub may_write: bool,
}

/// What Kafka says of each topic, in the order of the request.
pub type Descriptions = Vec<Result<Description, ClientError>>;

/// No name may be there twice.
pub fn describe_topics<'a>(
    client: &'a NativeClient,
    topics: &[&str],
) -> Result<Pending<'a, Descriptions>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<Descriptions, ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DescribeTopics_result(event);
            let topics = list(|count| sys::rd_kafka_DescribeTopics_result_topics(answer, count));
            Ok(topics.iter().map(|&topic| read_one(topic)).collect())
        }
    }
    unsafe fn read_one(topic: *const sys::rd_kafka_TopicDescription_t) -> Result<Description, ClientError> {
        // SAFETY: all of these borrow from the description.
        unsafe {
            ClientError::check_object(sys::rd_kafka_TopicDescription_error(topic))?;
            let id = owned_text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(topic)));
            let partitions = list(|count| sys::rd_kafka_TopicDescription_partitions(topic, count));
            let replicas = |&partition| list(|count| sys::rd_kafka_TopicPartitionInfo_replicas(partition, count)).len();
            let rights = list(|count| sys::rd_kafka_TopicDescription_authorized_operations(topic, count).cast_mut());
            // Whoever gets this answer may describe the topic, so a list without that right says nothing.
            let may = |right| rights.contains(&right) || !rights.contains(&RD_KAFKA_ACL_OPERATION_DESCRIBE);
            Ok(Description {
                id: id.unwrap_or_default(),
                partitions: partitions.len() as i32,
                replicas: partitions.iter().map(replicas).min().unwrap_or(0),
                may_read: may(RD_KAFKA_ACL_OPERATION_READ),
                may_write: may(RD_KAFKA_ACL_OPERATION_WRITE),
            })
        }
    }
    let names = topics.iter().map(|topic| c_text(topic)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
    // SAFETY: the collection copies the names, and the request copies the collection.
    unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics =
            Owned::new(topics, sys::rd_kafka_TopicCollection_destroy).ok_or_else(|| ClientError::invalid("topics"))?;
        let send = |options: *mut _, queue| {
            let refusal = sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            drop(Owned::new(refusal, sys::rd_kafka_error_destroy));
            sys::rd_kafka_DescribeTopics(client.ptr(), topics.get(), options, queue);
        };
        Pending::start(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, send, read)
    }
}

/// The ids of the brokers that are up.
pub fn brokers(client: &NativeClient) -> Result<Pending<'_, Vec<i32>>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<Vec<i32>, ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DescribeCluster_result(event);
            let nodes = list(|count| sys::rd_kafka_DescribeCluster_result_nodes(answer, count));
            Ok(nodes.iter().map(|&node| sys::rd_kafka_Node_id(node)).collect())
        }
    }
    // SAFETY: the request has no arguments.
    unsafe {
        let send = |options: *mut _, queue| sys::rd_kafka_DescribeCluster(client.ptr(), options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER, send, read)
    }
}

/// The groups that this user may describe. It is an error if any broker does not say.
pub fn groups(client: &NativeClient) -> Result<Pending<'_, Vec<String>>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<Vec<String>, ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_ListConsumerGroups_result(event);
            let errors = list(|count| sys::rd_kafka_ListConsumerGroups_result_errors(answer, count));
            errors.iter().try_for_each(|&error| ClientError::check_object(error))?;
            let groups = list(|count| sys::rd_kafka_ListConsumerGroups_result_valid(answer, count));
            Ok(groups
                .iter()
                .filter_map(|&group| owned_text(sys::rd_kafka_ConsumerGroupListing_group_id(group)))
                .collect())
        }
    }
    // SAFETY: the request has no arguments.
    unsafe {
        let send = |options: *mut _, queue| sys::rd_kafka_ListConsumerGroups(client.ptr(), options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS, send, read)
    }
}

pub type Configs = HashMap<String, String>;

pub fn topic_configs<'a>(client: &'a NativeClient, topic: &str) -> Result<Pending<'a, Configs>, ClientError> {
    configs(client, RD_KAFKA_RESOURCE_TOPIC, topic)
}

pub fn broker_configs(client: &NativeClient, id: i32) -> Result<Pending<'_, Configs>, ClientError> {
    configs(client, RD_KAFKA_RESOURCE_BROKER, &id.to_string())
}

fn configs<'a>(
    client: &'a NativeClient,
    kind: sys::rd_kafka_ResourceType_t,
    name: &str,
) -> Result<Pending<'a, Configs>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<Configs, ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DescribeConfigs_result(event);
            let one = only(|count| sys::rd_kafka_DescribeConfigs_result_resources(answer, count))?;
            ClientError::check(
                sys::rd_kafka_ConfigResource_error(one),
                sys::rd_kafka_ConfigResource_error_string(one),
            )?;
            let entries = list(|count| sys::rd_kafka_ConfigResource_configs(one, count));
            let pair = |&entry| {
                owned_text(sys::rd_kafka_ConfigEntry_name(entry))
                    .zip(owned_text(sys::rd_kafka_ConfigEntry_value(entry)))
            };
            Ok(entries.iter().filter_map(pair).collect())
        }
    }
    let c_name = c_text(name)?;
    // SAFETY: the resource copies the name, and the request copies the resource.
    unsafe {
        let resource = sys::rd_kafka_ConfigResource_new(kind, c_name.as_ptr());
        let resource =
            Owned::new(resource, sys::rd_kafka_ConfigResource_destroy).ok_or_else(|| ClientError::invalid(name))?;
        let send = |options: *mut _, queue| {
            sys::rd_kafka_DescribeConfigs(client.ptr(), &mut resource.get(), 1, options, queue)
        };
        Pending::start(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, send, read)
    }
}

/// What is left out is the broker's default.
#[derive(Clone, Default)]
pub struct NewTopic {
    pub partitions: Option<i32>,
    pub replication_factor: Option<i32>,
    pub configs: BTreeMap<String, String>,
}

pub fn create_topic<'a>(client: &'a NativeClient, topic: &str, new: &NewTopic) -> Result<Pending<'a, ()>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<(), ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_CreateTopics_result(event);
            let topic = only(|count| sys::rd_kafka_CreateTopics_result_topics(answer, count))?;
            ClientError::check(sys::rd_kafka_topic_result_error(topic), sys::rd_kafka_topic_result_error_string(topic))
        }
    }
    let (name, partitions, replicas) =
        (c_text(topic)?, new.partitions.unwrap_or(-1), new.replication_factor.unwrap_or(-1));
    // SAFETY: the description copies each text, and the request copies the description.
    unsafe {
        let described = sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
        let described = Owned::new(described, sys::rd_kafka_NewTopic_destroy)
            .ok_or_else(|| ClientError::invalid("so many partitions or replicas"))?;
        for (name, value) in &new.configs {
            sys::rd_kafka_NewTopic_set_config(described.get(), c_text(name)?.as_ptr(), c_text(value)?.as_ptr());
        }
        let send =
            |options: *mut _, queue| sys::rd_kafka_CreateTopics(client.ptr(), &mut described.get(), 1, options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, send, read)
    }
}

pub fn delete_topic<'a>(client: &'a NativeClient, topic: &str) -> Result<Pending<'a, ()>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<(), ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DeleteTopics_result(event);
            let topic = only(|count| sys::rd_kafka_DeleteTopics_result_topics(answer, count))?;
            ClientError::check(sys::rd_kafka_topic_result_error(topic), sys::rd_kafka_topic_result_error_string(topic))
        }
    }
    let name = c_text(topic)?;
    // SAFETY: the description copies the name, and the request copies the description.
    unsafe {
        let described = Owned::new(sys::rd_kafka_DeleteTopic_new(name.as_ptr()), sys::rd_kafka_DeleteTopic_destroy);
        let described = described.ok_or_else(|| ClientError::invalid(topic))?;
        let send =
            |options: *mut _, queue| sys::rd_kafka_DeleteTopics(client.ptr(), &mut described.get(), 1, options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_DELETETOPICS, send, read)
    }
}

/// Deletes the records before each offset.
pub fn delete_records<'a>(
    client: &'a NativeClient,
    before: &TopicPartitionList,
) -> Result<Pending<'a, ()>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<(), ClientError> {
        // SAFETY: the list borrows from the event.
        let outcomes = unsafe {
            offsets::read(sys::rd_kafka_DeleteRecords_result_offsets(sys::rd_kafka_event_DeleteRecords_result(event)))
        };
        outcomes.into_values().try_for_each(|outcome| outcome.map(drop))
    }
    // SAFETY: the description copies the list, and the request copies the description.
    unsafe {
        let described = Owned::new(sys::rd_kafka_DeleteRecords_new(before.ptr()), sys::rd_kafka_DeleteRecords_destroy);
        let described = described.ok_or_else(|| ClientError::invalid("the offsets"))?;
        let send =
            |options: *mut _, queue| sys::rd_kafka_DeleteRecords(client.ptr(), &mut described.get(), 1, options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_DELETERECORDS, send, read)
    }
}

/// Every offset of a group. One that an open transaction may yet change is answered with an error.
///
/// Workaround (librdkafka 2.16, issues 3663 and 4605): the process aborts if this request times out and its coordinator
/// then comes into reach. So it is given an hour, and is only for a client that lives less long.
pub fn group_offsets<'a>(client: &'a NativeClient, group: &str) -> Result<Pending<'a, GroupOffsets>, ClientError> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<GroupOffsets, ClientError> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_ListConsumerGroupOffsets_result(event);
            let group = only(|count| sys::rd_kafka_ListConsumerGroupOffsets_result_groups(answer, count))?;
            ClientError::check_object(sys::rd_kafka_group_result_error(group))?;
            Ok(offsets::read(sys::rd_kafka_group_result_partitions(group)))
        }
    }
    let name = c_text(group)?;
    // SAFETY: the query copies the name, and the request copies the query. No partitions means all of them.
    unsafe {
        let query = sys::rd_kafka_ListConsumerGroupOffsets_new(name.as_ptr(), ptr::null());
        let query = Owned::new(query, sys::rd_kafka_ListConsumerGroupOffsets_destroy)
            .ok_or_else(|| ClientError::invalid(group))?;
        let send = |options: *mut _, queue| {
            sys::rd_kafka_AdminOptions_set_request_timeout(options, LONGEST_TIMEOUT_MS, ptr::null_mut(), 0);
            let refusal = sys::rd_kafka_AdminOptions_set_require_stable_offsets(options, 1);
            drop(Owned::new(refusal, sys::rd_kafka_error_destroy));
            sys::rd_kafka_ListConsumerGroupOffsets(client.ptr(), &mut query.get(), 1, options, queue);
        };
        Pending::start(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, send, read)
    }
}
