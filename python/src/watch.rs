//! Lets Python see a run that has released the GIL: its progress, and Ctrl-C.

use metrogpu::Progress;
use pyo3::prelude::*;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(100);

pub type Monitor<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// Runs some work without the GIL. Returns its result, and the exception that asked it to stop, if one did.
pub fn watched<T: Send>(
    py: Python,
    report: &Option<Py<PyAny>>,
    work: impl FnOnce(Monitor) -> T + Send,
) -> (T, Option<PyErr>) {
    py.detach(|| {
        let (mut last, mut raised) = (Instant::now(), None);
        let result = work(&mut |progress| {
            if raised.is_none() && last.elapsed() >= INTERVAL {
                let arguments = (progress.phase.to_string(), progress.steps, progress.goal);
                let look = |py: Python| {
                    py.check_signals().and_then(|()| {
                        report.iter().try_for_each(|report| report.call1(py, arguments.clone()).map(drop))
                    })
                };
                (raised, last) = (Python::attach(look).err(), Instant::now());
            }
            if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        (result, raised)
    })
}
