//! A spin glass's couplings. They follow from the disorder seed, the sample and the site alone.

use super::geometry::Site;
use super::layout::Layout;
use super::setup::Setup;
use super::{SpinModel, Spins};
use crate::rng::{self, Purpose};
use rayon::prelude::*;

/// Whether J = −1 from a site in one of the kernels' directions, if there is such a bond.
pub fn is_negative(model: &SpinModel, sample: usize, site: Site, direction: usize) -> Option<bool> {
    let (Spins::SpinGlass { disorder_seed, .. }, grid) = (model.spins, &model.grid) else { return None };
    let neighbour = grid.neighbour(site, direction)?;
    let first = if direction < grid.dimensions { neighbour } else { site };
    let bond = 3 * grid.user_index(first) + grid.axes[direction % grid.dimensions];
    Some(rng::hash(disorder_seed, Purpose::Disorder, [sample as u64, bond as u64]) & 1 == 1)
}

/// By axis, then site: J to the next site along that axis, or 0 where there is no bond.
pub fn array(model: &SpinModel, sample: usize) -> (Vec<usize>, Vec<i8>) {
    let (grid, size) = (&model.grid, &model.lattice.size);
    let mut couplings = vec![0; size.len() * grid.sites()];
    for (site, axis) in
        (0..grid.sites()).flat_map(|number| (0..grid.dimensions).map(move |axis| (grid.site(number), axis)))
    {
        let coupling = is_negative(model, sample, site, grid.dimensions + axis)
            .map_or(0, |is_negative| if is_negative { -1 } else { 1 });
        couplings[grid.axes[axis] * grid.sites() + grid.user_index(site)] = coupling;
    }
    ([&[size.len()], &size[..]].concat(), couplings)
}

/// A group's part of [`words`].
pub fn of_group<'a>(words: &'a [u32], layout: &Layout, group: usize) -> &'a [u32] {
    words.chunks(layout.grid.neighbours * layout.sheet_words()).nth(group).unwrap_or_default()
}

/// By group, line, direction, then place: a set bit is a negative bond. All layers share them.
pub fn words(setup: &Setup) -> Vec<u32> {
    let (model, layout) = (&setup.model, &setup.layout);
    let Some(samples) = model.samples() else { return Vec::new() };
    let (neighbours, lines, sample_chains) =
        (layout.grid.neighbours, 2 * layout.rows(), (setup.plan.chains / samples).max(1));
    let mut words = vec![0; layout.groups() * neighbours * layout.sheet_words()];
    words.par_chunks_mut(layout.stride).enumerate().for_each(|(index, line)| {
        let (direction, group, row, parity) = (
            index % neighbours,
            index / neighbours / lines,
            index / neighbours % lines / 2,
            index / neighbours % 2,
        );
        for (place, word) in line[..layout.line()].iter_mut().enumerate() {
            let (pack, x) =
                (layout.pack_at(group * layout.layers, place), 2 * (place / layout.group_packs) + parity);
            let live =
                if x < layout.grid.sides[0] { layout.live_bits(pack) & layout.row_bits(row) } else { 0 };
            let negative = |&bit: &usize| {
                let chain = (layout.first_pack + pack) * layout.pack_chains + bit % layout.pack_chains;
                live >> bit & 1 == 1
                    && is_negative(
                        model,
                        chain / sample_chains % samples,
                        layout.site(x, row, bit),
                        direction,
                    ) == Some(true)
            };
            *word = (0..32).filter(negative).map(|bit| 1 << bit).sum();
        }
    });
    words
}
