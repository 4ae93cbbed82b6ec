//! The keys of argocd-cmd-params-cm, which are kept as data in `table.txt`.

use crate::model::premise::{Premise, Setting};

/// How one component reads one key.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub key: &'static str,
    pub component: &'static str,
    /// The name of its type, perhaps with a range.
    pub kind: &'static str,
    /// Whether a value of another type stops the component. Otherwise the default applies.
    pub is_fatal: bool,
    pub variable: &'static str,
    pub flag: Option<&'static str>,
}

/// The table is read where it lies in the binary, so it takes no memory of its own.
fn lines() -> impl Iterator<Item = &'static str> {
    include_str!("table.txt").lines().filter(|line| !line.starts_with('#'))
}

/// Every key that Argo CD reads from argocd-cmd-params-cm, in order. One that several components read is repeated.
pub fn keys() -> impl Iterator<Item = &'static str> {
    lines().filter_map(|line| line.split(' ').next())
}

/// One row for each component that reads the key.
pub fn lookup(key: &str) -> impl Iterator<Item = Param> {
    lines().filter(move |line| line.split(' ').next() == Some(key)).filter_map(Param::parse)
}

impl Param {
    fn parse(line: &'static str) -> Option<Self> {
        let [key, component, kind, wrong, variable, flag] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { key, component, kind, is_fatal: wrong == "fatal", variable, flag: (flag != "-").then_some(flag) })
    }

    /// That the component goes by this key, which the ConfigMap has or lacks.
    pub fn premise(&self, is_set: bool) -> Premise {
        let (key, variable, flag) = (self.key.to_owned(), self.variable.to_owned(), self.flag.map(str::to_owned));
        Premise::Setting(Setting { key, is_set, variable, flag })
    }
}
