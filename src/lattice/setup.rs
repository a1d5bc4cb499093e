//! What both devices need to run a plan, and the states in which they begin.

use super::colouring::Colouring;
use super::layout::Layout;
use super::records::Format;
use super::rules::Rules;
use super::{SpinModel, sites, starts, tuning};
use crate::chains::{Plan, Snapshot, Update};
use crate::exchange::{self, Exchange, Seat, Sheets};
use crate::rng::{self, Purpose, Stream};
use rayon::prelude::*;

/// A move of more than single spins, which follows some sweeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interlude {
    Cluster,
    Swap,
    /// In a field, flipping every spin needs a decision.
    Mirror,
}

pub struct Setup {
    pub model: SpinModel,
    pub plan: Plan,
    pub layout: Layout,
    pub colouring: Colouring,
    pub format: Format,
    /// By slot: the model's own temperatures, then the ladder's other rungs.
    pub betas: Vec<f64>,
    pub sweeps_per_step: u64,
    pub interlude: Option<Interlude>,
}

impl Setup {
    pub fn new(model: &SpinModel, plan: &Plan) -> Self {
        let (update, betas) = (plan.tuning.update, [&model.betas[..], &plan.tuning.extra_betas].concat());
        let interlude = match update {
            Update::Cluster => Some(Interlude::Cluster),
            Update::Tempering => Some(Interlude::Swap),
            _ => (model.field() != 0.0 && model.grid.sites() <= tuning::MAX_MIRRORED_SITES)
                .then_some(Interlude::Mirror),
        };
        let layers = betas.len() * model.replicas();
        let layout = Layout::new(
            model.grid,
            model.is_packed(),
            layers,
            plan.chains,
            plan.own.clone(),
            update == Update::Cluster,
        );
        let (colouring, sweeps_per_step) = (Colouring::new(&layout), tuning::sweeps_per_step(model, update));
        Self {
            model: model.clone(),
            plan: plan.clone(),
            layout,
            colouring,
            format: Format::new(model),
            betas,
            sweeps_per_step,
            interlude,
        }
    }

    /// The sweeps from one interlude to the next.
    pub fn period(&self) -> Option<u64> {
        self.interlude.map(|interlude| {
            if interlude == Interlude::Cluster { self.sweeps_per_step } else { exchange::PERIOD }
        })
    }

    /// The first layers, whose draws are reported.
    pub fn reported_layers(&self) -> usize {
        self.model.betas.len() * self.model.replicas()
    }

    /// The spins and their streams pass through the host's memory. A software driver keeps its own there too, and the labels.
    pub fn host_bytes(&self, is_software: bool) -> usize {
        let (layout, has_labels) = (&self.layout, is_software && self.interlude == Some(Interlude::Cluster));
        let copy =
            layout.sheets() * (4 * layout.sheet_words() + 2 * size_of::<Stream>() * layout.sheet_strips());
        copy * (1 + usize::from(is_software))
            + usize::from(has_labels)
                * layout.sheets()
                * layout.sheet_words()
                * (16 + 4 * layout.word_spins())
    }

    pub fn rules(&self) -> Vec<Rules> {
        self.betas
            .iter()
            .map(|&beta| Rules::new(&self.model, self.plan.tuning.update, beta, self.layout.is_sparse))
            .collect()
    }

    pub fn exchange(&self) -> Option<Exchange> {
        let layout = &self.layout;
        let sheets = Sheets {
            groups: layout.groups(),
            replicas: self.model.replicas(),
            group_packs: layout.group_packs,
            line_words: layout.stride,
            sheet_words: layout.sheet_words(),
            pack_chains: layout.pack_chains,
            first_chain: layout.first_chain(),
            first_pack: layout.first_pack,
            own_chains: (0..layout.packs).map(|pack| layout.own_chains(pack)).collect(),
        };
        match self.interlude? {
            Interlude::Cluster => None,
            Interlude::Swap => Some(Exchange::tempering(sheets, &self.betas, self.format.energy_weights)),
            Interlude::Mirror => Some(Exchange::mirror(
                sheets,
                &self.betas,
                self.format.energy_weights,
                layout.grid.sites() as u32,
            )),
        }
    }

    /// A snapshot's streams per pack: its strips', and then for each layer its seat's stream and journeys.
    pub fn pack_streams(&self) -> usize {
        self.layout.pack_strips() + 2 * self.layout.layers
    }

    pub fn first_words(&self, snapshot: Option<&Snapshot>) -> Vec<u32> {
        snapshot.map_or_else(
            || starts::first_words(self),
            |snapshot| sites::from_site_order(&self.layout, &snapshot.states),
        )
    }

    /// By sheet, band, then place.
    pub fn first_streams(&self, snapshot: Option<&Snapshot>) -> Vec<Stream> {
        let layout = &self.layout;
        let stream = |index: usize| {
            let (pack, strip) = layout.strip_at(index);
            let saved =
                snapshot.and_then(|snapshot| snapshot.streams.get(pack * self.pack_streams() + strip));
            saved.copied().unwrap_or_else(|| {
                rng::stream(self.plan.seed, Purpose::Update, layout.first_pack + pack, strip)
            })
        };
        (0..layout.sheets() * layout.sheet_strips()).into_par_iter().map(stream).collect()
    }

    pub fn first_seats(&self, exchange: &Exchange, snapshot: Option<&Snapshot>) -> Vec<Seat> {
        exchange.seats(self.plan.seed, |pack, layer| {
            let saved = snapshot?
                .streams
                .get(pack * self.pack_streams() + self.layout.pack_strips() + 2 * layer..)?;
            Some((saved[0], [saved[1][0], saved[1][1]]))
        })
    }
}
