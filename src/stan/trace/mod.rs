//! Runs a program once, on its data and on symbols for its parameters, and records what it computes.
//!
//! Where a condition depends on a parameter, both branches are run, each under its own *activity*: a
//! number that is 1 where the branch is taken and 0 elsewhere.

mod builtins;
mod calls;
mod declarations;
mod expressions;
mod indexing;
mod statements;
mod value;

pub use builtins::is_builtin;

use super::data::Data;
use super::graph::{Form, Graph, Id, Op, Real};
use super::library::Functions;
use super::syntax::{Action, Block, Fault, Kind, Program};
use rustc_hash::FxHashMap;
use value::{Value, element_name};

/// The elements of one value, the nodes of the graph, and the steps of tracing.
#[derive(Clone, Copy)]
pub struct Limits {
    pub elements: usize,
    pub nodes: usize,
    pub steps: usize,
}

impl Limits {
    pub const USUAL: Self = Self { elements: 1 << 26, nodes: 1 << 25, steps: 1 << 30 };
}

pub const MAX_PARAMETERS: usize = 200;
pub const MAX_QUANTITIES: usize = 20_000;

/// A message, which the statement that is running gives a place.
type Traced<T> = Result<T, String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}
use ensure;

/// An unconstrained parameter.
pub struct Coordinate {
    pub name: String,
    /// It is a logarithm or a logit, or the like.
    pub is_transformed: bool,
    pub initial: Option<f64>,
}

/// An element of a parameter, a transformed parameter or a generated quantity.
pub struct Output {
    pub name: String,
    pub id: Id,
    pub is_int: bool,
    pub is_generated: bool,
}

pub struct Trace {
    pub graph: Graph,
    pub target: Id,
    /// Not finite where the generated quantities have failed.
    pub generated_guard: Id,
    pub coordinates: Vec<Coordinate>,
    pub outputs: Vec<Output>,
    /// What each guard asks for.
    pub demands: FxHashMap<Id, String>,
}

struct Variable<'a> {
    name: &'a str,
    value: Value,
    /// Under any other activity, an assignment keeps the old value where it is inactive.
    activity: Real,
    is_fixed: bool,
}

/// What belongs to one call of a function, or to a block.
#[derive(Default)]
struct Frame<'a> {
    function: Option<&'a super::syntax::Function>,
    first_variable: usize,
    result: Option<Value>,
    /// For the innermost loop: where it has been left, and where its round has.
    jumps: Option<[Real; 2]>,
    /// Terms of a density that are constant are left out, as `~` leaves them.
    drops_constants: bool,
}

struct Tracer<'a> {
    graph: Graph,
    functions: &'a Functions,
    data: &'a Data<'a>,
    /// With initial values, the parameters are numbers and not symbols.
    initial: Option<&'a Data<'a>>,
    limits: Limits,
    steps: usize,
    block: Block,
    variables: Vec<Variable<'a>>,
    frame: Frame<'a>,
    calls: usize,
    activity: Real,
    /// The log density or, among the generated quantities, their guards.
    total: Form,
    coordinates: Vec<Coordinate>,
    demands: FxHashMap<Id, String>,
    /// The variable that is being checked, or the library's function that the program has called.
    subject: String,
}

pub fn trace(
    program: &Program,
    functions: &Functions,
    data: &Data,
    initial: Option<&Data>,
    limits: Limits,
) -> Result<Trace, Fault> {
    let mut tracer = Tracer {
        graph: Graph::default(),
        functions,
        data,
        initial,
        limits,
        steps: 0,
        block: Block::Data,
        variables: Vec::new(),
        frame: Frame { drops_constants: true, ..Frame::default() },
        calls: 0,
        activity: Real::ONE,
        total: Form::default(),
        coordinates: Vec::new(),
        demands: FxHashMap::default(),
        subject: String::new(),
    };
    let (mut outputs, mut density) = (Vec::new(), None);
    for (block, statements) in &program.blocks {
        if initial.is_some() && *block > Block::Parameters {
            break;
        }
        if *block == Block::Generated {
            density = Some(std::mem::take(&mut tracer.total));
        }
        let traced = tracer.run_block(*block, statements, &mut outputs);
        traced.map_err(|message| Fault { place: tracer.graph.place as usize, message })?;
    }
    let Tracer { mut graph, mut total, coordinates, demands, .. } = tracer;
    let target = graph.condensed(density.unwrap_or_else(|| std::mem::take(&mut total)));
    let guards = graph.closed(total);
    Ok(Trace {
        target: graph.id(&target),
        generated_guard: graph.id(&guards),
        graph,
        coordinates,
        outputs,
        demands,
    })
}

