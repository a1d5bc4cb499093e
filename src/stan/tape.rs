//! Runs the checked program on the CPU: each operation in turn, over a team of chains, in f64.

use super::graph::{Graph, Id, Node, Op};
use super::lanes;
use crate::continuous::cpu::TEAM;
use crate::simd::{LANES, Reals};
use fearless_simd::{Level, dispatch, prelude::*};
use rand::RngExt;
use rand_distr::{Binomial, Gamma, Open01, Poisson, StandardNormal};
use rand_pcg::Pcg32;
use std::ops::Range;

/// A long sum is added up so many terms at a time, so that they need not all be kept.
const SUM_TERMS: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

/// One value for each chain of a team. The first registers are the inputs.
pub type Register = [Lanes; TEAM];

enum Instruction {
    Apply { op: Op, target: u32, operands: [u32; 3] },
    Sum { target: u32, constant: f64, terms: Range<u32> },
}

pub struct Tape {
    instructions: Vec<Instruction>,
    terms: Vec<(u32, f64)>,
    registers: usize,
    /// Their registers.
    pub outputs: Vec<usize>,
    /// As [`Op::cost`].
    pub cost: usize,
    pub is_random: bool,
}

/// Writes a tape, and lends each register to one value after another.
struct Writer {
    tape: Tape,
    /// By node: its register, and its readers to come.
    homes: Vec<u32>,
    readers: Vec<u32>,
    free: Vec<u32>,
}

impl Writer {
    fn read(&mut self, id: Id) -> u32 {
        self.readers[id as usize] -= 1;
        self.free.extend((self.readers[id as usize] == 0).then_some(self.homes[id as usize]));
        self.homes[id as usize]
    }

    fn fresh(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.tape.registers += 1;
            self.tape.registers as u32 - 1
        })
    }

    /// Adds some terms to a constant, or to the register of those before them.
    fn sum(&mut self, constant: f64, sofar: Option<u32>, terms: &[(Id, f64)]) -> u32 {
        let first = self.tape.terms.len() as u32;
        self.tape.terms.extend(sofar.map(|register| (register, 1.0)));
        for &(id, factor) in terms {
            let register = self.read(id);
            self.tape.terms.push((register, factor));
        }
        let target = sofar.unwrap_or_else(|| self.fresh());
        self.tape.cost += 3 + 3 * terms.len();
        let (constant, terms) =
            (if sofar.is_some() { 0.0 } else { constant }, first..self.tape.terms.len() as u32);
        self.tape.instructions.push(Instruction::Sum { target, constant, terms });
        target
    }

    /// Depth first, so that few values are kept at a time.
    fn write(&mut self, graph: &Graph, output: Id) {
        const UNWRITTEN: u32 = u32::MAX;
        let mut pending = vec![(output, 0, None)];
        while let Some((id, done, sofar)) = pending.pop().filter(|_| self.homes[output as usize] == UNWRITTEN)
        {
            let missing = |id: &Id| self.homes[*id as usize] == UNWRITTEN;
            let terms = if let Node::Sum(form) = &graph[id] {
                &form.terms[done..form.terms.len().min(done + SUM_TERMS)]
            } else {
                &[]
            };
            let next = match &graph[id] {
                Node::Sum(_) => terms.iter().map(|term| term.0).find(missing),
                node => node.operands().find(missing),
            };
            if let Some(operand) = next {
                pending.extend([(id, done, sofar), (operand, 0, None)]);
                continue;
            }
            match &graph[id] {
                Node::Input(_) => unreachable!("the inputs have their registers"),
                Node::Sum(form) if done + terms.len() < form.terms.len() => {
                    pending.push((id, done + terms.len(), Some(self.sum(form.constant, sofar, terms))));
                }
                Node::Sum(form) => self.homes[id as usize] = self.sum(form.constant, sofar, terms),
                &Node::Apply(op, ids) => {
                    let mut operands = [0; 3];
                    (0..op.arity()).for_each(|index| operands[index] = self.read(ids[index]));
                    let target = self.fresh();
                    self.homes[id as usize] = target;
                    self.tape.cost += op.cost();
                    self.tape.is_random |= op.is_random();
                    self.tape.instructions.push(Instruction::Apply { op, target, operands });
                }
            }
        }
    }
}

impl Tape {
    pub fn new(graph: &Graph, inputs: usize, outputs: &[Id]) -> Self {
        let tape = Self {
            instructions: Vec::new(),
            terms: Vec::new(),
            registers: inputs,
            outputs: Vec::new(),
            cost: 0,
            is_random: false,
        };
        let mut writer = Writer {
            tape,
            homes: vec![u32::MAX; graph.len()],
            readers: vec![0; graph.len()],
            free: Vec::new(),
        };
        for (id, _) in (0..).zip(graph.needed_by(outputs)).filter(|(_, is_needed)| *is_needed) {
            graph[id].operands().for_each(|operand| writer.readers[operand as usize] += 1);
            if let Node::Input(index) = graph[id] {
                (writer.homes[id as usize], writer.readers[id as usize]) = (index, 1);
            }
        }
        outputs.iter().for_each(|&output| writer.readers[output as usize] += 1);
        outputs.iter().for_each(|&output| writer.write(graph, output));
        Self {
            outputs: outputs.iter().map(|&output| writer.homes[output as usize] as usize).collect(),
            ..writer.tape
        }
    }

    pub fn registers(&self) -> Vec<Register> {
        vec![Register::default(); self.registers]
    }

