//! Tumbling and hopping windows, whose bounds follow from the clock, or from the calendar of a time zone.

use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use leat_core::Rejection;
use leat_core::app::Context;
use smallvec::SmallVec;

use super::groups::Group;
use super::windowed::{Arrival, Windowed};
use crate::layout::load;

pub const DAY: i64 = 24 * 3600 * 1000;
const FIRST_DAY: Date = date(1970, 1, 1);

/// The start and end of each, in order.
pub type Windows = SmallVec<[(i64, i64); 8]>;

impl Windowed {
    pub fn add_to_hopping(&self, context: &mut Context<'_>, arrival: &Arrival, all: &Windows) -> Result<(), Rejection> {
        let open = &all[all.partition_point(|(_, end)| *end <= arrival.watermark)..];
        if open.is_empty() {
            return Err(self.late(context, arrival));
        }
        open.iter().try_for_each(|&(start, end)| {
            let slot = arrival.slot(start, end);
            let before = load::<Group>(context.state(), &slot.place());
            if before.is_none() {
                self.schedule(context, slot)?;
            }
            self.store(context, arrival, slot, self.groups.add(before, &arrival.message)?)
        })
    }
}

/// The windows that hold a time. With a zone, `size` and `advance` are whole days, each of 23 to 25 hours.
pub fn windows_at(time: i64, size: i64, advance: i64, zone: Option<&TimeZone>) -> Result<Windows, Rejection> {
    let around = |time: i64| {
        let first = (time - size + advance).max(0) / advance * advance;
        (first..=time).step_by(advance as usize).map(|start| (start, start + size))
    };
    let Some(zone) = zone else { return Ok(around(time).collect()) };
    let in_zone = |(start, end)| Ok((start_of_day(zone, start / DAY)?, start_of_day(zone, end / DAY)?));
    let windows = day_at(zone, time).and_then(|day| around(day * DAY).map(in_zone).collect());
    windows.map_err(|error| Rejection::new(format!("the record's time has no day in --time-zone: {error}")))
}

/// Days count from 1 January 1970.
fn day_at(zone: &TimeZone, time: i64) -> Result<i64, jiff::Error> {
    let local_date = zone.to_datetime(Timestamp::from_millisecond(time)?).date();
    let day = i64::from(local_date.since(FIRST_DAY)?.get_days()).max(0);
    // Where clocks go back over midnight, an hour of the day before comes again after the next day has begun.
    Ok(day + i64::from(time >= start_of_day(zone, day + 1)?))
}

/// No record is before 1970, and no window starts before it, so the first day starts there in every zone.
fn start_of_day(zone: &TimeZone, day: i64) -> Result<i64, jiff::Error> {
    let midnight = zone.to_timestamp(FIRST_DAY.checked_add(Span::new().try_days(day)?)?.into())?;
    Ok(if day == 0 { 0 } else { midnight.as_millisecond() })
}
