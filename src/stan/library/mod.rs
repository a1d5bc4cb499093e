//! Stan's functions, distributions and transforms, written once, in Stan. Only those that a program uses are parsed.
//!
//! A definition begins in the first column. A parameter that is a number takes containers too, and one of
//! type `any` takes a value as it is. A name that ends in two underscores is hidden from programs.

use super::syntax::{self, Action, Fault, Function, Kind, Program, Statement, Unsized};
use super::trace::is_builtin;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::sync::LazyLock;

pub const DENSITY_SUFFIXES: [&str; 5] = ["_lpdf", "_lpmf", "_lcdf", "_lccdf", "_rng"];
const TEXTS: [&str; 5] = [
    include_str!("scalars.stan"),
    include_str!("containers.stan"),
    include_str!("continuous.stan"),
    include_str!("discrete.stan"),
    include_str!("constraints.stan"),
];

/// Each name's definitions.
static DEFINITIONS: LazyLock<FxHashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut definitions: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
    for text in TEXTS {
        let starts = text
            .match_indices('\n')
            .map(|(end, _)| end + 1)
            .filter(|&start| text[start..].starts_with(char::is_alphabetic));
        let starts: Vec<usize> = starts.chain([text.len()]).collect();
        for definition in starts.windows(2).map(|ends| &text[ends[0]..ends[1]]) {
            let name =
                definition.split('(').next().and_then(|head| head.rsplit(' ').next()).unwrap_or_default();
            definitions.entry(name).or_default().push(definition);
        }
    }
    definitions
});

/// `normal_lpdf` for `normal_lupdf`.
pub fn normalised_name(name: &str) -> Cow<'_, str> {
    match (name.strip_suffix("_lupdf"), name.strip_suffix("_lupmf")) {
        (Some(stem), _) => format!("{stem}_lpdf").into(),
        (_, Some(stem)) => format!("{stem}_lpmf").into(),
        _ => name.into(),
    }
}

/// A program's own functions, and those of the library that it needs.
#[derive(Default)]
pub struct Functions(FxHashMap<String, Vec<Function>>);

impl Functions {
    /// Adds to the program's refusals each function that is unknown or recursive.
    pub fn resolve(program: &mut Program) -> Self {
        let mut functions = Self::default();
        std::mem::take(&mut program.functions).into_iter().for_each(|function| functions.add(function));
        let mut callees: FxHashMap<&str, FxHashSet<String>> = FxHashMap::default();
        let mut wanted = vec!["log_mass_between__".to_owned()];
        for (place, written, caller) in &program.calls {
            let name = written
                .strip_prefix('~')
                .map_or(Some(normalised_name(written).into_owned()), |stem| functions.density_name(stem));
            let Some(name) = name.filter(|name| functions.knows(name) && !name.ends_with("__")) else {
                let what = written
                    .strip_prefix('~')
                    .map_or(format!("the function `{written}`"), |stem| format!("the distribution `{stem}`"));
                program.refused.push(Fault { place: *place, message: format!("{what} is not supported") });
                continue;
            };
            // Overloads may call each other. Tracing finds it if they do so for ever.
            if let Some(caller) = caller.as_deref().filter(|_| functions.named(&name).len() == 1) {
                callees.entry(caller).or_default().insert(name.clone());
                if reaches(&callees, &name, caller) {
                    program.refused.push(Fault {
                        place: *place,
                        message: format!("the recursion of `{caller}` is not supported"),
                    });
                }
            }
            wanted.extend(name.strip_suffix("_lcdf").map(|stem| format!("{stem}_lccdf")));
            wanted.push(name);
        }
        let declarations = program.blocks.iter().flat_map(|(_, statements)| statements).flat_map(
            |statement| match statement {
                Statement { action: Action::Declare(declarations), .. } => &declarations[..],
                _ => &[],
            },
        );
        for transform in declarations
            .filter_map(|declaration| declaration.structure)
            .chain(["interval", "lower", "upper", "affine"])
        {
            wanted.extend(["constrain", "free", "check"].map(|role| format!("{transform}_{role}__")));
        }
        functions.load(wanted);
        functions
    }

    fn add(&mut self, function: Function) {
        self.0.entry(function.name.clone()).or_default().push(function);
    }

    fn load(&mut self, mut wanted: Vec<String>) {
        let mut loaded = FxHashSet::default();
        while let Some(name) = wanted.pop() {
            for text in DEFINITIONS
                .get(name.as_str())
                .into_iter()
                .flatten()
                .filter(|text| loaded.insert(text.as_ptr()))
            {
                let parsed = syntax::definition(text)
                    .unwrap_or_else(|fault| panic!("the library's `{name}` is wrong: {fault:?}"));
                wanted.extend(parsed.calls.into_iter().map(|call| call.1));
                parsed.functions.into_iter().for_each(|function| self.add(function));
            }
        }
    }

    fn knows(&self, name: &str) -> bool {
        self.0.contains_key(name) || DEFINITIONS.contains_key(name) || is_builtin(name)
    }

    pub fn named(&self, name: &str) -> &[Function] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn density_name(&self, distribution: &str) -> Option<String> {
        ["_lpdf", "_lpmf"]
            .map(|suffix| format!("{distribution}{suffix}"))
            .into_iter()
            .find(|name| self.knows(name))
    }

    pub fn returns_ints(&self, name: &str) -> bool {
        let is_int = |function: &Function| matches!(function.result, Unsized::Of { kind: Kind::Int, .. });
        matches!(name, "size" | "num_elements" | "rows" | "cols" | "dims")
            || self.named(name).iter().any(is_int)
    }
}

fn reaches(callees: &FxHashMap<&str, FxHashSet<String>>, from: &str, to: &str) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![from]);
    while let Some(name) = pending.pop() {
        if name == to {
            return true;
        }
        pending.extend(
            callees.get(name).into_iter().flatten().map(String::as_str).filter(|callee| seen.insert(*callee)),
        );
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_definition_parses_and_calls_only_what_exists() {
        let functions = Functions::default();
        for (name, text) in
            DEFINITIONS.iter().flat_map(|(name, texts)| texts.iter().map(move |text| (name, text)))
        {
            let parsed = syntax::definition(text).unwrap_or_else(|fault| panic!("{text}: {fault:?}"));
            assert!(parsed.refused.is_empty() && parsed.functions[0].name == *name, "{text}");
            parsed
                .calls
                .iter()
                .for_each(|call| assert!(functions.knows(&call.1), "`{name}` calls `{}`", call.1));
        }
    }
}
