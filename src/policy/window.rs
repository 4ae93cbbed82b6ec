//! `reroll/window`: the times at which a rollout may start.

use std::str::FromStr;

use jiff::{SignedDuration, Span, civil::Date, tz::TimeZone};

use crate::model::clock::Time;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_A_DAY: i64 = 24 * 60;
const MAX_PERIODS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Window(Vec<Period>);

#[derive(Clone, Debug, PartialEq)]
struct Period {
    /// The days on which it opens, from Monday.
    days: [bool; 7],
    /// Minutes after that day's midnight. A period across midnight closes after minute 1440.
    opens: i64,
    closes: i64,
    zone: TimeZone,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("{0:?} is not a window; write [DAYS] HH:MM-HH:MM [ZONE], such as Mon-Fri 22:00-06:00 Europe/Berlin")]
    Syntax(String),
    #[error("{0:?} is not a day or a range of days; write Mon, Mon-Fri or Sat,Sun")]
    Day(String),
    #[error("{0:?} is not a range of two different times; write 22:00-06:00, or 00:00-24:00 for the whole day")]
    Hours(String),
    #[error("{0:?} is not a time zone; write an IANA name, such as Europe/Berlin or UTC")]
    Zone(String),
    #[error("it has more than {MAX_PERIODS} periods")]
    TooMany,
}

impl Window {
    /// `time` itself if the window is open then, and otherwise its next opening.
    pub fn next_open(&self, time: Time) -> Time {
        self.0.iter().filter_map(|period| period.next_open(time)).min().unwrap_or(time)
    }
}

impl Period {
    fn next_open(&self, time: Time) -> Option<Time> {
        let today = self.zone.to_datetime(time.0).date();
        let dates = (-1..=7).filter_map(|days: i64| today.checked_add(Span::new().days(days)).ok());
        let mut openings = dates.filter_map(|date| self.on(date));
        openings.find(|(_, closes)| time < *closes).map(|(opens, _)| opens.max(time))
    }

    fn on(&self, date: Date) -> Option<(Time, Time)> {
        if !*self.days.get(usize::try_from(date.weekday().to_monday_zero_offset()).ok()?)? {
            return None;
        }
        let at = |minutes| {
            let local = date.at(0, 0, 0, 0).checked_add(SignedDuration::from_mins(minutes)).ok()?;
            Some(self.zone.to_ambiguous_timestamp(local))
        };
        let (opens, closes) = (at(self.opens)?.compatible().ok()?, at(self.closes)?.later().ok()?);
        // A period that the clocks skip still opens, right after the jump.
        let length = SignedDuration::from_mins(self.closes - self.opens);
        Some((Time(opens), Time(if closes > opens { closes } else { opens.checked_add(length).ok()? })))
    }
}

impl FromStr for Window {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let periods = text.split(['\n', ';']).map(str::trim).filter(|period| !period.is_empty());
        let periods = periods.take(MAX_PERIODS + 1).map(parse_period).collect::<Result<Vec<_>, _>>()?;
        match periods.len() {
            0 => Err(ParseError::Syntax(text.to_owned())),
            1..=MAX_PERIODS => Ok(Self(periods)),
            _ => Err(ParseError::TooMany),
        }
    }
}

fn parse_period(text: &str) -> Result<Period, ParseError> {
    let syntax = || ParseError::Syntax(text.to_owned());
    let joined = text.replace('–', "-").replace(" - ", "-");
    let words: Vec<&str> = joined.split(|c: char| c == ',' || c.is_whitespace()).filter(|w| !w.is_empty()).collect();
    let (days, rest) = words.split_at(words.iter().position(|word| word.contains(':')).ok_or_else(syntax)?);
    let (hours, zone) = match *rest {
        [hours] => (hours, TimeZone::UTC),
        [hours, zone] => {
            let found = TimeZone::get(zone).ok().filter(|found| !found.is_unknown());
            (hours, found.ok_or_else(|| ParseError::Zone(zone.to_owned()))?)
        }
        _ => return Err(syntax()),
    };
    let (opens, closes) = parse_hours(hours).ok_or_else(|| ParseError::Hours(hours.to_owned()))?;
    Ok(Period { days: parse_days(days)?, opens, closes, zone })
}

