//! A spin glass's couplings. They follow from the disorder seed, the sample and the site alone.

use super::geometry::{Grid, Site};
use super::layout::Layout;
use super::setup::Setup;
use super::{SpinModel, Spins};
use crate::rng::{self, Purpose};
use rayon::prelude::*;

/// The number of the bond from a site in one of the kernels' directions, if there is one.
fn bond(grid: &Grid, site: Site, direction: usize) -> Option<u64> {
    let neighbour = grid.neighbour(site, direction)?;
    let first = if direction < grid.dimensions { neighbour } else { site };
    Some((3 * grid.user_index(first) + grid.axes[direction % grid.dimensions]) as u64)
}

/// For one sample: whether a bond has J = −1.
fn signs(model: &SpinModel, sample: usize) -> impl Fn(u64) -> bool + use<> {
    let Spins::SpinGlass { disorder_seed, .. } = model.spins else {
        unreachable!("only a glass has samples")
    };
    let hash = rng::hasher(disorder_seed, Purpose::Disorder, sample as u64);
    move |bond| hash(bond) & 1 == 1
}

/// Whether J = −1 from a site in one of the kernels' directions, if there is such a bond.
pub fn is_negative(model: &SpinModel, sample: usize, site: Site, direction: usize) -> Option<bool> {
    model.samples().and(bond(&model.grid, site, direction)).map(|bond| signs(model, sample)(bond))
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
    let first_chain = layout.first_pack * layout.pack_chains;
    let chains = Vec::from_iter(
        (first_chain..first_chain + layout.chains).map(|chain| signs(model, chain / sample_chains % samples)),
    );
    words.par_chunks_mut(layout.stride).enumerate().for_each(|(index, line)| {
        let (direction, group, row, parity) = (
            index % neighbours,
            index / neighbours / lines,
            index / neighbours % lines / 2,
            index / neighbours % 2,
        );
        let slabs = (0..layout.slabs).map(|slab| layout.site(0, row, slab * layout.slab_bits()));
        for (slab, [_, y, z]) in
            slabs.enumerate().filter(|(slab, _)| layout.row_bits(row) >> (slab * layout.slab_bits()) & 1 == 1)
        {
            let columns = line.chunks_mut(layout.group_packs).zip((parity..layout.grid.sides[0]).step_by(2));
            for (words, bond) in
                columns.filter_map(|(words, x)| Some((words, bond(&layout.grid, [x, y, z], direction)?)))
            {
                let of_packs = chains.chunks(layout.pack_chains).skip(group * layout.group_packs);
                for (word, chains) in words.iter_mut().zip(of_packs) {
                    let negative =
                        chains.iter().enumerate().map(|(chain, signs)| u32::from(signs(bond)) << chain);
                    *word |= negative.sum::<u32>() << (slab * layout.slab_bits());
                }
            }
        }
    });
    words
}
