//! Values that Argo CD reads with Go's `strconv.ParseBool`.

use super::report::{KeyReport, STOPS_CONTROLLER, quote};

pub const FIX: &str = "write \"true\" or \"false\", with no space or line break around it";

pub fn parse(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

pub fn check(value: &str, report: &mut KeyReport) {
    if parse(value).is_none() {
        report.fail(STOPS_CONTROLLER, None, format!("{} is not a boolean", quote(value)), FIX);
    }
}