fn parse_hours(text: &str) -> Option<(i64, i64)> {
    let minutes = |clock: &str| {
        let (hour, minute) = clock.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
        let (hour, minute) = (i64::from(hour.parse::<u8>().ok()?), i64::from(minute.parse::<u8>().ok()?));
        Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= MINUTES_A_DAY)
    };
    let (opens, closes) = text.split_once('-')?;
    let (opens, closes) = (minutes(opens)?, minutes(closes)?);
    (opens != closes && opens < MINUTES_A_DAY)
        .then_some((opens, if closes < opens { closes + MINUTES_A_DAY } else { closes }))
}

fn parse_days(ranges: &[&str]) -> Result<[bool; 7], ParseError> {
    let mut days = [ranges.is_empty(); 7];
    for range in ranges {
        let day = |name: &str| {
            let found = DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name.to_ascii_lowercase()));
            found.ok_or_else(|| ParseError::Day((*range).to_owned()))
        };
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        for (index, open) in days.iter_mut().enumerate() {
            *open |= (index + 7 - first) % 7 <= (last + 7 - first) % 7;
        }
    }
    Ok(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(window: &str, time: &str) -> String {
        window.parse::<Window>().unwrap().next_open(Time(time.parse().unwrap())).to_string()
    }

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_it_opens() {
        let window = "Mon-Fri 22:00-06:00 Europe/Berlin";
        // 2026-01-10 is a Saturday.
        assert_eq!(next(window, "2026-01-10T04:59:00Z"), "2026-01-10T04:59:00Z");
        assert_eq!(next(window, "2026-01-10T05:00:00Z"), "2026-01-12T21:00:00Z");
        assert_eq!(next(window, "2026-01-12T01:00:00Z"), "2026-01-12T21:00:00Z");
    }

    #[test]
    fn the_hours_follow_the_zones_clock() {
        assert_eq!(next("22:00-23:00 europe/berlin", "2026-07-01T00:00:00Z"), "2026-07-01T20:00:00Z");
        assert_eq!(next("22:00-23:00", "2026-07-01T00:00:00Z"), "2026-07-01T22:00:00Z");
    }

    #[test]
    fn a_window_that_the_clocks_skip_still_opens() {
        assert_eq!(next("Sun 02:00-03:00 Europe/Berlin", "2026-03-29T00:00:00Z"), "2026-03-29T01:00:00Z");
    }

    #[test]
    fn a_window_in_a_repeated_hour_covers_both_passes() {
        assert_eq!(next("02:00-02:30 Europe/Berlin", "2026-10-24T23:00:00Z"), "2026-10-25T00:00:00Z");
        assert_eq!(next("02:00-02:30 Europe/Berlin", "2026-10-25T01:15:00Z"), "2026-10-25T01:15:00Z");
    }

    #[test]
    fn days_wrap_around_the_week_and_periods_add_up() {
        assert_eq!(next("Sat-Mon 00:00-24:00", "2026-01-12T23:59:00Z"), "2026-01-12T23:59:00Z");
        assert_eq!(next("Sat-Mon 00:00-24:00", "2026-01-13T00:00:00Z"), "2026-01-17T00:00:00Z");
        assert_eq!(next("Sat, Sunday 1:00 - 2:00; Wed 09:00-10:00", "2026-01-13T00:00:00Z"), "2026-01-14T09:00:00Z");
    }

    #[test]
    fn mistakes_are_refused_by_name() {
        let error = |text: &str| text.parse::<Window>().unwrap_err();
        assert_eq!(error("Mon-Fry 01:00-02:00"), ParseError::Day("Mon-Fry".into()));
        assert_eq!(error("01:00-01:00"), ParseError::Hours("01:00-01:00".into()));
        assert_eq!(error("01:00-24:01"), ParseError::Hours("01:00-24:01".into()));
        assert_eq!(error("01:00-02:00 Europe/Bern"), ParseError::Zone("Europe/Bern".into()));
        assert_eq!(error("Mon"), ParseError::Syntax("Mon".into()));
    }
}
