//! Builds statements and declarations.

use super::expressions::name_of;
use super::{
    Action, Builder, Declaration, Expr, Kind, Node, Operator, Parsed, Rule, Statement, fault, parts,
};

/// The constrained types, and whether a parameter may have them.
const STRUCTURES: [(&str, Kind, bool); 6] = [
    ("ordered", Kind::Vector, true),
    ("positive_ordered", Kind::Vector, true),
    ("simplex", Kind::Vector, true),
    ("cholesky_factor_corr", Kind::Matrix, true),
    ("corr_matrix", Kind::Matrix, false),
    ("cov_matrix", Kind::Matrix, false),
];

impl Builder {
    pub(super) fn statement(&mut self, node: Node, declares_parameters: bool) -> Parsed<Statement> {
        let action = self.deeper(&node, 2, |builder| match node.as_rule() {
            Rule::declaration => builder.declarations(node.clone(), declares_parameters).map(Action::Declare),
            _ => builder.action(node.clone()),
        })?;
        Ok(Statement { place: node.as_span().start(), action })
    }

    fn body(&mut self, node: &Node) -> Parsed<Box<Statement>> {
        self.statement(node.clone(), false).map(Box::new)
    }

    fn action(&mut self, node: Node) -> Parsed<Action> {
        let parts: Vec<Node> = parts(node.clone()).collect();
        let first_word = parts.first().map_or("", |part| part.as_str());
        let nothing = Action::Block(Vec::new());
        Ok(match node.as_rule() {
            Rule::braces => Action::Block(
                parts.into_iter().map(|part| self.statement(part, false)).collect::<Parsed<_>>()?,
            ),
            Rule::profile => self.action(parts[1].clone())?,
            Rule::conditional => {
                let condition = self.expression(parts[0].clone())?;
                Action::If(
                    condition,
                    self.body(&parts[1])?,
                    parts.get(2).map(|part| self.body(part)).transpose()?,
                )
            }
            Rule::counted_loop => Action::For {
                name: first_word.into(),
                from: self.expression(parts[1].clone())?,
                to: (parts.len() > 3).then(|| self.expression(parts[3].clone())).transpose()?,
                body: self.body(&parts[parts.len() - 1])?,
            },
            Rule::while_loop => Action::While(self.expression(parts[0].clone())?, self.body(&parts[1])?),
            Rule::jump if first_word == "break" => Action::Break,
            Rule::jump => Action::Continue,
            Rule::result => Action::Return(self.expressions(node)?.pop()),
            Rule::increment if first_word == "target" => {
                Action::Increment(self.expression(parts[1].clone())?)
            }
            Rule::message if first_word == "reject" => {
                let pieces = parts[1..].iter().filter(|part| part.as_rule() != Rule::semicolon);
                Action::Reject(pieces.map(|piece| piece.as_str().trim_matches('"')).collect())
            }
            Rule::increment | Rule::message => {
                self.refuse(&node, format!("`{first_word}`"));
                nothing
            }
            Rule::simple => self.simple(&parts)?,
            Rule::include => {
                self.refuse_include(&node);
                nothing
            }
            _ => nothing,
        })
    }

    fn simple(&mut self, parts: &[Node]) -> Parsed<Action> {
        let mut first = self.expression(parts[0].clone())?;
        match (parts[1].as_rule(), first) {
            (Rule::call, outcome) => {
                let (distribution, truncation) = (name_of(&parts[1]), self.ends(parts[2].clone())?);
                self.note_call(&parts[1], format!("~{distribution}"));
                for (bound, suffix) in truncation.iter().zip(["_lccdf", "_lcdf"]) {
                    bound.iter().for_each(|_| self.note_call(&parts[2], format!("{distribution}{suffix}")));
                }
                let arguments = [outcome].into_iter().chain(self.expressions(parts[1].clone())?).collect();
                Ok(Action::Sample { distribution, arguments, truncation })
            }
            (Rule::assigner, target) => {
                let (mut indices, text) = (Vec::new(), parts[1].as_str().trim_end_matches('='));
                first = target;
                while let Expr::Indexed(inner, more) = first {
                    indices.insert(0, more);
                    first = *inner;
                }
                let Expr::Variable(name) = first else {
                    return Err(fault(&parts[0], "only a variable, or a part of one, can be assigned to"));
                };
                let operator = Operator::all().find(|found| found.1 == text).map(|found| found.2);
                Ok(Action::Assign { name, indices, operator, value: self.expression(parts[2].clone())? })
            }
            (_, Expr::Call(name, arguments)) => Ok(Action::Call(name, arguments)),
            _ if parts[0].as_str().contains("<-") => Err(fault(&parts[0], "`<-` is not supported; use `=`")),
            _ => Err(fault(&parts[0], "this expression is no statement")),
        }
    }

