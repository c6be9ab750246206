//! Parses source files into modules, and resolves the paths that they mention. Test-only code is omitted.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::Regex;
use syn::visit::{self, Visit};

/// Segments of a path. Once resolved, it starts with `crate`, an external crate's name, or a name that is not imported.
pub type ItemPath = Vec<String>;

/// Bounds the resolution of an import that refers to its own name, such as `use anyhow::anyhow`.
const MAX_ALIAS_DEPTH: usize = 4;

#[derive(Default)]
pub struct Module {
    pub file: String,
    /// The names of the `mod` items, in source order.
    pub submodules: Vec<String>,
    test_submodules: Vec<String>,
    /// The path of each name that a `use` item introduces.
    aliases: BTreeMap<String, ItemPath>,
    paths: Vec<ItemPath>,
    /// The names of the methods that are called without arguments.
    pub nullary_methods: Vec<String>,
    pub macros: Vec<String>,
    pub has_async: bool,
}

pub struct SourceTree {
    pub modules: BTreeMap<ItemPath, Module>,
}

impl SourceTree {
    /// Each of `files` is a path relative to `src/`, and the file's text.
    pub fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut modules = BTreeMap::new();
        for (file, text) in files {
            let mut module = Module { file: file.to_owned(), ..Module::default() };
            module.visit_file(&syn::parse_file(text).unwrap_or_else(|error| panic!("cannot parse {file}: {error}")));
            let segments = file.trim_end_matches(".rs").split('/').filter(|name| !["lib", "mod"].contains(name));
            modules.insert(["crate"].into_iter().chain(segments).map(str::to_owned).collect::<ItemPath>(), module);
        }
        let test_modules: Vec<_> = modules
            .iter()
            .flat_map(|(path, module)| module.test_submodules.iter().map(|name| append_segment(path, name)))
            .collect();
        modules.retain(|path, _| !test_modules.iter().any(|test_module| path.starts_with(test_module)));
        Self { modules }
    }

    pub fn is_directory(&self, path: &[String]) -> bool {
        self.modules.keys().any(|other| other.len() > path.len() && other.starts_with(path))
    }

    /// Returns every path that the module `importer` mentions, resolved.
    pub fn list_references(&self, importer: &[String]) -> impl Iterator<Item = ItemPath> {
        self.modules[importer].paths.iter().map(move |path| self.resolve_path(importer, path, MAX_ALIAS_DEPTH))
    }

    /// Follows imports in `scope` and its ancestors, so that a re-export does not hide which sibling defines an item.
    fn resolve_path(&self, scope: &[String], path: &[String], remaining_depth: usize) -> ItemPath {
        let (mut current, mut rest) = (scope, path);
        while let Some((first, tail)) = rest.split_first() {
            current = match first.as_str() {
                "crate" => &scope[..1],
                "super" => &current[..(current.len() - 1).max(1)],
                "self" => current,
                _ => break,
            };
            rest = tail;
        }
        let is_qualified = rest.len() < path.len();
        while is_qualified && !rest.is_empty() && scope.get(current.len()) == rest.first() {
            (current, rest) = (&scope[..=current.len()], &rest[1..]);
        }
        let Some((name, tail)) = rest.split_first() else { return current.to_vec() };
        let is_submodule = self.modules.contains_key(&append_segment(current, name));
        match self.modules.get(current).and_then(|module| module.aliases.get(name)) {
            Some(target) if !is_submodule && remaining_depth > 0 && target[0] != *name => {
                self.resolve_path(current, &[target, tail].concat(), remaining_depth - 1)
            }
            _ if is_qualified || is_submodule => [current, rest].concat(),
            _ => rest.to_vec(),
        }
    }
}

fn append_segment(path: &[String], name: &str) -> ItemPath {
    [path, &[name.to_owned()]].concat()
}

fn is_test_only(attributes: &[syn::Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| {
        list.path.is_ident("cfg")
            && list.tokens.to_string().split(|c: char| !c.is_alphanumeric()).any(|word| word == "test")
    })
}

impl Module {
    fn add_imports(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Path(path) => {
                return self.add_imports(&append_segment(prefix, &path.ident.to_string()), &path.tree);
            }
            syn::UseTree::Group(group) => return group.items.iter().for_each(|item| self.add_imports(prefix, item)),
            syn::UseTree::Glob(_) => return self.paths.push(prefix.to_vec()),
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if name == "self" { prefix.to_vec() } else { append_segment(prefix, &name.to_string()) };
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.push(path);
    }

    /// Scans the arguments of a macro or attribute, which `syn` leaves unparsed.
    fn scan_tokens(&mut self, tokens: &str) {
        static TOKEN_REGEX: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"'\\?"'|"(?:[^"\\]|\\[\s\S])*"|(\w+(?: ?:: ?\w+)+)|(\w+) ?! ?[(\[{]|\. ?(\w+) ?\(\)"#).unwrap()
        });
        for captures in TOKEN_REGEX.captures_iter(tokens) {
            let get_group = |index| captures.get(index).map(|group| group.as_str().replace(' ', ""));
            self.paths.extend(get_group(1).map(|path| path.split("::").map(str::to_owned).collect()));
            self.macros.extend(get_group(2));
            self.nullary_methods.extend(get_group(3));
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if is_test_only(&item.attrs) {
            return self.test_submodules.push(item.ident.to_string());
        }
        self.submodules.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_imports(&[], &item.tree);
    }

    /// `pub(crate)` and `pub(in path)` import nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // A single identifier is either local or already recorded by its `use` item.
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.macros.extend(invocation.path.segments.last().map(|segment| segment.ident.to_string()));
        self.scan_tokens(&invocation.tokens.to_string());
        visit::visit_macro(self, invocation);
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.scan_tokens(&list.tokens.to_string());
        visit::visit_meta_list(self, list);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.nullary_methods.extend(call.args.is_empty().then(|| call.method.to_string()));
        visit::visit_expr_method_call(self, call);
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.has_async |= signature.asyncness.is_some();
        visit::visit_signature(self, signature);
    }

    fn visit_expr_async(&mut self, block: &syn::ExprAsync) {
        self.has_async = true;
        visit::visit_expr_async(self, block);
    }

    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        self.has_async |= closure.asyncness.is_some();
        visit::visit_expr_closure(self, closure);
    }
}
