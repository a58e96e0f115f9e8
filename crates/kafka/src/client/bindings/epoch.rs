//! Keeps an idempotent producer from starting a new epoch, in which it would write some records twice.
//!
//! A leader that loses its place answers NOT_LEADER_OR_FOLLOWER also for a batch that it has appended. The client sends
//! that batch again, and the new leader knows it by its epoch and sequence number. But if any partition meanwhile gets
//! OUT_OF_ORDER_SEQUENCE_NUMBER or UNKNOWN_PRODUCER_ID, librdkafka 2.16 starts a new epoch and numbers all waiting
//! batches anew, so the leader appends them a second time (confluentinc/librdkafka#4953).
//!
//! Workaround: no setting turns that off, and the only notice is a line of `debug=eos` just before it. So the log is
//! read on the thread that writes it, and that line raises a fatal error, after which the client sends no new request.
//! The names of these lines are not part of librdkafka's interface: the test below fails if an upgrade changes them.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::Arc;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as sys, rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE};
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;

use super::ClientError;

/// The facilities of the lines that announce a new epoch.
const BEFORE_NEW_EPOCH: [&CStr; 2] = [c"ERRSEQ", c"UNKPID"];

/// Call it before the first record, on a producer that has `eos` in its `debug` setting. From then on the context's
/// `log` is called on librdkafka's own threads, so it must not call the client.
pub fn fail_before_new_epoch<C: ClientContext>(client: &Client<C>) -> Result<(), ClientError> {
    let native = client.native_ptr();
    // SAFETY: the client is live. Its opaque pointer is checked to be the context, as `on_log` takes it to be. The
    // crate turns `log.queue` on whatever it is given, so it can only be turned off here; it is a plain flag, and a
    // line that another thread logs meanwhile arrives by either way.
    let is_set = unsafe {
        ptr::eq(sys::rd_kafka_opaque(native).cast(), Arc::as_ptr(client.context())) && {
            sys::rd_kafka_set_logger(native, Some(on_log::<C>));
            let config = sys::rd_kafka_conf(native).cast_mut();
            sys::rd_kafka_conf_set(config, c"log.queue".as_ptr(), c"false".as_ptr(), ptr::null_mut(), 0)
                == sys::rd_kafka_conf_res_t::RD_KAFKA_CONF_OK
        }
    };
    is_set.then_some(()).ok_or_else(|| ClientError::invalid("a callback for its log"))
}

unsafe extern "C" fn on_log<C: ClientContext>(
    client: *const sys::rd_kafka_t,
    _level: c_int,
    facility: *const c_char,
    message: *const c_char,
) {
    // SAFETY: both texts are C strings, and the context outlives the client's threads. librdkafka holds no lock while
    // it logs the two lines: the branches beside them raise fatal errors themselves.
    unsafe {
        let Some(context) = client.as_ref().and_then(|client| sys::rd_kafka_opaque(client).cast::<C>().as_ref()) else {
            return;
        };
        let facility = CStr::from_ptr(facility);
        context.log(RDKafkaLogLevel::Debug, &facility.to_string_lossy(), &CStr::from_ptr(message).to_string_lossy());
        if BEFORE_NEW_EPOCH.contains(&facility) {
            // Despite its name, this is the public way to put a client into the state of any other fatal error.
            sys::rd_kafka_test_fatal_error(client.cast_mut(), RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE, message);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer, PurgeConfig};
    use rdkafka::types::RDKafkaApiKey;
    use rdkafka::types::RDKafkaRespErr::{self, *};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    /// How many records are written, if the first answers to two batches are these errors. A real broker gives them
    /// only by chance, about once in some thousand elections.
    fn written(errors: &[RDKafkaRespErr], is_guarded: bool) -> i64 {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("t", 1, 1).unwrap();
        cluster.request_errors(RDKafkaApiKey::Produce, errors);
        let settings =
            [("enable.gapless.guarantee", "true"), ("enable.idempotence", "true"), ("batch.num.messages", "1")];
        let mut config: ClientConfig = settings.map(|(name, value)| (name.into(), value.into())).into_iter().collect();
        config.set("bootstrap.servers", cluster.bootstrap_servers()).set("debug", "eos");
        let producer: BaseProducer = config.set_log_level(RDKafkaLogLevel::Debug).create().unwrap();
        if is_guarded {
            fail_before_new_epoch(producer.client()).unwrap();
        }
        // While the broker is down both records are queued, so they are then in flight together.
        cluster.broker_down(1).unwrap();
        (0..2).for_each(|_| producer.send(BaseRecord::<(), _>::to("t").partition(0).payload("v")).unwrap());
        cluster.broker_round_trip_time(1, Duration::from_millis(100)).unwrap();
        cluster.broker_up(1).unwrap();
        let began = std::time::Instant::now();
        while producer.in_flight_count() > 0 {
            assert!(began.elapsed() < TIMEOUT, "the records were never reported");
            producer.poll(Duration::from_millis(10));
            if producer.client().fatal_error().is_some() {
                producer.purge(PurgeConfig::default().queue());
            }
        }
        assert_eq!(producer.client().fatal_error().is_some(), is_guarded);
        producer.client().fetch_watermarks("t", 0, TIMEOUT).unwrap().1
    }

    #[test]
    fn a_producer_that_would_send_its_batches_again_in_a_new_epoch_fails_instead() {
        let not_leader = RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION;
        // Each pair gives only one of the two lines, so that neither can stand in for the other.
        for errors in [
            [not_leader, RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER],
            [RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID, not_leader],
        ] {
            assert_eq!([false, true].map(|is_guarded| written(&errors, is_guarded)), [2, 0], "{errors:?}");
        }
    }
}
