mod aggregates;
mod joins;
mod network;
mod queries;
mod rig;
mod streams;
