//! Text from the cluster, on its way to a terminal.

/// Removes control characters. Others write the Events, annotations and metrics, and must not control the terminal.
pub fn printable(line: &str) -> String {
    line.replace(char::is_control, " ")
}
