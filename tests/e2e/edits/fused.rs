//! Turning `--fuse` on and off.

use leat_harness::{Process, until};

use super::{Edited, HTTP, JDBC};

const APPS: [&str; 4] = [HTTP, "filter", "transform", JDBC];

impl Edited {
    fn fused(&self, apps: &[&str], properties: &str) -> std::process::Command {
        let mut command = self.command(apps);
        command.args(["--fuse", "--properties", properties]);
        command
    }

    #[track_caller]
    fn run_fused(&self, apps: &[&str], properties: &str) {
        let mut process = Process::ready(&mut self.fused(apps, properties));
        self.post(&process.url(), 3);
        self.until_each_once();
        process.stop();
    }
}

#[test]
fn each_record_is_one_row_whichever_steps_are_fused_and_what_would_be_left_stops_the_edit() {
    let stream = Edited::new();
    stream.run(&APPS);
    stream.leave_backlog("transform", 2);
    stream.assert_says(
        &Process::finish(&mut stream.fused(&APPS, ""), 1),
        "has yet to take all records of NAME.transform",
    );
    stream.run(&APPS);
    for properties in ["", "deployer.*.fuse=false", "deployer.filter.fuse=false"] {
        stream.leave_backlog("http", 4);
        stream.run_fused(&APPS, properties);
    }
    // The apps and their topics stay, and `transform` moves from after the topic to before it.
    let moved = [HTTP, "transform", "filter", JDBC];
    stream.leave_backlog("filter", 2);
    let refused = Process::finish(&mut stream.fused(&moved, "deployer.filter.fuse=false"), 1);
    stream.assert_says(&refused, "the steps both before and after NAME.filter have changed");
    stream.run_fused(&APPS, "deployer.filter.fuse=false");
    stream.run_fused(&moved, "deployer.filter.fuse=false");
}

#[test]
fn records_in_a_topic_that_a_fused_stream_has_left_are_each_one_row_if_its_warning_is_followed() {
    let stream = Edited::new();
    stream.run(&APPS);
    stream.run_fused(&APPS, "");
    let refused = Process::finish(&mut stream.leat(&["send", "NAME.transform", "--input=/dev/null"]), 1);
    stream.assert_says(&refused, "NAME.transform runs inside NAME.jdbc");
    let warns = |apps: &[&str], remedy| {
        stream.leave_backlog("transform", 2);
        let mut process = Process::ready(&mut stream.fused(apps, ""));
        stream.assert_says(&process, remedy);
        process.stop();
    };
    warns(&APPS, "deploy the stream with deployer.transform.fuse=false for a while");
    stream.run_fused(&APPS, "deployer.transform.fuse=false");

    stream.run_fused(&[HTTP, "filter", JDBC], "");
    warns(&[HTTP, "filter", JDBC], "give NAME.jdbc --input=NAME.filter,NAME.transform for a while");
    stream.run_fused(&[HTTP, "filter", &format!("{JDBC} --input=NAME.filter,NAME.transform")], "");
}

#[test]
fn a_tap_in_another_process_keeps_its_topic_or_says_that_it_has_none() {
    let stream = Edited::new();
    stream.run(&APPS);
    let tap = || stream.leat(&["run", "--name=NAME-tap", ":NAME.filter > log"]);
    let mut running = Process::ready(&mut tap());
    stream.assert_says(
        &Process::finish(&mut stream.fused(&APPS, ""), 1),
        "NAME-tap.log reads NAME.filter, which a fused",
    );
    running.stop();
    stream.run_fused(&APPS, "");

    let mut waiting = Process::start(&mut tap());
    stream.assert_says(&waiting, "NAME.filter runs inside NAME.jdbc, and writes no topic");
    stream.run_fused(&APPS, "deployer.filter.fuse=false");
    waiting.until_ready();
    until("the tap to get the new records", || waiting.logged_values().len() == 3);
}

#[test]
fn what_data_flow_has_left_in_the_topic_of_a_step_is_not_passed_over() {
    let stream = Edited::new();
    ["http", "filter"].iter().for_each(|label| stream.kafka.create(&stream.topic(label), 1, &[]));
    stream.leave_backlog("filter", 2);
    ["http", "filter"].iter().for_each(|label| stream.kafka.commit(&stream.name, &stream.topic(label), 0));
    let apps = [HTTP, "filter", JDBC];
    stream.assert_says(
        &Process::finish(&mut stream.fused(&apps, ""), 1),
        "NAME has yet to take all records of NAME.filter",
    );
    stream.run(&apps);
    stream.run_fused(&apps, "");
}
