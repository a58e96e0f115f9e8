//! Admin requests on any client, without blocking. The crate has no way to learn a topic's id or another group's
//! offsets, and its admin client costs threads and connections of its own.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ptr;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings::{self as sys, rd_kafka_admin_op_t::*};
use rdkafka::client::NativeClient;

use super::offsets::{self, GroupOffsets};
use super::{Fault, Owned, c_text, items, owned_text};

/// After this long a request is answered with an error.
const TIMEOUT_MS: i32 = 5000;
/// The most that the client allows.
const LONGEST_TIMEOUT_MS: i32 = 3_600_000;

/// A request on its way.
pub struct Pending<'a, T> {
    queue: Owned<sys::rd_kafka_queue_t>,
    read: unsafe fn(*mut sys::rd_kafka_event_t) -> Result<T, Fault>,
    client: PhantomData<&'a NativeClient>,
}

impl<'a, T> Pending<'a, T> {
    pub fn poll(&self, wait: Duration) -> Option<Result<T, Fault>> {
        // SAFETY: the queue is this request's alone, so its one event is of the kind that `read` expects.
        unsafe {
            let event = sys::rd_kafka_queue_poll(self.queue.get(), wait.as_millis() as i32);
            let event = Owned::new(event, sys::rd_kafka_event_destroy)?;
            let (code, text) = (sys::rd_kafka_event_error(event.get()), sys::rd_kafka_event_error_string(event.get()));
            Some(Fault::check(code, text).and_then(|()| (self.read)(event.get())))
        }
    }

    /// # Safety
    /// `send` makes one request of the kind `operation`, and `read` takes that kind's answer.
    unsafe fn start(
        client: &'a NativeClient,
        operation: sys::rd_kafka_admin_op_t,
        send: impl FnOnce(*mut sys::rd_kafka_AdminOptions_t, *mut sys::rd_kafka_queue_t),
        read: unsafe fn(*mut sys::rd_kafka_event_t) -> Result<T, Fault>,
    ) -> Result<Self, Fault> {
        // SAFETY: the client outlives the queue, and a request copies its options.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(client.ptr(), operation);
            let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy);
            let queue = Owned::new(sys::rd_kafka_queue_new(client.ptr()), sys::rd_kafka_queue_destroy);
            let (options, queue) = options.zip(queue).ok_or_else(|| Fault::invalid("a request"))?;
            sys::rd_kafka_AdminOptions_set_request_timeout(options.get(), TIMEOUT_MS, ptr::null_mut(), 0);
            send(options.get(), queue.get());
            Ok(Self { queue, read, client: PhantomData })
        }
    }
}

/// The answer about the one thing that a request named.
///
/// # Safety
/// `list` gives the array of a live answer, and stores its length.
unsafe fn only<T>(list: impl FnOnce(*mut usize) -> *mut *const T) -> Result<*const T, Fault> {
    let mut count = 0;
    let start = list(&mut count);
    // SAFETY: the caller's promise.
    unsafe { items(start, count) }.and_then(<[_]>::first).copied().ok_or_else(|| Fault::invalid("an empty answer"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub id: String,
    pub partitions: i32,
}

pub fn describe_topic<'a>(client: &'a NativeClient, topic: &str) -> Result<Pending<'a, Description>, Fault> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<Description, Fault> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DescribeTopics_result(event);
            let topic = only(|count| sys::rd_kafka_DescribeTopics_result_topics(answer, count))?;
            Fault::check_object(sys::rd_kafka_TopicDescription_error(topic))?;
            let mut partitions = 0;
            sys::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
            let id = owned_text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(topic)));
            Ok(Description { id: id.unwrap_or_default(), partitions: partitions as i32 })
        }
    }
    let name = c_text(topic)?;
    // SAFETY: the collection copies the name, and the request copies the collection.
    unsafe {
        let topics = sys::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy).ok_or_else(|| Fault::invalid(topic))?;
        let send = |options: *mut _, queue| sys::rd_kafka_DescribeTopics(client.ptr(), topics.get(), options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, send, read)
    }
}

pub type Settings = HashMap<String, String>;

