//! A real nginx that reloads on a signal.

use crate::harness::{Spec, config_map, json};

/// Its config is key `b`.
pub fn nginx(conf: &str) -> Spec {
    Spec::shaped("deployment_volume")
        .source(config_map("config", &json!({"b": conf})))
        .signalled()
        .container(json!({"image": "nginx:test", "command": ["nginx", "-e", "stderr", "-c", "/config/b"]}))
        .annotate("reroll/process", "nginx")
        .annotate("reroll/fast-sync", "true")
}

/// Serves `page` at `/`, and answers `/reload` with `reload_status`.
pub fn nginx_conf(page: &str, reload_status: u16) -> String {
    let paths: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path /tmp;")).concat();
    let server =
        format!("listen 8080; location / {{ return 200 {page}; }} location /reload {{ return {reload_status}; }}");
    format!("daemon off; pid /tmp/pid; events {{}} http {{ access_log off; {paths} server {{ {server} }} }}")
}
