//! Watches a run: shows its progress on a terminal, and stops it on a signal.

use crate::Progress;
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub struct Watch {
    bar: ProgressBar,
    /// The exit status that a signal has asked for, or 0.
    signal_status: Arc<AtomicUsize>,
}

impl Watch {
    pub fn start() -> Self {
        let style =
            ProgressStyle::with_template("{msg:9} {wide_bar} {human_pos}/{human_len} steps, {elapsed}");
        let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
        let (signal_status, is_stopping) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            // A second signal ends the process at once. If no handler can be set, so does the first.
            let status = 128 + signal;
            _ = flag::register_conditional_shutdown(signal, status, is_stopping.clone())
                .and_then(|_| flag::register(signal, is_stopping.clone()))
                .and_then(|_| flag::register_usize(signal, signal_status.clone(), status as usize));
        }
        Self { bar, signal_status }
    }

    pub fn report(&self, progress: Progress) -> ControlFlow<()> {
        self.bar.update(|state| {
            state.set_len(progress.goal);
            state.set_pos(progress.steps);
        });
        self.bar.set_message(progress.phase.to_string());
        if self.signal_status.load(Ordering::Relaxed) == 0 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    /// Clears the bar, and returns the exit status that a signal asked for.
    pub fn finish(self) -> Option<u8> {
        self.bar.finish_and_clear();
        Some(self.signal_status.load(Ordering::Relaxed) as u8).filter(|&status| status != 0)
    }
}
