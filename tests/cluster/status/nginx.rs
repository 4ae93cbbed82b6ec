//! A real nginx that reloads on a signal.

use crate::harness::{self, Spec};

/// It starts with the page `one`.
pub fn nginx(reload_status: u16) -> Spec {
    harness::nginx(&server("one", reload_status))
        .annotate("reroll/action", "signal")
        .annotate("reroll/process", "nginx")
}

pub fn nginx_conf(page: &str, reload_status: u16) -> String {
    harness::nginx_conf(&server(page, reload_status))
}

/// Serves `page` at `/`, and answers `/reload` with `reload_status`.
fn server(page: &str, reload_status: u16) -> String {
    format!("location / {{ return 200 {page}; }} location /reload {{ return {reload_status}; }}")
}