    fn declarations(&mut self, node: Node, are_parameters: bool) -> Parsed<Vec<Declaration>> {
        let mut parts = parts(node);
        let mut optional = |rule: Rule| parts.next_if(|part| part.as_rule() == rule);
        let (array_sizes, word) =
            (optional(Rule::sizes), optional(Rule::type_word).or_else(|| optional(Rule::tuple)));
        let (word, bounds, own_sizes) =
            (word.expect("a declaration has a type"), optional(Rule::bounds), optional(Rule::sizes));
        let kinds = [Kind::Int, Kind::Real, Kind::Vector, Kind::RowVector, Kind::Matrix];
        let plain = kinds.into_iter().find(|kind| kind.name() == word.as_str());
        let structure = STRUCTURES.into_iter().find(|structure| structure.0 == word.as_str());
        let kind = match (plain, structure) {
            (Some(kind), _) => kind,
            (_, Some((_, kind, is_for_parameters))) if is_for_parameters || !are_parameters => kind,
            _ => {
                let name = word.as_str().split(['(', ' ']).next().unwrap_or_default();
                self.refuse(
                    &word,
                    format!("{} of type `{name}`", if are_parameters { "a parameter" } else { "a variable" }),
                );
                return Ok(Vec::new());
            }
        };

        let mut declarations = Vec::new();
        for declared in parts.filter(|part| part.as_rule() == Rule::declared) {
            // Older programs put an array's sizes after its name.
            let old_sizes = super::parts(declared.clone()).find(|part| part.as_rule() == Rule::sizes);
            let mut sizes = Vec::new();
            for node in old_sizes.into_iter().chain(array_sizes.clone()) {
                sizes.extend(self.expressions(node)?);
            }
            let (array_rank, expected) = (sizes.len(), if structure.is_some() { 1 } else { kind.rank() });
            sizes.extend(
                own_sizes.clone().map(|node| self.expressions(node)).transpose()?.unwrap_or_default(),
            );
            if sizes.len() != array_rank + expected {
                let count = ["no size", "one size", "two sizes"][expected];
                return Err(fault(&word, format!("`{}` takes {count} in brackets", word.as_str())));
            }
            let mut limits = [None, None, None, None];
            for bound in bounds.iter().flat_map(|bounds| super::parts(bounds.clone())) {
                let slot = ["lower", "upper", "offset", "multiplier"]
                    .iter()
                    .position(|&word| word == name_of(&bound));
                let value = super::parts(bound).nth(1).expect("a bound has a value");
                limits[slot.expect("the grammar knows no other")] = Some(self.expression(value)?);
            }
            let [are_limits, are_affine] =
                [0, 2].map(|first| limits[first..first + 2].iter().any(Option::is_some));
            if (are_limits && are_affine) || (bounds.is_some() && structure.is_some()) {
                return Err(fault(
                    &word,
                    "a type takes `lower` and `upper`, or `offset` and `multiplier`, or is constrained itself",
                ));
            }
            declarations.push(Declaration {
                name: name_of(&declared),
                kind,
                sizes,
                array_rank,
                structure: structure.map(|structure| structure.0),
                bounds: limits,
                value: self.expressions(declared)?.pop(),
            });
        }
        Ok(declarations)
    }
}
