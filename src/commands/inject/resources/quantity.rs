//! Reads and writes Kubernetes quantities, such as `250m` and `32Mi`.

use std::fmt;

use serde_json::Value;

pub const MEBIBYTE: u64 = 1 << 20;

const BINARY: [(&str, u32); 6] = [("Ki", 1), ("Mi", 2), ("Gi", 3), ("Ti", 4), ("Pi", 5), ("Ei", 6)];
const DECIMAL: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];

/// The resources that decide a pod's class. CPU is counted in millicores, and memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceName {
    Cpu,
    Memory,
}

impl ResourceName {
    pub fn key(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// `None` if the text is not a quantity, is negative, or is too large to count.
    pub fn parse(self, text: &str) -> Option<u64> {
        parse_scaled(text, self.decimal_places())
    }

    /// Writes an amount as the API server stores it, so that no diff shows drift.
    pub fn format(self, amount: u64) -> String {
        let whole_part = |unit: u64, suffix: &str| {
            (amount >= unit && amount.is_multiple_of(unit)).then(|| format!("{}{suffix}", amount / unit))
        };
        let binary = BINARY.iter().rev().find_map(|(suffix, power)| whole_part(1024_u64.pow(*power), suffix));
        let decimal = DECIMAL.iter().rev().find_map(|(suffix, exponent)| {
            whole_part(10_u64.checked_pow(u32::try_from(exponent + self.decimal_places()).ok()?)?, suffix)
        });
        let forms = binary.filter(|_| self == Self::Memory).into_iter().chain(decimal);
        forms.min_by_key(String::len).unwrap_or_else(|| "0".to_owned())
    }

    fn decimal_places(self) -> i32 {
        match self {
            Self::Cpu => 3,
            Self::Memory => 0,
        }
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key())
    }
}

/// The text of a quantity in a manifest, where it may be a string or a number. `None` for a missing field.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()),
        other => Some(other.to_string()),
    }
}

/// The quantity times ten to the power of `decimal_places`, rounded up as Kubernetes does.
pub fn parse_scaled(text: &str, decimal_places: i32) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (factor, exponent) = meaning_of(suffix)?;
    let exponent = exponent.checked_add(decimal_places)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let (value, scale) = (digits.checked_mul(factor)?, 10_u128.checked_pow(exponent.unsigned_abs())?);
    u64::try_from(if exponent < 0 { value.div_ceil(scale) } else { value.checked_mul(scale)? }).ok()
}

/// A suffix as a factor and a power of ten.
fn meaning_of(suffix: &str) -> Option<(u128, i32)> {
    if let Some((_, power)) = BINARY.iter().find(|(name, _)| *name == suffix) {
        return Some((1024_u128.pow(*power), 0));
    }
    if let Some((_, exponent)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        return Some((1, *exponent));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{ResourceName::*, *};

    #[test]
    fn every_notation_is_read_and_rounded_up() {
        for (text, millicores) in [("1", 1000), (".5", 500), ("+2.", 2000), ("250m", 250), ("1e-1", 100), ("1u", 1)] {
            assert_eq!(Cpu.parse(text), Some(millicores), "{text}");
        }
        for (text, bytes) in [("1.5Gi", 3 << 29), ("1E3", 1000), ("1E", 10_u64.pow(18)), ("64M", 64_000_000)] {
            assert_eq!(Memory.parse(text), Some(bytes), "{text}");
        }
        for text in ["", ".", "Mi", "-1", "1.2.3", "1 Mi", "1MB", "1K", "1e", "1e2147483647", "99Ei", "١"] {
            assert_eq!(Memory.parse(text), None, "{text}");
        }
    }

    #[test]
    fn amounts_are_written_in_the_api_servers_own_form() {
        assert_eq!([0, 250, 1024, 2000].map(|amount| Cpu.format(amount)), ["0", "250m", "1024m", "2"]);
        let amounts = [1001, 32 << 20, 1 << 30, 128_000_000];
        assert_eq!(amounts.map(|amount| Memory.format(amount)), ["1001", "32Mi", "1Gi", "128M"]);
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back(digits in 0..100_000_u64, unit in prop::sample::select(&[1, 1000, 1024, MEBIBYTE][..])) {
            for resource in [Cpu, Memory] {
                prop_assert_eq!(resource.parse(&resource.format(digits * unit)), Some(digits * unit));
            }
        }
    }
}