impl<'a> Tracer<'a> {
    fn run_block(
        &mut self,
        block: Block,
        statements: &'a [super::syntax::Statement],
        outputs: &mut Vec<Output>,
    ) -> Traced<()> {
        let (first, mut checks) = (self.variables.len(), Vec::new());
        self.block = block;
        for statement in statements {
            self.graph.place = statement.place as u32;
            let Action::Declare(declarations) = &statement.action else {
                let is_empty = matches!(&statement.action, Action::Block(inner) if inner.is_empty());
                ensure!(
                    is_empty || !matches!(block, Block::Data | Block::Parameters),
                    "this block holds only declarations"
                );
                self.run(statement)?;
                continue;
            };
            for declaration in declarations {
                let bounds = self.declare(declaration, block != Block::Model)?;
                checks.push((statement.place, declaration, self.variables.len() - 1, bounds));
                // Sizes and bounds that follow may rest on these data.
                if let Some((_, declaration, variable, bounds)) =
                    checks.pop_if(|_| matches!(block, Block::Data))
                {
                    self.check(declaration, variable, &bounds)?;
                }
            }
        }
        self.activity = Real::ONE;
        if block == Block::Model {
            self.variables.truncate(first);
            return Ok(());
        }
        for (place, declaration, variable, bounds) in checks {
            self.graph.place = place as u32;
            if block != Block::Parameters {
                self.check(declaration, variable, &bounds)?;
            }
            let value = &self.variables[variable].value;
            let count = if block >= Block::Parameters { value.elements().len() } else { 0 };
            ensure!(
                outputs.len() + count <= MAX_QUANTITIES,
                "`{}` takes the quantities past the limit of {MAX_QUANTITIES}",
                declaration.name
            );
            outputs.extend(value.elements()[..count].iter().enumerate().map(|(offset, real)| Output {
                name: element_name(&declaration.name, value.sizes(), offset),
                id: self.graph.id(real),
                is_int: value.kind() == Kind::Int,
                is_generated: block == Block::Generated,
            }));
        }
        self.variables.iter_mut().for_each(|variable| variable.is_fixed = true);
        Ok(())
    }

    /// Counts some work against the limits.
    fn spend(&mut self, steps: usize) -> Traced<()> {
        self.steps = self.steps.saturating_add(steps);
        let Limits { nodes, steps, .. } = self.limits;
        ensure!(self.steps <= steps, "the program takes more than the limit of {steps} steps");
        ensure!(
            self.graph.size + self.total.terms.len() / 4 <= nodes,
            "the program has more than the limit of {nodes} operations"
        );
        Ok(())
    }

    /// The elements of a value of these sizes, if it may be made.
    fn room(&mut self, sizes: &[usize]) -> Traced<usize> {
        let (count, most) = (
            sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1))),
            self.limits.elements,
        );
        ensure!(count <= most, "the sizes {sizes:?} are past the limit of {most} elements");
        self.spend(count).map(|()| sizes.iter().product())
    }

    fn is_in_library(&self) -> bool {
        self.frame.function.is_some_and(|function| function.is_library)
    }

    /// 1 or 0.
    fn truth(&mut self, value: &Value) -> Traced<Real> {
        ensure!(value.sizes().is_empty(), "a condition must be a number, but this is a {}", value.describe());
        let real = &value.elements()[0];
        let is_comparison = |id: Id| {
            matches!(self.graph[id], super::graph::Node::Apply(Op::Less | Op::LessOrEqual | Op::Equal, _))
        };
        Ok(match real.parts() {
            (0.0, &[(id, 1.0)]) | (1.0, &[(id, -1.0)]) if is_comparison(id) => real.clone(),
            _ => {
                let is_zero = self.graph.apply(Op::Equal, &[real.clone(), Real::ZERO]);
                self.graph.subtract(&Real::ONE, &is_zero)
            }
        })
    }

    /// Rejects the points at which the activity is 1 and a condition is not.
    fn require(&mut self, condition: &Real, demand: impl FnOnce(&Self) -> String) -> Traced<()> {
        if *condition == Real::ONE {
            return Ok(());
        }
        match self.graph.select(&self.activity, condition, &Real::ONE) {
            Real::Known(0.0) => Err(demand(self)),
            Real::Known(_) => Ok(()),
            holds => {
                let guard = self.graph.unary(Op::Guard, &holds);
                let id = self.graph.id(&guard);
                if !self.demands.contains_key(&id) {
                    // The first few will do to explain a failure.
                    let text = if self.demands.len() < 4096 { demand(self) } else { String::new() };
                    self.demands.insert(id, text);
                    self.total.terms.push((id, 1.0));
                } else if self.block == Block::Generated {
                    self.total.terms.push((id, 1.0));
                }
                Ok(())
            }
        }
    }

    fn increment(&mut self, terms: &[Real]) -> Traced<()> {
        for term in terms {
            let term = self.graph.select(&self.activity, term, &Real::ZERO);
            ensure!(
                term.known().is_none_or(f64::is_finite),
                "this adds {} to the log density, whatever the parameters are",
                term.parts().0
            );
            self.total.add(1.0, &term);
        }
        self.spend(terms.len())
    }
}
