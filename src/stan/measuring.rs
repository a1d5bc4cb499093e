//! Turns positions into a program's quantities, on the host and in f64, whichever device has moved the chains.

use super::Stan;
use super::tape::Register;
use crate::chains::{Binning, Fit, Plan};
use crate::continuous::{Recorder, Walk, product};
use crate::rng::{self, Purpose};
use crate::simd::{LANES, Reals};
use fearless_simd::prelude::*;
use std::f64::consts::LN_2;
use std::ops::Range;

/// Puts the parameters of one set of lanes into a tape's first registers.
#[inline(always)]
pub fn load_parameters<S: Simd>(
    walk: &Walk,
    fit: &Fit,
    position: &[Reals<S>],
    registers: &mut [Register],
    lanes: usize,
) {
    for (coordinate, (register, &centre)) in registers.iter_mut().zip(&fit.centre).enumerate() {
        let [offset] = product(walk.unwhiten.as_slice(), coordinate, position);
        register[lanes].0 = (offset + centre).to_array();
    }
}

/// What the teams of one block share.
pub struct Measuring<'a> {
    pub model: &'a Stan,
    pub plan: &'a Plan,
    pub fit: &'a Fit,
    /// By quantity: the offset of its sums, and one over their scale.
    pub scales: &'a [[f64; 2]],
    pub binnings: Vec<Binning>,
    pub first_step: u64,
    pub draws: u64,
    pub thin: u64,
}

pub struct Measurer<'a> {
    shared: &'a Measuring<'a>,
    registers: Vec<Register>,
    pub recorder: Recorder,
}

impl<'a> Measurer<'a> {
    pub fn new(shared: &'a Measuring, own: Range<usize>) -> Self {
        let recorder = Recorder::new(shared.plan, own, shared.scales.len(), &shared.binnings, shared.draws);
        Self { shared, registers: shared.model.0.quantities.registers(), recorder }
    }

    /// Takes one set of lanes, with the peak of its density.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        walk: &Walk,
        lanes: usize,
        draw: usize,
        position: &[Reals<S>],
        peak: Reals<S>,
    ) {
        let Measuring { fit, scales, .. } = self.shared;
        load_parameters(walk, fit, position, &mut self.registers, lanes);
        self.recorder.add(lanes, draw, 0, peak.mul_add(LN_2, fit.reference - scales[0][0]) * scales[0][1]);
    }

    /// Once all lanes are loaded.
    #[inline(always)]
    pub fn record<S: Simd>(&mut self, simd: S, draw: usize) {
        let Measuring { model, plan, scales, first_step, thin, .. } = self.shared;
        let (tape, chains, step) =
            (&model.0.quantities, self.recorder.chains(), first_step + (draw as u64 + 1) * thin);
        let generator =
            |chain: usize| rng::scalar(rng::stream(plan.seed, Purpose::Generated, chain, step as usize));
        let mut generators: Vec<_> = chains.clone().take_while(|_| tape.is_random).map(generator).collect();
        tape.run(&mut self.registers, chains.len().div_ceil(LANES), &mut generators);
        for lanes in 0..chains.len().div_ceil(LANES) {
            // As in Stan, a draw whose generated quantities fail has NaN for them all.
            let failure =
                Reals::load_array(simd, self.registers[tape.outputs[scales.len() - 1]][lanes].0) * 0.0;
            for (index, (output, &[offset, per_scale])) in
                model.0.trace.outputs.iter().zip(&scales[1..]).enumerate()
            {
                let value = (Reals::load_array(simd, self.registers[tape.outputs[index]][lanes].0) - offset)
                    * per_scale;
                self.recorder.add(
                    lanes,
                    draw,
                    index + 1,
                    if output.is_generated { value + failure } else { value },
                );
            }
        }
    }
}
