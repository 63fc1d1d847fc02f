//! Selecting files by date.

use howdah_sdk::storage::Status;
use howdah_sdk::{Error, ErrorKind, Result, job};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum DateType {
    #[default]
    Write,
    Access,
    Create,
}

/// Flatten it into a step's settings.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Dates {
    /// Only files from this instant on: `YYYYMMDD`, ISO 8601, an age such as `30d`, or any
    /// spelling that can be read only one way. A bare date is the local midnight that starts it.
    since: Option<Moment>,
    /// Only files from before this instant.
    before: Option<Moment>,
    /// Which of a file's times the dates are about.
    #[serde(default)]
    date_type: DateType,
}

/// The dates as instants.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Period {
    since: Option<i64>,
    before: Option<i64>,
    date_type: DateType,
}

impl Dates {
    pub fn period(&self) -> Result<Period> {
        let (since, before) = (
            self.since.map(Moment::millis).transpose()?,
            self.before.map(Moment::millis).transpose()?,
        );
        if since.zip(before).is_some_and(|(since, before)| since >= before) {
            return Err(Error::invalid(
                "`since` is not earlier than `before`, so no file could be selected",
                "Swap them.",
            ));
        }
        Ok(Period { since, before, date_type: self.date_type })
    }
}

impl Period {
    pub fn is_all(&self) -> bool {
        self.since.is_none() && self.before.is_none()
    }

