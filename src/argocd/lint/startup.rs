//! The keys of argocd-cm that the server and dex must be able to read when they start.

use super::{
    boolean,
    component::{DEX, SERVER, affected},
    go_url,
    input::KeyContext,
    keys::{MORE_URLS, URL},
    report::{KeyReport, quote},
};
use crate::{
    model::premise::{Premise, Version},
    yaml::{self, Node},
};

const URL_FIX: &str = "write it like https://argocd.example.com, with nothing around it";

pub fn check(key: &str, value: &str, context: KeyContext, report: &mut KeyReport) {
    match key.split('.').collect::<Vec<_>>()[..] {
        [URL] => url(value, context, report),
        [MORE_URLS] if context.has_dex => more_urls(value, report),
        ["accounts", _, "enabled"] if boolean::parse(value).is_none() => {
            report.stop(affected(&[SERVER], &[]), None, format!("{} is not a boolean", quote(value)), boolean::FIX);
        }
        _ => {}
    }
}

fn url(value: &str, context: KeyContext, report: &mut KeyReport) {
    let Some(why) = go_url::refusal(value) else { return };
    // Older servers parse it only for single sign-on.
    let stopped = if context.has_dex {
        affected(&[SERVER, DEX], &[])
    } else {
        affected(&[SERVER], &[Premise::Since(Version(3, 3))])
    };
    report.stop(stopped, None, format!("invalid URL: {why}"), URL_FIX);
}

/// Argo CD ignores a value that is not a list of strings.
fn more_urls(value: &str, report: &mut KeyReport) {
    let document = yaml::parse_first(value);
    if document.rest.is_err() {
        return;
    }
    let refusal = |item: &Node| Some((item.line, go_url::refusal(item.as_str()?)?));
    for (line, why) in document.root.items().iter().filter_map(refusal) {
        let stopped = affected(&[SERVER, DEX], &[Premise::Since(Version(2, 13))]);
        report.stop(stopped, Some(line), format!("invalid URL: {why}"), URL_FIX);
    }
}
