//! Booleans, URLs and durations as Go parses them.

/// As `strconv.ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Why `url.Parse` refuses `url`. It gives only the causes that all versions of Go share, and quotes nothing.
pub fn url_refusal(url: &str) -> Option<&'static str> {
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    if url.contains(|c: char| c.is_ascii_control()) {
        return Some("it has a line break or another control character");
    }
    let url = url.split('?').next().unwrap_or_default();
    let (has_scheme, rest) = match url.split_once(':') {
        Some((scheme, rest)) if is_scheme(scheme) => (true, rest),
        _ => (false, url),
    };
    // Go does not look into what follows a scheme without a slash.
    let is_opaque = has_scheme && !rest.starts_with('/');
    if has_bad_escape(fragment) || (!is_opaque && has_bad_escape(rest)) {
        return Some("it has a % that two hex digits do not follow");
    }
    if !has_scheme && rest.split('/').next().is_some_and(|first| first.contains(':')) {
        return Some("what comes before its first colon is not a scheme such as https");
    }
    let authority = rest.strip_prefix("//")?.split('/').next()?;
    host_refusal(authority.rsplit('@').next()?)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

pub fn has_bad_escape(text: &str) -> bool {
    let starts_with_hex = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !text.split('%').skip(1).all(starts_with_hex)
}

fn host_refusal(host: &str) -> Option<&'static str> {
    if host.starts_with('[') {
        return (!host.contains(']')).then_some("its host has a [ and no ]");
    }
    if host.rsplit_once(':').is_some_and(|(_, port)| !port.bytes().all(|byte| byte.is_ascii_digit())) {
        return Some("its port is not a number");
    }
    host.contains([' ', '\\', '^', '`', '{', '|', '}']).then_some("its host has a space or a character such as { or |")
}

/// A duration as Go writes it, or a whole number of days such as `7d`.
pub fn duration_seconds(value: &str) -> Option<f64> {
    if let Some(days) = value.strip_suffix('d') {
        return days.parse::<u32>().ok().filter(|_| !days.starts_with('+')).map(|days| f64::from(days) * 86_400.0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = value.strip_prefix(['-', '+']).unwrap_or(value);
    if rest == "0" {
        return Some(0.0);
    }
    let mut total = 0.0;
    loop {
        let (amount, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1e-9,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        total += amount.parse::<f64>().ok()? * unit;
        rest = after;
        if rest.is_empty() {
            return Some(if value.starts_with('-') { -total } else { total });
        }
    }
}
