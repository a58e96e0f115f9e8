use leat_topology::fuse;

/// Why a handover has to wait. Each text ends with what an operator can do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blocker {
    #[error("looking for the stream's other apps")]
    Starting,
    #[error("the stream has been edited, and {group} still runs as it was; the new apps go on once it has stopped")]
    Running { group: String },
    #[error("the stream has been edited, and a source may still write {topic}; the new apps go on once it has stopped")]
    SourceRunning { topic: String },
    #[error(
        "{group} reads {topic} too, and this app may be meant to replace it. If so, stop it, and give \
         --take-over-from={group} if this app still waits then. To read all of {topic} beside it, give an empty --take-over-from"
    )]
    Unsure { group: String, topic: String },
    #[error(
        "the stream has no group {named} to take over from, and {topic} is read by {group}. Give \
         --take-over-from={group}, or an empty one to read all of {topic} beside it"
    )]
    Misnamed { named: String, group: String, topic: String },
    #[error(
        "{group} would no longer read {topic}, and has yet to take all records of {behind}. Run the stream as it was \
         until that app has caught up, or stop it and give them up with `leat offsets discard {group}`"
    )]
    Backlog { group: String, topic: String, behind: String },
    #[error(
        "{group} would no longer read {topic}, and has dead letters of it that could then not be replayed. Run \
         `leat dlq replay {group}` while the stream runs as it was, or give them up with `leat dlq discard {group}`"
    )]
    DeadLetters { group: String, topic: String },
    /// A sink with the same database clears this by itself.
    #[error(
        "{group} is not known to have stopped cleanly, so it may have taken more of {topic} than Kafka knows. Start it \
         once more, in its old place or its new one, or risk repeats with `leat offsets reset {group} --to-current`"
    )]
    Unconfirmed { group: String, topic: String },
    #[error(
        "{next_reader} would start without the state of {group}. Give it --group={group} to keep that state, or stop that \
         app and give the state up with `leat offsets discard {group}`"
    )]
    State { group: String, next_reader: String },
    #[error(
        "{beside} has read {topic} beside {group}, so {input} has records that {group} has taken already. Stop the \
         source, let both catch up, and run `leat offsets reset {group} --topic {input} --to-latest`; or take those \
         records again, with --to-earliest"
    )]
    Overlap { group: String, beside: String, topic: String, input: String },
    #[error(
        "the steps both before and after {topic} have changed, so its records would pass some old steps and then some \
         new. Run the stream as it was until {group} has caught up"
    )]
    Mixed { group: String, topic: String },
    #[error(
        "{group} reads {topic}, which a fused step would no longer write. Stop it, or set {}",
        fuse::opt_out(topic)
    )]
    Tapped { group: String, topic: String },
    #[error(
        "{group} has yet to take all records of {topic}, which no app would read once its step is fused. Run the stream \
         without --fuse until it has caught up"
    )]
    LeftByFormer { group: String, topic: String },
    #[error("{0}")]
    Silent(String),
}

impl Blocker {
    /// Whether it stays until an operator acts, given that the old app is not running.
    pub fn needs_operator(&self) -> bool {
        matches!(
            self,
            Self::Backlog { .. }
                | Self::DeadLetters { .. }
                | Self::State { .. }
                | Self::Overlap { .. }
                | Self::Mixed { .. }
                | Self::Tapped { .. }
                | Self::LeftByFormer { .. }
                | Self::Silent(_)
        )
    }
}
