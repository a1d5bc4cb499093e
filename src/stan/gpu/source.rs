//! Writes a log density as WGSL. Only numbers go in, and never a name or any other text of the program.

use super::rows::{Rolled, Rows, Step, finite, is_long, roll};
use crate::continuous::gpu::Extension;
use crate::gpu::{Element, LOOP_BUDGET, TableShape};
use crate::stan::graph::{Form, Graph, Id, Node, Op};
use crate::{Error, Result};
use indexmap::IndexSet;
use std::collections::HashMap;
use std::fmt::Write;

/// Drivers take minutes to compile more.
const MAX_STATEMENTS: usize = 8000;
/// With the chain's own arrays, these and the positions must fit in 8 KiB.
const MAX_LOOKED_UP: usize = 768;
/// The rows that are worth an invocation, and the invocations that fill a large GPU.
const PART_ROWS: usize = 128;
const INVOCATIONS: usize = 1 << 17;
const MAX_PARTS: usize = 256;
/// Of `stan.wgsl`'s continued fractions.
const FRACTION_TERMS: usize = 200;

fn literal(value: f32) -> String {
    format!("({:e}f)", if value.abs() < f32::MIN_POSITIVE { 0.0 } else { value })
}

fn applied(op: Op, operands: &[String]) -> Result<String> {
    let (a, b) = (&operands[0], operands.get(1).map_or("", String::as_str));
    let function = match op {
        Op::Square => return Ok(format!("{a} * {a}")),
        Op::Recip => return Ok(format!("1.0 / {a}")),
        Op::Mul => return Ok(format!("{a} * {b}")),
        Op::Less => return Ok(format!("f32({a} < {b})")),
        Op::LessOrEqual => return Ok(format!("f32({a} <= {b})")),
        Op::Equal => return Ok(format!("f32({a} == {b})")),
        Op::Guard => return Ok(format!("select(0.0, IMPOSSIBLE, {a} == 0.0)")),
        Op::Select => return Ok(format!("select({b}, {}, {a} == 0.0)", operands[2])),
        Op::Sqrt => "sqrt",
        Op::Exp => "exp",
        Op::Expm1 => "expm1",
        Op::Log => "log",
        Op::Log1p => "log1p",
        Op::Abs => "abs",
        Op::Floor => "floor",
        Op::Sin => "sine",
        Op::Cos => "cosine",
        Op::Atan => "atan",
        Op::Lgamma => "lgamma",
        Op::LogErfc => "log_erfc",
        Op::Max => "max",
        Op::Pow => "power",
        Op::LogGammaP => "log_gamma_p",
        Op::LogGammaQ => "log_gamma_q",
        Op::LogBetaI => "log_incomplete_beta",
        _ => return Err(Error::Unsupported("a shader has no `inv_Phi` of a parameter".into())),
    };
    Ok(format!("{function}({})", operands.join(", ")))
}

fn iterations(op: Op) -> usize {
    if matches!(op, Op::LogGammaP | Op::LogGammaQ | Op::LogBetaI) { FRACTION_TERMS + 2 } else { 0 }
}

/// In halves, since a parser's stack would not hold a long chain.
fn added(terms: &[String]) -> String {
    match terms {
        [only] => only.clone(),
        _ => format!("({} + {})", added(&terms[..terms.len() / 2]), added(&terms[terms.len() / 2..])),
    }
}

fn summed(form: &Form) -> String {
    let terms = form.terms.iter().map(|&(id, factor)| format!("{} * v{id}", literal(finite(factor))));
    added(&terms.chain([literal(finite(form.constant))]).collect::<Vec<_>>())
}

#[derive(Default)]
struct Writer {
    body: String,
    words: Vec<u32>,
    /// The nodes that rows find by their place in an array.
    looked_up: IndexSet<Id>,
    parts: usize,
    iterations: usize,
}

