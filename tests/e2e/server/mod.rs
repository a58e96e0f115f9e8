//! `leat server`, by command line, by REST and in a browser.

mod access;
mod commands;
mod dashboard;
mod outside;
mod rest;
pub mod rig;
mod updates;
mod wiring;
