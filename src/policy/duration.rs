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
    let trimmed = text.trim();
    // kube takes a lone sign, or nothing at all, for zero.
    let has_number = trimmed.contains(|c: char| c.is_ascii_digit());
    match trimmed.parse::<kube::core::Duration>() {
        Ok(duration) if duration.is_negative() || !has_number => Err(ParseError::Syntax(text.to_owned())),
        Ok(duration) if Duration::from(duration) <= MAX => Ok(duration.into()),
        Ok(_) | Err(kube::core::duration::ParseError::Overflow) => Err(ParseError::TooLong(text.to_owned())),
        Err(_) => Err(ParseError::Syntax(text.to_owned())),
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
