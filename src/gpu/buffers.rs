//! Moves data to and from the device.

use super::Gpu;
use crate::{Error, Result};
use bytemuck::Pod;
use std::ops::Range;
use wgpu::{Buffer, BufferUsages};

const MIB: f64 = (1 << 20) as f64;

impl Gpu {
    /// A buffer of zeroed 32-bit words. `contents` names it if the device cannot hold it.
    pub(crate) fn zeroed(&self, contents: &str, words: usize) -> Result<Buffer> {
        let size = 4 * words.max(4) as u64;
        let limits = self.device.limits();
        let limit = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let refusal = |reason: String| {
            Error::Unsupported(format!(
                "{contents} need {:.0} MiB, but {} {reason}",
                (size as f64 / MIB).ceil(),
                self.info.name
            ))
        };
        if size > limit {
            return Err(refusal(format!("binds at most {:.0} MiB", limit as f64 / MIB)));
        }
        let usage =
            BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let buffer = self.allocate(size, usage);
        match pollster::block_on(scope.pop()) {
            Some(_) => Err(refusal("is out of memory".into())),
            None => self.ensure_healthy().map(|()| buffer),
        }
    }

    pub(crate) fn upload<T: Pod>(&self, contents: &str, data: &[T]) -> Result<Buffer> {
        let buffer = self.zeroed(contents, size_of_val(data) / 4)?;
        self.write(&buffer, data);
        Ok(buffer)
    }

    pub(crate) fn write<T: Pod>(&self, buffer: &Buffer, data: &[T]) {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(data));
    }

    /// The first so many words of each buffer, which are left zero.
    pub(crate) fn drain<const N: usize>(&self, parts: [(&Buffer, usize); N]) -> Result<[Vec<u32>; N]> {
        self.download(parts.map(|(buffer, words)| (buffer, 0..words)), true)
    }

    pub(crate) fn read(&self, buffer: &Buffer, words: Range<usize>) -> Result<Vec<u32>> {
        self.download([(buffer, words)], false).map(|[words]| words)
    }

    fn download<const N: usize>(
        &self,
        parts: [(&Buffer, Range<usize>); N],
        clear: bool,
    ) -> Result<[Vec<u32>; N]> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let copies = parts.map(|(buffer, words)| {
            let (first, size) = (4 * words.start as u64, 4 * words.len() as u64);
            let copy = self.allocate(size.max(4), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            encoder.copy_buffer_to_buffer(buffer, first, &copy, 0, size);
            if clear {
                encoder.clear_buffer(buffer, first, Some(size));
            }
            // A failure to map shows when the range is asked for.
            encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., |_| {});
            (copy, words.len())
        });
        self.wait(self.submit(encoder)?)?;
        let mut contents = [const { Vec::new() }; N];
        for (content, (copy, words)) in contents.iter_mut().zip(copies) {
            let bytes = copy.get_mapped_range(..).map_err(|error| self.failure(error))?;
            *content = bytemuck::cast_slice(&bytes)[..words].to_vec();
        }
        Ok(contents)
    }

    pub(super) fn allocate(&self, size: u64, usage: BufferUsages) -> Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }
}
