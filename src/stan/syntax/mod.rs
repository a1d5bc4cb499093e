//! Turns Stan's text into a tree.

mod expressions;
mod statements;
mod tree;

pub use tree::*;

use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::Pair;

/// Brackets and bodies within each other, and then the operators of one expression too.
const MAX_NESTING: usize = 64;
const MAX_DEPTH: usize = 2000;

#[derive(pest_derive::Parser)]
#[grammar = "stan/syntax/stan.pest"]
struct Grammar;

type Node<'a> = Pair<'a, Rule>;
type Parsed<T> = Result<T, Fault>;

#[derive(Default)]
struct Builder {
    program: Program,
    is_library: bool,
    function: Option<String>,
    depth: usize,
}

fn fault(node: &Node, message: impl Into<String>) -> Fault {
    Fault { place: node.as_span().start(), message: message.into() }
}

/// A node's children, without the punctuation that is there only to be named in errors.
fn parts(node: Node<'_>) -> std::iter::Peekable<impl Iterator<Item = Node<'_>>> {
    use Rule::*;
    let is_mute = |rule| {
        matches!(
            rule,
            open | close | end_round | end_square | if_word | else_word | for_word | in_word | while_word
        ) || matches!(rule, return_word | array_word | data_word | question | tilde | EOI)
    };
    node.into_inner().filter(move |part| !is_mute(part.as_rule())).peekable()
}

pub fn program(text: &str) -> Parsed<Program> {
    let mut builder = Builder::default();
    for node in parse(Rule::program, text)? {
        match node.as_rule() {
            Rule::include => builder.refuse_include(&node),
            Rule::functions => parts(node).try_for_each(|function| builder.function(function))?,
            Rule::block => builder.block(node)?,
            _ => {}
        }
    }
    Ok(builder.program)
}

/// One function of the library.
pub fn definition(text: &str) -> Parsed<Program> {
    let mut builder = Builder { is_library: true, ..Builder::default() };
    parse(Rule::definition, text)?.take(1).try_for_each(|function| builder.function(function))?;
    Ok(builder.program)
}

fn parse(rule: Rule, text: &str) -> Parsed<pest::iterators::Pairs<'_, Rule>> {
    require_shallow(text)?;
    Grammar::parse(rule, text).map_err(|error| {
        let (InputLocation::Pos(place) | InputLocation::Span((place, _))) = error.location;
        let ErrorVariant::ParsingError { positives, .. } = &error.variant else {
            return Fault { place, message: "the program is nested too deeply".into() };
        };
        let known = [
            (Rule::semicolon, "`;`"),
            (Rule::end_round, "`)`"),
            (Rule::end_square, "`]`"),
            (Rule::close, "`}`"),
            (Rule::open, "`{`"),
            (Rule::block_name, "a block, such as `parameters`"),
            (Rule::number, "an expression"),
            (Rule::expression, "an expression"),
            (Rule::name, "a name"),
        ];
        let (rule, expected) = known
            .into_iter()
            .find(|(rule, _)| positives.contains(rule))
            .unwrap_or((Rule::EOI, "something else"));
        let found: String =
            text[place..].chars().take_while(|letter| !letter.is_whitespace()).take(12).collect();
        let found = if found.is_empty() { "the end".into() } else { format!("`{}`", found.escape_debug()) };
        // A missing semicolon belongs to the line before.
        let place = if rule == Rule::semicolon { text[..place].trim_end().len() } else { place };
        Fault { place, message: format!("expected {expected} before {found}") }
    })
}

/// Refuses deep nesting before anything recurses on it.
fn require_shallow(text: &str) -> Parsed<()> {
    let (mut place, mut brackets, mut bodies) = (0, 0usize, 0);
    while let Some(letter) = text[place..].chars().next() {
        let rest = &text[place..];
        let until = |ends: &[char]| rest[1..].find(ends).map_or(rest.len(), |end| end + 2);
        let length = match letter {
            '/' if rest.starts_with("//") => until(&['\n', '\r']),
            '/' if rest.starts_with("/*") => match rest[2..].find("*/") {
                Some(end) => end + 4,
                None => return Err(Fault { place, message: "this comment is never closed".into() }),
            },
            '"' => until(&['"', '\n']),
            '#' => until(&['\n']),
            _ if letter.is_ascii_alphabetic() => {
                rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len())
            }
            _ => letter.len_utf8(),
        };
        match &rest[..length] {
            "(" | "[" | "{" => brackets += 1,
            ")" | "]" | "}" => brackets = brackets.saturating_sub(1),
            "if" | "for" | "while" | "?" => bodies += 1,
            ";" => bodies = 0,
            _ => {}
        }
        if brackets.max(bodies) > MAX_NESTING {
            return Err(Fault {
                place,
                message: format!("the nesting is past the limit of {MAX_NESTING} levels"),
            });
        }
        place += length;
    }
    Ok(())
}