impl Writer {
    /// What is the same in all rows is written out, and the rest is read from the table.
    fn write_loop(&mut self, sum: Id, steps: &[Step], rows: &Rows) -> Result<()> {
        let (count, mut columns) = (rows.terms.len(), Vec::new());
        let mut cell = |column: Vec<u32>| {
            columns.push(column);
            format!("row{}[{}]", (columns.len() - 1) / 4, (columns.len() - 1) % 4)
        };
        let (mut numbers, mut shared) = (Vec::new(), Vec::new());
        for index in 0..rows.numbers.len() / count {
            let column: Vec<u32> = rows.numbers[index..]
                .iter()
                .step_by(rows.numbers.len() / count)
                .map(|number| number.to_bits())
                .collect();
            let is_constant = column.iter().all(|&bits| bits == column[0]);
            numbers.push(if is_constant {
                literal(rows.numbers[index])
            } else {
                format!("bitcast<f32>({})", cell(column))
            });
        }
        for index in 0..rows.shared.len() / count {
            let column = rows.shared[index..].iter().step_by(rows.shared.len() / count);
            if column.clone().all(|&id| id == rows.shared[index]) {
                shared.push(format!("v{}", rows.shared[index]));
                continue;
            }
            let mut place = |&id: &Id| {
                let (place, is_new) = self.looked_up.insert_full(id);
                if is_new {
                    _ = writeln!(self.body, "    looked_up[{place}] = v{id};");
                }
                place as u32
            };
            shared.push(format!("looked_up[{}]", cell(column.map(&mut place).collect())));
        }
        let (first, quads) = (self.words.len() / 4, columns.len().div_ceil(4));
        self.words.extend(
            (0..count)
                .flat_map(|row| (0..4 * quads).map(move |column| (row, column)))
                .map(|(row, column)| columns.get(column).map_or(0, |column| column[row])),
        );

        let rounds = count.div_ceil(self.parts);
        // Every part makes as many rounds, which old lavapipe needs.
        _ = writeln!(
            self.body,
            "    for (var round = 0u; round < {rounds}u; round++) {{\n        let at = round * PARTS + thread % PARTS;"
        );
        for quad in 0..quads {
            _ = writeln!(
                self.body,
                "        let row{quad} = load_rows({}u + min(at, {}u) * {quads}u);",
                first + quad,
                count - 1
            );
        }
        let (mut numbers, mut shared, mut each) = (numbers.into_iter(), shared.into_iter(), 1);
        let mut number = || numbers.next().expect("each step has left its numbers");
        for (index, step) in steps.iter().enumerate() {
            let value = match step {
                Step::Shared => shared.next().expect("each step has left its node"),
                Step::Sum(terms) => added(
                    &[number()]
                        .into_iter()
                        .chain(terms.iter().map(|term| format!("{} * s{term}", number())))
                        .collect::<Vec<_>>(),
                ),
                Step::Apply(op, operands) => {
                    each += iterations(*op);
                    applied(*op, &operands.iter().map(|operand| format!("s{operand}")).collect::<Vec<_>>())?
                }
            };
            _ = writeln!(self.body, "        let s{index} = {value};");
        }
        let (last, reference, factor) = (steps.len() - 1, number(), number());
        _ = writeln!(
            self.body,
            "        part{sum} += select(0.0, {factor} * (s{last} - {reference}), at < {count}u);\n    }}"
        );
        self.iterations += rounds * each + 1;
        Ok(())
    }
}

