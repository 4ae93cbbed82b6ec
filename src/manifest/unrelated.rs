//! Tells a broken manifest from a file that was never meant to be one, such as a Helm template or a CI config.

use std::path::Path;

use super::error::Error;

/// How a placeholder starts in Helm's and in Jinja's templates.
const PLACEHOLDERS: [&str; 2] = ["{{", "{%"];

/// JSON is indented by up to this much. Deeper down, `apiVersion` is also a field of a patch or a playbook.
const TOP_LEVEL_INDENT: usize = 4;

/// Whether the file is a template of a Helm chart. It may well parse, but its values are not the real ones.
pub fn is_a_chart_template(path: &Path, bytes: &[u8]) -> bool {
    let Ok(path) = std::path::absolute(path) else { return false };
    let mut folders = path.ancestors().filter(|folder| folder.ends_with("templates"));
    memchr::memmem::find(bytes, b"{{").is_some() && folders.any(|folder| folder.with_file_name("Chart.yaml").is_file())
}

/// Whether a file that does not parse was meant as a manifest, or as values of the argo-cd chart.
pub fn is_a_broken_manifest(bytes: &[u8], error: &Error) -> bool {
    // Without the zero bytes, UTF-16 that lacks its byte order mark still shows its keys.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace('\0', "");
    let is_json_object = text.trim_start().starts_with('{') && text.contains("\"apiVersion\"");
    (is_json_object || text.split(['\n', '\r']).any(has_a_telling_key)) && !is_a_template(&text, error)
}

fn has_a_telling_key(line: &str) -> bool {
    let content = line.trim_start_matches(|c: char| c.is_whitespace() || "-{[\u{feff}".contains(c));
    let indent = line.len() - content.len();
    match content.split(':').next().unwrap_or_default().trim_matches(['"', '\'', ' ']) {
        "apiVersion" | "configs" => indent <= TOP_LEVEL_INDENT,
        "kind" => indent == 0,
        _ => false,
    }
}

/// A plain manifest can hold placeholders too, such as those of an alert. But they are inside a value, where they
/// neither start a line nor stop the parser.
fn is_a_template(text: &str, error: &Error) -> bool {
    let Error::Invalid { line, .. } = error else { return false };
    let failed_line = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    PLACEHOLDERS.iter().any(|start| failed_line.contains(start) || text.lines().any(|line| line.starts_with(start)))
}