impl Builder {
    fn refuse(&mut self, node: &Node, what: impl std::fmt::Display) {
        self.program.refused.push(fault(node, format!("{what} is not supported")));
    }

    fn refuse_include(&mut self, node: &Node) {
        let is_include = node.as_str().starts_with("#include");
        self.refuse(
            node,
            if is_include { "`#include`" } else { "a comment that starts with `#` in place of `//`" },
        );
    }

    fn note_call(&mut self, node: &Node, name: String) {
        self.program.calls.push((node.as_span().start(), name, self.function.clone()));
    }

    /// Builds something that is so many levels deeper.
    fn deeper<T>(
        &mut self,
        node: &Node,
        levels: usize,
        build: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.depth += levels;
        if self.depth > MAX_DEPTH {
            return Err(fault(
                node,
                format!("the nesting is past the limit of {MAX_DEPTH} operands and operators"),
            ));
        }
        let built = build(self);
        self.depth -= levels;
        built
    }

    fn block(&mut self, node: Node) -> Parsed<()> {
        let mut parts = parts(node);
        let name = parts.next().expect("a block has a name");
        let text = name.as_str().trim_end();
        let block = match (text.starts_with("transformed"), text) {
            (true, _) if text.ends_with("data") => Block::TransformedData,
            (true, _) => Block::TransformedParameters,
            (_, "data") => Block::Data,
            (_, "parameters") => Block::Parameters,
            (_, "model") => Block::Model,
            _ => Block::Generated,
        };
        if self.program.blocks.last().is_some_and(|(last, _)| *last >= block) {
            return Err(fault(&name, format!("the block `{text}` is repeated, or out of order")));
        }
        let statements =
            parts.map(|part| self.statement(part, block == Block::Parameters)).collect::<Parsed<_>>()?;
        self.program.blocks.push((block, statements));
        Ok(())
    }

    fn unsized_type(&mut self, node: Node) -> Unsized {
        let mut parts = parts(node);
        let array_rank = parts
            .next_if(|part| part.as_rule() == Rule::rank)
            .map_or(0, |rank| self::parts(rank).count() + 1);
        let word = parts.next().expect("a type has a name");
        let kinds = [Kind::Int, Kind::Real, Kind::Vector, Kind::RowVector, Kind::Matrix];
        match kinds.into_iter().find(|kind| kind.name() == word.as_str()) {
            Some(kind) => Unsized::Of { kind, array_rank },
            None if word.as_str() == "void" => Unsized::Void,
            None if self.is_library => Unsized::Any,
            None => {
                self.refuse(&word, format!("the type `{}`", word.as_str()));
                Unsized::Any
            }
        }
    }

    fn function(&mut self, node: Node) -> Parsed<()> {
        if node.as_rule() == Rule::include {
            self.refuse_include(&node);
            return Ok(());
        }
        let mut parts: Vec<Node> = parts(node).collect();
        let body = parts.pop().expect("a function ends in a body or a semicolon");
        let (result, name) = (self.unsized_type(parts[0].clone()), parts[1].as_str().to_owned());
        let parameter = |node: Node| {
            let parts: Vec<Node> = self::parts(node).collect();
            (self.unsized_type(parts[0].clone()), parts[1].as_str().to_owned())
        };
        let parameters = parts.drain(2..).map(parameter).collect();
        if body.as_rule() == Rule::braces {
            self.function = Some(name.clone());
            let body = self::parts(body).map(|part| self.statement(part, false)).collect::<Parsed<_>>()?;
            self.function = None;
            self.program.functions.push(Function {
                name,
                result,
                parameters,
                body,
                is_library: self.is_library,
            });
        }
        Ok(())
    }
}