    pub fn includes(&self, url: &str, status: &Status) -> Result<bool> {
        let (time, name) = match self.date_type {
            _ if self.is_all() => return Ok(true),
            DateType::Write => (status.modified, "write"),
            // HDFS gives 0 where access times are turned off.
            DateType::Access => (status.accessed.filter(|time| *time != 0), "access"),
            DateType::Create => (status.created, "create"),
        };
        let time = time.ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("the store keeps no {name} time for {url}"),
                "Choose another date-type.",
            )
        })?;
        Ok(self.since.is_none_or(|since| time >= since)
            && self.before.is_none_or(|before| time < before))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Typed {
    Digits(u64),
    Text(String),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Typed")]
#[schemars(with = "Typed")]
enum Moment {
    Instant(Timestamp),
    Local(DateTime),
    Age(Span),
    /// The midnight that starts the day this many days ago.
    DaysAgo(i64),
}

impl Moment {
    fn millis(self) -> Result<i64> {
        let as_utc = |civil| Offset::UTC.to_timestamp(civil).map(|time| time.as_millisecond());
        let offset_ms = |at| i64::from(job::utc_offset(at)) * 1000;
        // The offset is asked for twice, since the first guess may fall across a change of clocks.
        let local = |civil| as_utc(civil).map(|naive| naive - offset_ms(naive - offset_ms(naive)));
        let civil = |ms| Timestamp::from_millisecond(ms).map(|time| Offset::UTC.to_datetime(time));
        let now = job::now_ms();
        let millis = match self {
            Self::Instant(time) => Ok(time.as_millisecond()),
            Self::Local(time) => local(time),
            Self::Age(span) => civil(now).and_then(|now| now.checked_sub(span)).and_then(as_utc),
            Self::DaysAgo(days) => civil(now + offset_ms(now))
                .and_then(|today| today.start_of_day().checked_sub(Span::new().days(days)))
                .and_then(local),
        };
        millis.map_err(|fault| {
            Error::invalid(format!("a date is out of range: {fault}"), "Correct it.")
        })
    }
}

impl TryFrom<Typed> for Moment {
    type Error = String;

    fn try_from(typed: Typed) -> Result<Self, String> {
        let text = match typed {
            Typed::Digits(digits) => digits.to_string(),
            Typed::Text(text) => text.trim().to_owned(),
        };
        let lower = text.to_lowercase();
        if let Some(days) = ["today", "yesterday"].iter().position(|word| *word == lower) {
            return Ok(Self::DaysAgo(days as i64));
        }
        if lower.strip_suffix('m').is_some_and(|number| number.trim().parse::<u32>().is_ok()) {
            return Err(format!("`{text}` is ambiguous: write min for minutes or mo for months"));
        }
        let mail_date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(&text).ok();
        let age = || lower.parse::<Span>().ok().filter(|_| !lower.contains(':')).map(Span::abs);
        let instant = text.parse().ok().or_else(mail_date).map(Self::Instant);
        match instant
            .or_else(|| text.parse().ok().map(Self::Local))
            .or_else(|| age().map(Self::Age))
        {
            Some(moment) => Ok(moment),
            None => spelt_out(&lower).map(Self::Local).map_err(|fault| format!("`{text}` {fault}")),
        }
    }
}

/// A year of four digits, a month and a day in any order and with any separator, and a time.
fn spelt_out(text: &str) -> Result<DateTime, &'static str> {
    const UNKNOWN: &str = "is not a date such as 20270131, 2027-01-31T12:00:00Z or 30d";
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    let (date, time) = match text.rsplit_once(' ').filter(|(_, time)| time.contains(':')) {
        Some((date, time)) => (date, time.parse::<Time>().map_err(|_| UNKNOWN)?),
        None => (text, Time::midnight()),
    };
    let parts: Vec<_> =
        date.split(['/', '.', '-', ',', ' ']).filter(|part| !part.is_empty()).collect();
    let (year, first, second, may_swap) = match parts[..] {
        [year, first, second] if year.len() == 4 && year.parse::<i16>().is_ok() => {
            (year, first, second, false)
        }
        [first, second, year] if year.len() == 4 => (year, first, second, true),
        _ => return Err(UNKNOWN),
    };
    let reading = |month: &str, day: &str| {
        let named = MONTHS
            .iter()
            .position(|name| month.len() >= 3 && name.starts_with(month))
            .map(|index| index as i8 + 1);
        Date::new(year.parse().ok()?, named.or_else(|| month.parse().ok())?, day.parse().ok()?).ok()
    };
    match (reading(first, second), reading(second, first).filter(|_| may_swap)) {
        (Some(one), Some(other)) if one != other => Err("is ambiguous: write it as YYYY-MM-DD"),
        (one, other) => one.or(other).map(|date| date.to_datetime(time)).ok_or(UNKNOWN),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        Moment::try_from(Typed::Text(text.into())).map(|moment| format!("{moment:?}"))
    }

    #[test]
    fn every_plain_spelling_is_read() {
        for text in [
            "20260131",
            "2026-01-31",
            "2026/1/31",
            "31/01/2026",
            "01/31/2026",
            "31.1.2026",
            "31 Jan 2026",
            "January 31, 2026",
        ] {
            assert_eq!(read(text).unwrap(), "Local(2026-01-31T00:00:00)", "{text}");
        }
        assert_eq!(read("02/02/2026 13:05").unwrap(), "Local(2026-02-02T13:05:00)");
        assert_eq!(read("2026-01-31T01:00:00+01:00").unwrap(), "Instant(2026-01-31T00:00:00Z)");
        for text in ["30d", "30D", "30 days", "30 days ago", "P30D"] {
            assert_eq!(read(text).unwrap(), "Age(30d)", "{text}");
        }
    }

    #[test]
    fn any_date_is_read_rightly_or_refused_as_ambiguous() {
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let outcome = runner.run(&(0..40_000), |days| {
            let date = jiff::civil::date(1970, 1, 1) + Span::new().days(days);
            let has_two_readings = date.day() <= 12 && date.day() != date.month();
            let plain = ["%Y%m%d", "%F", "%Y/%-m/%-d", "%Y.%m.%d", "%-d %b %Y", "%B %-d, %Y"];
            for format in
                plain.into_iter().chain(["%d/%m/%Y", "%m/%d/%Y", "%-d.%-m.%Y", "%d-%m-%Y"])
            {
                let text = date.strftime(format).to_string();
                match has_two_readings && !plain.contains(&format) {
                    true => assert!(read(&text).unwrap_err().contains("ambiguous"), "{text}"),
                    false => assert_eq!(read(&text), Ok(format!("Local({date}T00:00:00)"))),
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn any_instant_parts_the_files_into_before_and_since() {
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let outcome = runner.run(&(-3..3_i64, -3..3_i64), |(instant, time)| {
            let status = Status {
                kind: howdah_sdk::storage::EntryKind::File,
                length: 0,
                mode: None,
                owner: None,
                group: None,
                modified: Some(time),
                accessed: None,
                created: None,
                replication: None,
                block_size: None,
            };
            let has = |period: Period| period.includes("f", &status).unwrap();
            assert_eq!(has(Period { before: Some(instant), ..Period::default() }), time < instant);
            assert_eq!(has(Period { since: Some(instant), ..Period::default() }), time >= instant);
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn what_has_two_readings_is_refused() {
        for text in ["01/02/2026", "1.2.2026", "3m", "3M"] {
            assert!(read(text).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in ["01/02/26", "20261332", "2026-02-30", "30", "12:30", "soon", ""] {
            assert!(read(text).unwrap_err().contains("not a date"), "{text}");
        }
    }
}
