//! Mistakes that a person could make in Argo CD's documented settings. Nothing here knows what the lint looks for.

use std::{fmt, fs};

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;

use crate::harness::{
    Value, items, programs,
    real_argocd::{ARGOCD_CM, ARGOCD_SECRET, Edit, PARAMS_CM, RBAC_CM, Trials, source},
    text,
};

/// What people write where they expect another type, unit or word.
const STRAY_VALUES: &[&str] = &[
    "",
    " ",
    "0",
    "-1",
    "1",
    "1.5",
    "1e3",
    "0x10",
    "99999999999999999999",
    "true",
    "false",
    "True",
    "yes",
    "off",
    "null",
    "none",
    "~",
    "10",
    "10s",
    "5 m",
    "1d",
    "-5s",
    "100MB",
    "1Gi",
    "1g",
    "50%",
    "verbose",
    "warning",
    "trace",
    "TEXT",
    "yaml",
    "1.1",
    "1.4",
    "TLSv1.2",
    "*",
    "a,b",
    "a=b",
    "a:b",
    "a b",
    "[]",
    "{}",
    "[a",
    "- a",
    "a: b",
    "(",
    "/",
    "/missing",
    "localhost",
    "$missing",
    "<nil>",
    "é",
];
const STRAY_CHARACTERS: &[char] = &[' ', '\t', '\n', ',', ':', '-', '"', '\'', '#', '[', '{', '*', '&', '%', '_', '.'];

/// One key of one source with its value, or with `None` where the key is removed.
#[derive(Clone, PartialEq)]
pub struct Setting {
    pub source: &'static str,
    pub key: String,
    pub value: Option<String>,
}

impl Setting {
    pub fn as_edit(&self) -> Edit<'_> {
        (self.source, &self.key, self.value.as_deref())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{} {}: {value:?}", self.source, self.key),
            None => write!(f, "{} without {}", self.source, self.key),
        }
    }
}

/// The examples in Argo CD's manual, and then every other key that the install has or that its pods take.
pub fn documented_settings(trials: &Trials) -> Vec<Setting> {
    let mut settings: Vec<Setting> = Vec::new();
    let mut add = |source, key: &str, value: &str| {
        if !settings.iter().any(|known| known.source == source && known.key == key) {
            settings.push(Setting { source, key: key.to_owned(), value: Some(value.to_owned()) });
        }
    };
    let entries = |object: &Value| object["data"].as_object().cloned().unwrap_or_default();

    for (name, installed) in [ARGOCD_CM, PARAMS_CM, RBAC_CM, ARGOCD_SECRET].into_iter().zip(trials.stock_with(&[])) {
        // The manual leaves empty what the server generates.
        for (key, value) in entries(&installed).iter().filter(|_| name == ARGOCD_SECRET) {
            add(name, key, &String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap());
        }
        let page = source(&format!("docs/operator-manual/{}.yaml", text(&installed["metadata"]["name"])));
        let example = programs::from_yaml(&fs::read_to_string(page).unwrap()).remove(0);
        for (key, value) in entries(&example).iter().chain(&entries(&installed)) {
            add(name, key, text(value));
        }
    }
    for workload in &trials.argo_cd.objects {
        for variable in items(&workload["spec"]["template"]["spec"]["containers"][0]["env"]) {
            let from = &variable["valueFrom"]["configMapKeyRef"];
            if from["name"] == "argocd-cmd-params-cm" {
                add(PARAMS_CM, text(&from["key"]), "");
            }
        }
    }
    settings
}

/// `count` different mutants. A text of many lines has more ways to go wrong, so it is picked more often.
pub fn mutants(settings: &[Setting], count: usize, random: &mut Rng) -> Vec<Setting> {
    let weight = |setting: &Setting| setting.value.iter().flat_map(|value| value.lines()).count().clamp(1, 5);
    let urn: Vec<_> = settings.iter().flat_map(|setting| vec![setting; weight(setting)]).collect();
    let mut mutants = Vec::new();
    while mutants.len() < count {
        let mutant = mutate(random.choice(&urn).unwrap(), settings, random);
        if !mutants.contains(&mutant) {
            mutants.push(mutant);
        }
    }
    mutants
}

fn mutate(setting: &Setting, all: &[Setting], random: &mut Rng) -> Setting {
    let mut mutant = setting.clone();
    let value = setting.value.as_deref().unwrap_or_default();
    let has_lines = value.trim().contains('\n');
    // Most misspelt keys are only ignored, but these have a grammar.
    let key_has_parts =
        ["resource.customizations.", "accounts.", "policy."].iter().any(|it| setting.key.starts_with(it));
    match random.u32(..20) {
        0 => {} // As documented, which the lint must accept if Argo CD does.
        1 if setting.source == ARGOCD_SECRET => mutant.value = None,
        1 | 2 => mutant.value.clone_from(&random.choice(all).unwrap().value),
        3..=6 if key_has_parts => mutant.key = misspell_key(&setting.key, random),
        9.. if has_lines => mutant.value = Some(break_a_line(value, random)),
        3..=13 => mutant.value = Some((*random.choice(STRAY_VALUES).unwrap()).to_owned()),
        _ => mutant.value = Some(mistype(value, random)),
    }
    mutant
}

fn mistype(value: &str, random: &mut Rng) -> String {
    let mut characters: Vec<char> = value.chars().collect();
    let place = random.usize(..=characters.len());
    match random.u32(..9) {
        0 => return value.to_uppercase(),
        1 => return format!("{value} "),
        2 => return format!("{value}\n"),
        3 => return format!("\"{value}\""),
        4 => return format!("{value},{value}"),
        5 => characters.truncate(place),
        6 if place < characters.len() => drop(characters.remove(place)),
        _ => characters.insert(place, *random.choice(STRAY_CHARACTERS).unwrap()),
    }
    characters.into_iter().collect()
}

fn break_a_line(value: &str, random: &mut Rng) -> String {
    let mut lines: Vec<String> = value.lines().map(str::to_owned).collect();
    lines.retain(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    if lines.is_empty() {
        return mistype(value, random);
    }
    let place = random.usize(..lines.len());
    let line = &lines[place];
    lines[place] = match random.u32(..11) {
        0 => String::new(),
        1 => format!("{line}\n{line}"),
        2 => format!("  {line}"),
        3 => line.replacen("  ", random.choice(["", "\t"]).unwrap(), 1),
        4 => line.replacen("- ", "  ", 1),
        5 => line.replacen([',', ':'], "", 1),
        6 => line.rsplit_once(',').map_or_else(|| format!("- {line}"), |(start, _)| start.to_owned()),
        7 | 8 => match line.rfind([':', ',', '-']) {
            Some(end) => format!("{} {}", &line[..=end], random.choice(STRAY_VALUES).unwrap()),
            None => mistype(line, random),
        },
        _ => mistype(line, random),
    };
    lines.join("\n") + "\n"
}

/// The result is still a key that a ConfigMap may have.
fn misspell_key(key: &str, random: &mut Rng) -> String {
    let mut parts: Vec<String> = key.split('.').map(str::to_owned).collect();
    let place = random.usize(1..parts.len());
    match random.u32(..6) {
        0 => drop(parts.remove(place)),
        1 => parts[place] = parts[place].to_lowercase(),
        2 => parts[place].push('s'),
        3 => parts[place].push_str("_v1"),
        4 => parts.push("extra".to_owned()),
        _ => return key.replace('_', "."),
    }
    parts.join(".")
}
