//! Keeps the source in layers. It reads `src/` as the compiler does, starting at `main.rs`, and leaves out test code.
#![cfg(test)]

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// From top to bottom. A folder may import only from those that come after it.
const LAYERS: [&str; 13] = [
    "cli",
    "commands",
    "controller",
    "sidecar",
    "runtime",
    "argocd",
    "k8s",
    "decide",
    "policy",
    "manifest",
    "workload",
    "model",
    "yaml",
];
/// Neither may import from the other. What both need belongs in `runtime`.
const SIDE_BY_SIDE: [&str; 2] = ["controller", "sidecar"];
const LAYERS_WITHOUT_IO: [&str; 4] = ["decide", "policy", "workload", "model"];
const IO_MODULES: [&[&str]; 4] = [&["std", "fs"], &["std", "net"], &["std", "process"], &["tokio"]];

/// The segments of a path, such as `["crate", "model", "clock"]`.
type Segments = Vec<String>;

/// Each file's text, by its path in the repository.
type Texts = BTreeMap<String, String>;

/// What the production code of one file mentions.
#[derive(Default)]
struct File {
    name: String,
    module: Segments,
    /// Every path that it imports or writes out, with `self`, `super` and imported names resolved.
    paths: BTreeSet<Segments>,
}

impl File {
    /// `None` for `main.rs`.
    fn layer(&self) -> Option<&str> {
        self.module.get(1).map(String::as_str)
    }
}

/// Walks one file's syntax tree.
#[derive(Default)]
struct Reader {
    /// The module that the walk is in. It changes inside an inline `mod`.
    module: Segments,
    /// Each path as it is written, after the module that it is written in.
    written: Vec<(Segments, Segments)>,
    /// The names that `use` and `mod` bring into a module, and the paths that they stand for.
    aliases: BTreeMap<(Segments, String), Segments>,
    /// The modules that it declares, and that have files of their own.
    children: Vec<Segments>,
}

impl Reader {
    fn note_path(&mut self, path: Segments) {
        self.written.push((self.module.clone(), path));
    }

    fn read_use(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, renamed) = match tree {
            syn::UseTree::Path(path) => return self.read_use(&with(&path.ident), &path.tree),
            syn::UseTree::Group(group) => return group.items.iter().for_each(|tree| self.read_use(prefix, tree)),
            syn::UseTree::Glob(_) => return self.note_path(prefix.to_vec()),
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if name == "self" { prefix.to_vec() } else { with(name) };
        if let Some(alias) = renamed.or(path.last().cloned()) {
            self.aliases.insert((self.module.clone(), alias), path.clone());
        }
        self.note_path(path);
    }

    /// A macro's arguments have no syntax tree. Any names that are joined by `::` count as a path.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            let is_colon = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':');
            let continues_the_path = is_colon || (colons == 2 && matches!(token, TokenTree::Ident(_)));
            if !continues_the_path {
                paths.push(std::mem::take(&mut path));
            }
            colons = if is_colon { colons + 1 } else { 0 };
            match token {
                TokenTree::Group(group) => self.read_tokens(group.stream()),
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Literal(_) | TokenTree::Punct(_) => {}
            }
        }
        paths.push(path);
        for path in paths.into_iter().filter(|path| path.len() > 1) {
            self.note_path(path);
        }
    }

    /// The path from the root of a crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        if first == "self" || first == "super" {
            let levels_up = path.iter().filter(|segment| *segment == "super").count();
            let names = path.iter().filter(|segment| *segment != "self" && *segment != "super");
            return module[..module.len() - levels_up].iter().chain(names).cloned().collect();
        }
        match self.aliases.get(&(module.to_vec(), first.clone())) {
            // In `use anyhow::anyhow`, the name does not stand for itself.
            Some(target) if target[0] != *first => self.resolve(module, &[target, rest].concat()),
            _ => path.to_vec(),
        }
    }
}

fn is_test_code(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|name| name == "test")
    })
}

impl Visit<'_> for Reader {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if is_test_code(&item.attrs) {
            return;
        }
        let name = item.ident.to_string();
        self.aliases.insert((self.module.clone(), name.clone()), vec!["self".to_owned(), name.clone()]);
        self.module.push(name);
        if item.content.is_none() {
            self.children.push(self.module.clone());
        }
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_test_code(&item.attrs) {
            self.read_use(&[], &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a variable, the `super` of `pub(super)`, or something that a `use` has already counted.
        if path.segments.len() > 1 {
            self.note_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.read_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    fn visit_meta_list(&mut self, attribute: &syn::MetaList) {
        self.read_tokens(attribute.tokens.clone());
        visit::visit_meta_list(self, attribute);
    }
}

fn read_files(texts: &Texts) -> Vec<File> {
    let mut files = Vec::new();
    let mut unread = vec![vec!["crate".to_owned()]];
    while let Some(module) = unread.pop() {
        let stem = if module.len() == 1 { "main".to_owned() } else { module[1..].join("/") };
        let candidates = [format!("src/{stem}.rs"), format!("src/{stem}/mod.rs")];
        let name = candidates.into_iter().find(|name| texts.contains_key(name)).expect(&stem);
        let mut reader = Reader { module: module.clone(), ..Reader::default() };
        reader.visit_file(&syn::parse_file(&texts[&name]).expect(&name));
        let paths = reader.written.iter().map(|(module, path)| reader.resolve(module, path)).collect();
        files.push(File { name, module, paths });
        unread.extend(reader.children);
    }
    files
}

/// The other files that `file` imports from. An item belongs to the deepest module on its path.
fn imports<'a>(file: &File, files: &'a [File]) -> Vec<&'a File> {
    let home = |path: &Segments| {
        files.iter().filter(|other| path.starts_with(&other.module)).max_by_key(|other| other.module.len())
    };
    file.paths.iter().filter_map(home).filter(|other| other.name != file.name).collect()
}

