//! DOS dates. They have no time zone, and are taken as UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Seconds since 1970; `None` if the fields are no date.
pub fn from_dos(date: u16, time: u16) -> Option<i64> {
    let part = |field: u16, shift: u16, bits: u16| (field >> shift & ((1 << bits) - 1)) as i8;
    let (year, month, day) = (1980 + (date >> 9) as i16, part(date, 5, 4), part(date, 0, 5));
    let (hour, minute, second) = (part(time, 11, 5), part(time, 5, 6), part(time, 0, 5) * 2);
    let civil = DateTime::new(year, month, day, hour, minute, second, 0).ok()?;
    Some(Offset::UTC.to_timestamp(civil).ok()?.as_second())
}

/// The date and time fields, held to the years 1980 to 2107 that they can express.
pub fn to_dos(seconds: i64) -> (u16, u16) {
    let time =
        Timestamp::from_second(seconds.clamp(315_532_800, 4_354_819_198)).unwrap_or_default();
    let civil = Offset::UTC.to_datetime(time);
    let date = (civil.year() as u16 - 1980) << 9 | (civil.month() as u16) << 5 | civil.day() as u16;
    (date, (civil.hour() as u16) << 11 | (civil.minute() as u16) << 5 | (civil.second() as u16 / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_within_its_years() {
        for (seconds, kept) in
            [(1_800_000_001, 1_800_000_000), (0, 315_532_800), (i64::MAX, 4_354_819_198)]
        {
            let (date, time) = to_dos(seconds);
            assert_eq!(from_dos(date, time), Some(kept));
        }
        assert_eq!(from_dos(0, 0), None);
    }
}