/// Returns the model's part of the shader for a run of so many chains, and the words of its table.
pub fn write(graph: &Graph, target: Id, dimensions: usize, chains: usize) -> Result<(Extension, Vec<u32>)> {
    let too_long = |what: &str| {
        Error::Unsupported(format!("this program is too long for a shader: it has more than {what}"))
    };
    let references = graph.values(&graph.needed_by(&[target]), &vec![0.0; dimensions]);
    let (mut is_written, mut rolled, mut statements) = (vec![false; graph.len()], HashMap::new(), 0);
    is_written[target as usize] = true;
    for id in (0..=target).rev() {
        let needs: Vec<Id> = match &graph[id] {
            _ if !is_written[id as usize] => continue,
            node @ Node::Sum(form) if is_long(node) => {
                let Rolled { loops, rest } = &*rolled.entry(id).or_insert(roll(graph, id, form, &references));
                statements +=
                    50 + rest.terms.len() / 2 + loops.iter().map(|(steps, _)| steps.len()).sum::<usize>();
                rest.terms
                    .iter()
                    .map(|term| term.0)
                    .chain(loops.iter().flat_map(|(_, rows)| rows.shared.iter().copied()))
                    .collect()
            }
            node => {
                node.operands().inspect(|_| statements += usize::from(matches!(node, Node::Sum(_)))).collect()
            }
        };
        needs.into_iter().for_each(|id| is_written[id as usize] = true);
        statements += usize::from(!matches!(graph[id], Node::Sum(_)));
        if statements > MAX_STATEMENTS {
            return Err(too_long(&format!("{MAX_STATEMENTS} operations outside its sums over data")));
        }
    }

    let loops = rolled.values().flat_map(|rolled| &rolled.loops);
    let cost = |step: &Step| if let Step::Apply(op, _) = step { iterations(*op) } else { 0 };
    let rounds: usize =
        loops.map(|(steps, rows)| rows.terms.len() * (1 + steps.iter().map(cost).sum::<usize>())).sum();
    let parts = (rounds / PART_ROWS)
        .min(INVOCATIONS / chains)
        .max(rounds.div_ceil(LOOP_BUDGET / 8))
        .next_power_of_two()
        .min(MAX_PARTS);
    let mut writer = Writer { parts, ..Writer::default() };
    for id in (0..=target).filter(|&id| is_written[id as usize]) {
        let value = match (&graph[id], rolled.get(&id)) {
            (_, Some(Rolled { loops, rest })) => {
                _ = writeln!(writer.body, "    var part{id} = 0.0;");
                loops.iter().try_for_each(|(steps, rows)| writer.write_loop(id, steps, rows))?;
                writer.iterations += 10;
                format!("whole_of(part{id}) + {}", summed(rest))
            }
            (Node::Input(index), _) => format!("(*x)[{}][{}]", index / 4, index % 4),
            // Through a call, or the compiler would work with it and refuse an overflow.
            (Node::Sum(form), _) if form.terms.is_empty() => format!("number{}", summed(form)),
            (Node::Sum(form), _) => summed(form),
            (Node::Apply(op, operands), _) => {
                writer.iterations += iterations(*op);
                applied(*op, &operands[..op.arity()].iter().map(|id| format!("v{id}")).collect::<Vec<_>>())?
            }
        };
        _ = writeln!(writer.body, "    let v{id} = {value};");
    }
    if writer.looked_up.len() > MAX_LOOKED_UP {
        return Err(too_long(&format!("{MAX_LOOKED_UP} values that its data index")));
    }
    if writer.iterations > LOOP_BUDGET / 2 {
        return Err(too_long("7 million terms"));
    }
    let source = format!(
        "{}\nconst FRACTION_TERMS = {FRACTION_TERMS}u;\n\nfn log_density(x: ptr<function, Point>) -> f32 {{\n    var looked_up: array<f32, {}>;\n{}    return v{target};\n}}\n",
        include_str!("../../../shaders/stan.wgsl"),
        writer.looked_up.len().max(1),
        writer.body
    );
    let table = TableShape {
        name: "rows",
        elements: (writer.words.len() / 4).max(1),
        element: Element::Quad,
        is_written: false,
    };
    let extension = Extension {
        source,
        tables: vec![table],
        parts,
        step_iterations: writer.iterations + dimensions,
        dispatch_iterations: 0,
    };
    Ok((extension, writer.words))
}
