//! wgpu, as far as the kernels need it: adapters, buffers, pipelines and timed slices.

mod adapters;
mod buffers;
mod kernel;
#[cfg(test)]
mod registers;
mod slices;
mod table;
#[cfg(test)]
pub(crate) mod testing;

pub use adapters::{Adapter, DeviceInfo, DeviceKind, adapters};
pub use kernel::{Binding, Dispatch, Kernel, Shader, Stage};
pub use slices::{LOOP_BUDGET, Leg, Schedule};
pub use table::{Element, Shape as TableShape, Table};

use crate::{Error, Result};
use indexmap::IndexMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

/// A large GPU runs one block in a millisecond or two, and would then wait as long for the host.
pub(crate) const MAX_JOINED_BLOCKS: u64 = 32;

/// Choices that may change a GPU's speed, and never its results.
#[derive(Debug, Clone, Copy, Default)]
pub struct GpuOptions {
    /// Use only what every device has: no 64-bit integers, and nothing tuned to one driver.
    pub portable: bool,
    /// Submit this many steps at a time, in place of slices sized by their measured time.
    pub slice_steps: Option<u64>,
    /// Bind at most this many bytes of an array at once.
    pub binding_bytes: Option<u64>,
}

/// An open GPU. Clones share it.
#[derive(Clone)]
pub struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    info: DeviceInfo,
    options: GpuOptions,
    placement: table::Placement,
    /// How many of the plan's blocks it runs between two visits of the host.
    pub(crate) joined_blocks: u64,
    /// The first error that the device reported. wgpu would otherwise panic on it.
    fault: Arc<OnceLock<String>>,
    /// By source, the most recently used last.
    compiled: Arc<Mutex<IndexMap<String, Arc<kernel::Compiled>>>>,
    /// Text to replace in every shader, by which tests plant faults.
    #[cfg(test)]
    patches: Vec<(&'static str, &'static str)>,
}

impl Gpu {
    pub fn open(adapter: &Adapter, options: GpuOptions) -> Result<Self> {
        let (info, offered) = (adapter.inner.get_info(), adapter.inner.features());
        let is_lavapipe = info.backend == wgpu::Backend::Vulkan && info.driver == "llvmpipe";
        let prefers_textures = is_lavapipe && !options.portable && options.binding_bytes.is_none();
        let limits = adapter.inner.limits();
        let binding_bytes = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(options.binding_bytes.unwrap_or(1 << 31));
        let placement =
            table::Placement { prefers_textures, part_words: 1 << (binding_bytes / 4).max(4).ilog2() };
        let mut features = wgpu::Features::empty();
        features.set(wgpu::Features::SHADER_INT64, !options.portable);
        features.set(wgpu::Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES, prefers_textures);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: offered & features,
            required_limits: limits,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.inner.request_device(&descriptor))
            .map_err(|error| Error::Device(format!("cannot open {}: {error}", adapter.info.name)))?;

        let fault = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.set(error.to_string())));
        device.set_device_lost_callback(move |_, message| {
            _ = on_loss.set(format!("the device was lost {message}"))
        });
        Ok(Self {
            device,
            queue,
            info: adapter.info.clone(),
            options,
            placement,
            joined_blocks: match info.device_type {
                wgpu::DeviceType::Cpu => 1,
                wgpu::DeviceType::DiscreteGpu => MAX_JOINED_BLOCKS,
                _ => 2,
            },
            fault,
            compiled: Arc::default(),
            #[cfg(test)]
            patches: Vec::new(),
        })
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub(crate) fn is_tuned_for_lavapipe(&self) -> bool {
        self.placement.prefers_textures
    }

    #[cfg(test)]
    pub(crate) fn lose(&self) {
        self.device.destroy();
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Device(format!("{} failed: {}", self.info.name, cause.to_string().trim()))
    }

    pub(crate) fn ensure_healthy(&self) -> Result<()> {
        self.fault.get().map_or(Ok(()), |fault| Err(self.failure(fault)))
    }

    fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        let submission = self.queue.submit([encoder.finish()]);
        self.ensure_healthy()?;
        submission.ok_or_else(|| self.failure("the device was lost, or refused the work"))
    }

    fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let until = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        // Polling a lost device panics.
        let polled = catch_unwind(AssertUnwindSafe(|| self.device.poll(until)));
        self.ensure_healthy()?;
        match polled {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(self.failure(error)),
            Err(_) => Err(self.failure("the device was lost")),
        }
    }

    /// Kernels count the work that they finish, because some drivers drop a long dispatch and report success.
    pub(crate) fn require_work(&self, finished: u64, expected: u64) -> Result<()> {
        if finished == expected {
            return Ok(());
        }
        Err(self.failure(format!("a kernel was cut short, after {finished} of {expected} steps")))
    }
}