pub fn topic_settings<'a>(client: &'a NativeClient, topic: &str) -> Result<Pending<'a, Settings>, Fault> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<Settings, Fault> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DescribeConfigs_result(event);
            let topic = only(|count| sys::rd_kafka_DescribeConfigs_result_resources(answer, count))?;
            Fault::check(sys::rd_kafka_ConfigResource_error(topic), sys::rd_kafka_ConfigResource_error_string(topic))?;
            let mut count = 0;
            let entries = sys::rd_kafka_ConfigResource_configs(topic, &mut count);
            let pair = |&entry| {
                owned_text(sys::rd_kafka_ConfigEntry_name(entry))
                    .zip(owned_text(sys::rd_kafka_ConfigEntry_value(entry)))
            };
            Ok(items(entries, count).unwrap_or_default().iter().filter_map(pair).collect())
        }
    }
    let name = c_text(topic)?;
    // SAFETY: the resource copies the name, and the request copies the resource.
    unsafe {
        let resource =
            sys::rd_kafka_ConfigResource_new(sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, name.as_ptr());
        let resource =
            Owned::new(resource, sys::rd_kafka_ConfigResource_destroy).ok_or_else(|| Fault::invalid(topic))?;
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
    pub settings: Vec<(&'static str, String)>,
}

pub fn create_topic<'a>(client: &'a NativeClient, topic: &str, new: &NewTopic) -> Result<Pending<'a, ()>, Fault> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<(), Fault> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_CreateTopics_result(event);
            let topic = only(|count| sys::rd_kafka_CreateTopics_result_topics(answer, count))?;
            Fault::check(sys::rd_kafka_topic_result_error(topic), sys::rd_kafka_topic_result_error_string(topic))
        }
    }
    let (name, partitions, replicas) =
        (c_text(topic)?, new.partitions.unwrap_or(-1), new.replication_factor.unwrap_or(-1));
    // SAFETY: the description copies each text, and the request copies the description.
    unsafe {
        let described = sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
        let described = Owned::new(described, sys::rd_kafka_NewTopic_destroy)
            .ok_or_else(|| Fault::invalid("so many partitions or replicas"))?;
        for (name, value) in &new.settings {
            sys::rd_kafka_NewTopic_set_config(described.get(), c_text(name)?.as_ptr(), c_text(value)?.as_ptr());
        }
        let send =
            |options: *mut _, queue| sys::rd_kafka_CreateTopics(client.ptr(), &mut described.get(), 1, options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, send, read)
    }
}

pub fn delete_topic<'a>(client: &'a NativeClient, topic: &str) -> Result<Pending<'a, ()>, Fault> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<(), Fault> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_DeleteTopics_result(event);
            let topic = only(|count| sys::rd_kafka_DeleteTopics_result_topics(answer, count))?;
            Fault::check(sys::rd_kafka_topic_result_error(topic), sys::rd_kafka_topic_result_error_string(topic))
        }
    }
    let name = c_text(topic)?;
    // SAFETY: the description copies the name, and the request copies the description.
    unsafe {
        let described = Owned::new(sys::rd_kafka_DeleteTopic_new(name.as_ptr()), sys::rd_kafka_DeleteTopic_destroy);
        let described = described.ok_or_else(|| Fault::invalid(topic))?;
        let send =
            |options: *mut _, queue| sys::rd_kafka_DeleteTopics(client.ptr(), &mut described.get(), 1, options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_DELETETOPICS, send, read)
    }
}

/// Deletes the records before each offset.
pub fn delete_records<'a>(client: &'a NativeClient, before: &TopicPartitionList) -> Result<Pending<'a, ()>, Fault> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<(), Fault> {
        // SAFETY: the list borrows from the event.
        let outcomes = unsafe {
            offsets::read(sys::rd_kafka_DeleteRecords_result_offsets(sys::rd_kafka_event_DeleteRecords_result(event)))
        };
        outcomes.into_values().try_for_each(|outcome| outcome.map(drop))
    }
    // SAFETY: the description copies the list, and the request copies the description.
    unsafe {
        let described = Owned::new(sys::rd_kafka_DeleteRecords_new(before.ptr()), sys::rd_kafka_DeleteRecords_destroy);
        let described = described.ok_or_else(|| Fault::invalid("the offsets"))?;
        let send =
            |options: *mut _, queue| sys::rd_kafka_DeleteRecords(client.ptr(), &mut described.get(), 1, options, queue);
        Pending::start(client, RD_KAFKA_ADMIN_OP_DELETERECORDS, send, read)
    }
}

/// Every offset of a group. One that an open transaction may yet change is answered with an error.
///
/// librdkafka aborts the process if this request times out and its coordinator then comes into reach. So it is given
/// an hour, and is only for a client that lives less long.
pub fn group_offsets<'a>(client: &'a NativeClient, group: &str) -> Result<Pending<'a, GroupOffsets>, Fault> {
    unsafe fn read(event: *mut sys::rd_kafka_event_t) -> Result<GroupOffsets, Fault> {
        // SAFETY: all of these borrow from the event.
        unsafe {
            let answer = sys::rd_kafka_event_ListConsumerGroupOffsets_result(event);
            let group = only(|count| sys::rd_kafka_ListConsumerGroupOffsets_result_groups(answer, count))?;
            Fault::check_object(sys::rd_kafka_group_result_error(group))?;
            Ok(offsets::read(sys::rd_kafka_group_result_partitions(group)))
        }
    }
    let name = c_text(group)?;
    // SAFETY: the query copies the name, and the request copies the query. No partitions means all of them.
    unsafe {
        let query = sys::rd_kafka_ListConsumerGroupOffsets_new(name.as_ptr(), ptr::null());
        let query =
            Owned::new(query, sys::rd_kafka_ListConsumerGroupOffsets_destroy).ok_or_else(|| Fault::invalid(group))?;
        let send = |options: *mut _, queue| {
            sys::rd_kafka_AdminOptions_set_request_timeout(options, LONGEST_TIMEOUT_MS, ptr::null_mut(), 0);
            let refusal = sys::rd_kafka_AdminOptions_set_require_stable_offsets(options, 1);
            drop(Owned::new(refusal, sys::rd_kafka_error_destroy));
            sys::rd_kafka_ListConsumerGroupOffsets(client.ptr(), &mut query.get(), 1, options, queue);
        };
        Pending::start(client, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, send, read)
    }
}
