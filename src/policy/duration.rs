//! Durations as Go spells them.

use std::time::Duration;

const MAX: Duration = Duration::from_hours(24 * 366);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("{0:?} is not a duration; write a number and a unit (ms, s, m, h), such as 90s or 1h30m")]
    Syntax(String),
    #[error("{0:?} is longer than a year")]
    TooLong(String),
}

pub fn parse(text: &str) -> Result<Duration, ParseError> {
    let syntax = || ParseError::Syntax(text.to_owned());
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.trim().strip_prefix('+').unwrap_or(text.trim());
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut nanoseconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(syntax)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return Err(syntax()),
        };
        nanoseconds += number.parse::<f64>().map_err(|_| syntax())? * scale;
        rest = tail;
        if rest.is_empty() {
            let total = Duration::try_from_secs_f64(nanoseconds / 1e9).ok().filter(|total| *total <= MAX);
            return total.ok_or_else(|| ParseError::TooLong(text.to_owned()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_spellings_are_read() {
        for (text, millis) in
            [("0", 0), ("90s", 90_000), ("1h30m", 5_400_000), ("1.5s", 1500), (" 300ms\n", 300), (".5m1s", 31_000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "5", "s", "-1s", "5 s", "1d", "1e3s", "1.2.3s", "1m5"] {
            assert_eq!(parse(text), Err(ParseError::Syntax(text.into())));
        }
        assert_eq!(parse("9999999999999999999999h"), Err(ParseError::TooLong("9999999999999999999999h".into())));
    }
}