    /// Its value at each of up to a team's points.
    pub fn first_output<'a>(
        &self,
        registers: &mut [Register],
        points: impl ExactSizeIterator<Item = &'a [f64]>,
    ) -> Vec<f64> {
        let count = points.len();
        for (chain, point) in points.enumerate() {
            registers
                .iter_mut()
                .zip(point)
                .for_each(|(register, &value)| register[chain / LANES].0[chain % LANES] = value);
        }
        self.run(registers, count.div_ceil(LANES), &mut []);
        registers[self.outputs[0]].iter().flat_map(|lanes| lanes.0).take(count).collect()
    }

    /// For the first `width` sets of lanes. Chains past the last generator get no random numbers.
    pub fn run(&self, registers: &mut [Register], width: usize, generators: &mut [Pcg32]) {
        dispatch!(Level::new(), simd => self.run_lanes(simd, registers, width.min(TEAM), generators));
    }

    #[inline(always)]
    fn run_lanes<S: Simd>(
        &self,
        simd: S,
        registers: &mut [Register],
        width: usize,
        generators: &mut [Pcg32],
    ) {
        let (zero, one) = (Reals::splat(simd, 0.0), Reals::splat(simd, 1.0));
        for instruction in &self.instructions {
            let (op, target, operands) = match *instruction {
                Instruction::Apply { op, target, operands } => {
                    (op, target as usize, operands.map(|operand| operand as usize))
                }
                Instruction::Sum { target, constant, ref terms } => {
                    let terms = &self.terms[terms.start as usize..terms.end as usize];
                    match width {
                        ..=4 => sum::<S, 4>(simd, registers, target as usize, constant, terms),
                        _ => sum::<S, TEAM>(simd, registers, target as usize, constant, terms),
                    }
                    continue;
                }
            };
            macro_rules! each {
                (|$($name:ident $index:literal),+| $value:expr) => {
                    for lanes in 0..width {
                        $(let $name = Reals::load_array(simd, registers[operands[$index]][lanes].0);)+
                        registers[target][lanes].0 = $value.to_array();
                    }
                };
            }
            match op {
                Op::Square => each!(|a 0| a * a),
                Op::Recip => each!(|a 0| one / a),
                Op::Sqrt => each!(|a 0| a.sqrt()),
                Op::Abs => each!(|a 0| a.abs()),
                Op::Floor => each!(|a 0| a.floor()),
                Op::Exp => each!(|a 0| lanes::exp(a)),
                Op::Expm1 => each!(|a 0| lanes::expm1(a)),
                Op::Log => each!(|a 0| lanes::log(a)),
                Op::Log1p => each!(|a 0| lanes::log1p(a)),
                Op::Sin | Op::Cos => each!(|a 0| lanes::wave(op, a)),
                Op::Lgamma => each!(|a 0| lanes::lgamma(a)),
                Op::LogErfc => each!(|a 0| lanes::log_erfc(a)),
                Op::Pow => each!(|a 0, b 1| lanes::pow(a, b)),
                Op::Guard => each!(|a 0| a.simd_eq(0.0).select(Reals::splat(simd, f64::NEG_INFINITY), zero)),
                Op::Mul => each!(|a 0, b 1| a * b),
                Op::Max => each!(|a 0, b 1| a.max_precise(b)),
                Op::Less => each!(|a 0, b 1| a.simd_lt(b).select(one, zero)),
                Op::LessOrEqual => each!(|a 0, b 1| a.simd_le(b).select(one, zero)),
                Op::Equal => each!(|a 0, b 1| a.simd_eq(b).select(one, zero)),
                Op::Select => each!(|a 0, b 1, c 2| std::hint::black_box(a.simd_eq(0.0).select(c, b))),
                _ => one_by_one(op, target, operands, registers, width * LANES, generators),
            }
        }
    }
}

#[inline(always)]
fn sum<S: Simd, const WIDTH: usize>(
    simd: S,
    registers: &mut [Register],
    target: usize,
    constant: f64,
    terms: &[(u32, f64)],
) {
    let mut sums = [Reals::splat(simd, constant); WIDTH];
    for &(register, factor) in terms {
        for (sum, lanes) in sums.iter_mut().zip(&registers[register as usize]) {
            *sum = Reals::load_array(simd, lanes.0).mul_add(factor, *sum);
        }
    }
    for (lanes, sum) in registers[target].iter_mut().zip(sums) {
        lanes.0 = sum.to_array();
    }
}

fn one_by_one(
    op: Op,
    target: usize,
    operands: [usize; 3],
    registers: &mut [Register],
    chains: usize,
    generators: &mut [Pcg32],
) {
    for chain in 0..chains {
        let values = operands.map(|operand| registers[operand][chain / LANES].0[chain % LANES]);
        let random = generators
            .get_mut(chain)
            .filter(|_| op.is_random())
            .and_then(|rng| draw(op, values[0], values[1], rng));
        registers[target][chain / LANES].0[chain % LANES] = random.unwrap_or_else(|| op.value(values));
    }
}

fn draw(op: Op, a: f64, b: f64, rng: &mut Pcg32) -> Option<f64> {
    Some(match op {
        Op::Uniform => a + (b - a) * rng.sample::<f64, _>(Open01),
        Op::Normal => a + b * rng.sample::<f64, _>(StandardNormal),
        Op::Gamma => rng.sample(Gamma::new(a, b).ok()?),
        Op::Poisson if a == 0.0 => 0.0,
        Op::Poisson => rng.sample(Poisson::new(a).ok()?),
        _ => rng.sample(Binomial::new(a.min(i32::MAX.into()) as u64, b).ok()?) as f64,
    })
}
