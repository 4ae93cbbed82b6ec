//! Real nginx as the application. Its config is key `b` of the ConfigMap `config`, and it listens on port 8080.

use serde_json::json;

use super::{Spec, config_map};

/// A whole config, around the content of its one `server` block.
pub fn nginx_conf(server: &str) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path /tmp/{it};"));
    format!(
        "daemon off; pid /tmp/nginx.pid; error_log stderr notice; worker_processes 2; events {{}}
         http {{ access_log /dev/stdout; {} server {{ listen 8080; {server} }} }}",
        temporary.concat()
    )
}

/// Its files follow an edit at once. The action is left to the caller.
pub fn nginx(server: &str) -> Spec {
    Spec::shaped("deployment_volume")
        .annotate("reroll/fast-sync", "true")
        .source(config_map("config", &json!({"a": "1", "b": nginx_conf(server)})))
        .container(json!({
            "image": "nginx:test",
            "command": ["nginx", "-e", "stderr", "-c", "/config/b"],
            "securityContext": {"runAsUser": 1000},
        }))
}
