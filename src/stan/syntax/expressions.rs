//! Builds expressions, by precedence climbing.

use super::{Builder, Expr, Index, Node, Operator, Parsed, Rule, fault, parts};
use std::iter::Peekable;

const POWER_LEVEL: usize = Operator::LEVELS.len() - 1;

type Parts<'a> = Peekable<std::vec::IntoIter<Node<'a>>>;

impl Builder {
    pub(super) fn expression(&mut self, node: Node) -> Parsed<Expr> {
        let parts: Vec<Node> = parts(node.clone()).collect();
        self.deeper(&node, parts.len(), |builder| {
            let mut parts = parts.into_iter().peekable();
            let first = builder.operations(&mut parts, 0)?;
            let mut branches = parts.filter(|part| part.as_rule() != Rule::colon);
            Ok(match branches.next().zip(branches.next()) {
                Some((then, otherwise)) => {
                    Expr::Ternary([first, builder.expression(then)?, builder.expression(otherwise)?].into())
                }
                None => first,
            })
        })
    }

    pub(super) fn expressions(&mut self, node: Node) -> Parsed<Vec<Expr>> {
        parts(node)
            .filter(|part| part.as_rule() == Rule::expression)
            .map(|part| self.expression(part))
            .collect()
    }

    /// The expressions before and after a colon or a comma.
    pub(super) fn ends(&mut self, node: Node) -> Parsed<[Option<Expr>; 2]> {
        let (mut ends, mut side) = ([None, None], 0);
        for part in parts(node) {
            match part.as_rule() {
                Rule::expression => ends[side] = Some(self.expression(part)?),
                _ => side = 1,
            }
        }
        Ok(ends)
    }

    /// An operand, and the operators of this level or a tighter one that follow it.
    fn operations(&mut self, parts: &mut Parts, loosest: usize) -> Parsed<Expr> {
        let mut left =
            match parts.next_if(|part| part.as_rule() == Rule::prefix).map(|prefix| prefix.as_str()) {
                Some("-") => Expr::Negative(self.operations(parts, POWER_LEVEL)?.into()),
                Some("!") => Expr::Not(self.operations(parts, POWER_LEVEL)?.into()),
                Some(_) => self.operations(parts, POWER_LEVEL)?,
                None => self.operand(parts)?,
            };
        while let Some(next) =
            parts.peek().filter(|part| matches!(part.as_rule(), Rule::operator | Rule::comparison)).cloned()
        {
            let (level, operator) = match Operator::all().find(|found| found.1 == next.as_str()) {
                Some((level, _, operator)) => (level, operator),
                None => (POWER_LEVEL - 1, Operator::Over),
            };
            if level < loosest {
                break;
            }
            if next.as_str() == "\\" {
                self.refuse(&next, "the operator `\\`");
            }
            parts.next();
            let right = self.operations(parts, (level + 1).min(POWER_LEVEL))?;
            left = Expr::Binary(operator, [left, right].into());
        }
        Ok(left)
    }

    fn operand(&mut self, parts: &mut Parts) -> Parsed<Expr> {
        let node = parts.next().expect("the grammar puts an operand here");
        let mut operand = match node.as_rule() {
            Rule::number => self.number(&node)?,
            Rule::variable => Expr::Variable(name_of(&node)),
            Rule::call => {
                self.note_call(&node, name_of(&node));
                Expr::Call(name_of(&node), self.expressions(node)?)
            }
            Rule::array => Expr::Array(self.expressions(node)?),
            Rule::row => Expr::Row(self.expressions(node)?),
            _ => self.expression(node)?,
        };
        while let Some(suffix) =
            parts.next_if(|part| matches!(part.as_rule(), Rule::indices | Rule::transpose | Rule::member))
        {
            match suffix.as_rule() {
                Rule::transpose => operand = Expr::Transposed(operand.into()),
                Rule::member => self.refuse(&suffix, "a `tuple`'s member"),
                _ => {
                    let indices =
                        super::parts(suffix).map(|index| self.index(index)).collect::<Parsed<_>>()?;
                    operand = Expr::Indexed(operand.into(), indices);
                }
            }
        }
        Ok(operand)
    }

    fn index(&mut self, node: Node) -> Parsed<Index> {
        let is_range = parts(node.clone()).any(|part| part.as_rule() == Rule::colon);
        Ok(match self.ends(node)? {
            [Some(at), None] if !is_range => Index::At(at),
            ends => Index::Range(ends),
        })
    }

    fn number(&mut self, node: &Node) -> Parsed<Expr> {
        if node.as_str().ends_with('i') {
            self.refuse(node, "a `complex` number");
        }
        let text = node.as_str().replace(['_', 'i'], "");
        let value: f64 = text.parse().map_err(|_| fault(node, "this is not a number"))?;
        match text.contains(['.', 'e', 'E']) {
            true => Ok(Expr::Real(value)),
            false if value <= f64::from(i32::MAX) => Ok(Expr::Int(value)),
            false => Err(fault(node, format!("{text} is past the largest int, {}", i32::MAX))),
        }
    }
}

/// The name that a node begins with.
pub fn name_of(node: &Node) -> String {
    node.clone().into_inner().next().map_or("", |name| name.as_str()).into()
}
