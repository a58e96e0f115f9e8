//! The one list of apps.

use leat_topology::Catalog;

pub static CATALOG: Catalog = Catalog {
    apps: &[
        &leat_http_ingest::HTTP,
        &leat_http_ingest::HTTP_INGEST,
        &leat_time::SPEC,
        &leat_steps::FILTER,
        &leat_steps::TRANSFORM,
        &leat_steps::SPLITTER,
        &leat_steps::HEADER_ENRICHER,
        &leat_steps::BRIDGE,
        &leat_stateful::AGGREGATE,
        &leat_stateful::DEDUPE,
        &leat_stateful::JOIN,
        &leat_stateful::TABLE,
        &leat_http_request::SPEC,
        &leat_steps::ROUTER,
        &leat_log_sink::SPEC,
        &leat_jdbc_sink::SPEC,
        &leat_mongodb_sink::SPEC,
    ],
    translate: leat_runtime::options::translate,
};