fn upward_imports(files: &[File]) -> Vec<String> {
    // `main.rs` has no position, which sorts above every layer.
    let depth = |file: &File| LAYERS.iter().position(|layer| file.layer() == Some(layer));
    let mut violations = Vec::new();
    for file in files {
        if file.layer().is_some() && depth(file).is_none() {
            violations.push(format!("no layer: {} is in none of the layers", file.name));
        }
        for other in imports(file, files).into_iter().filter(|other| depth(other) < depth(file)) {
            violations.push(format!("upward: {} imports {}", file.name, other.name));
        }
    }
    violations
}

fn sideways_imports(files: &[File]) -> Vec<String> {
    let side = |file: &File| SIDE_BY_SIDE.into_iter().find(|layer| file.layer() == Some(layer));
    let mut violations = Vec::new();
    for file in files.iter().filter(|file| side(file).is_some()) {
        for other in imports(file, files).into_iter().filter(|other| side(other).is_some() && side(other) != side(file))
        {
            violations.push(format!("sideways: {} imports {}", file.name, other.name));
        }
    }
    violations
}

fn forbidden_io(file: &File) -> Vec<String> {
    let layer = file.layer().unwrap_or_default();
    let mut violations = Vec::new();
    for module in IO_MODULES {
        let is_used = file.paths.iter().any(|path| path.get(..module.len()).is_some_and(|start| start == module));
        if LAYERS_WITHOUT_IO.contains(&layer) && is_used {
            violations.push(format!("I/O: {} uses {}", file.name, module.join("::")));
        }
    }
    violations
}

fn violations(texts: &Texts) -> BTreeSet<String> {
    let files = read_files(texts);
    upward_imports(&files)
        .into_iter()
        .chain(sideways_imports(&files))
        .chain(files.iter().flat_map(forbidden_io))
        .collect()
}

#[test]
fn the_source_keeps_to_its_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut texts = Texts::new();
    for entry in walkdir::WalkDir::new(root.join("src")) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            texts.insert(name, std::fs::read_to_string(&path).unwrap());
        }
    }
    let found = Vec::from_iter(violations(&texts));
    assert!(found.is_empty(), "\n{}\n", found.join("\n"));
}

/// The violations of a small crate that has none, once `code` is added to some of its files.
fn violations_with(code: &[(&str, &str)]) -> Vec<String> {
    let clean = [
        ("src/main.rs", "mod cli; mod policy; mod model; fn main() { cli::main() }"),
        ("src/cli.rs", "use crate::policy::Policy; use std::fs;"),
        ("src/policy/mod.rs", "mod keys; mod uses; #[cfg(test)] mod tests; use keys::Keys; pub struct Policy;"),
        ("src/policy/keys.rs", "use super::uses::Use; pub(super) struct Keys;"),
        ("src/policy/uses.rs", "use crate::model::Source; pub(super) struct Use;"),
        ("src/policy/tests.rs", "use crate::cli; use super::*; use tokio::time;"),
        ("src/model.rs", "pub struct Source;"),
    ];
    let mut texts = Texts::new();
    for (name, text) in clean.iter().chain(code) {
        texts.entry((*name).to_owned()).or_default().push_str(text);
    }
    violations(&texts).into_iter().collect()
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for code in [
        "use crate::cli::Args;",
        "use crate::{model::Source, cli::{self as top}};",
        "use super::super::cli::*;",
        "fn f(args: Vec<crate::cli::Args>) {}",
        "fn f() { super::super::cli::main() }",
        "fn f() { json!({\"a\": crate::cli::NAME}); }",
        "mod inner { use super::super::super::cli; }",
    ] {
        let found = violations_with(&[("src/policy/keys.rs", code)]);
        assert_eq!(found, ["upward: src/policy/keys.rs imports src/cli.rs"], "{code}");
    }
}

#[test]
fn the_controller_and_the_sidecar_share_code_only_through_the_runtime() {
    let with = |controller, sidecar| {
        violations_with(&[
            ("src/main.rs", "mod controller; mod sidecar; mod runtime;"),
            ("src/controller.rs", controller),
            ("src/sidecar.rs", sidecar),
            ("src/runtime.rs", ""),
        ])
    };
    assert_eq!(with("use crate::runtime::connect;", "use crate::runtime::connect;"), Vec::<String>::new());
    assert_eq!(with("use crate::sidecar::run;", ""), ["sideways: src/controller.rs imports src/sidecar.rs"]);
    assert!(
        with("", "use crate::controller::run;").contains(&"sideways: src/sidecar.rs imports src/controller.rs".into())
    );
}

#[test]
fn io_is_found_in_a_layer_that_may_have_none() {
    for (code, module) in [
        ("use std::{fmt, fs};", "std::fs"),
        ("fn f() { std::process::exit(1) }", "std::process"),
        ("use std as library; fn f() -> library::net::TcpStream {}", "std::net"),
        ("fn f() { tokio::select! {} }", "tokio"),
    ] {
        assert_eq!(violations_with(&[("src/model.rs", code)]), [format!("I/O: src/model.rs uses {module}")]);
    }
}

#[test]
fn a_new_folder_needs_a_place_among_the_layers() {
    let found = violations_with(&[("src/main.rs", "mod util;"), ("src/util.rs", "")]);
    assert_eq!(found, ["no layer: src/util.rs is in none of the layers"]);
}

#[test]
fn test_code_may_import_anything() {
    let tests = "#[cfg(test)] mod tests { use crate::cli; use super::super::Policy; use std::fs; }";
    assert_eq!(violations_with(&[("src/policy/keys.rs", tests)]), Vec::<String>::new());
}
