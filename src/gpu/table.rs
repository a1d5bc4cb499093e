//! An array on the device that a kernel's inner loop reads.
//!
//! On hardware it is a plain buffer. Lavapipe reads storage buffers one lane at a time, and textures
//! several times faster, so there it is a texture. Shaders see `load_NAME` and `store_NAME` either way.

use super::Gpu;
use crate::Result;
use wgpu::{Extent3d, TextureFormat, TextureUsages};

/// Every device can bind this much as uniforms, which are the fastest to read.
const UNIFORM_BYTES: usize = 16 << 10;
/// A texture's rows hold this many elements.
const ROW_BITS: u32 = 13;

/// What a table holds. The same for every device.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub elements: usize,
    /// An element is a `vec4u` rather than a `u32`.
    pub is_wide: bool,
    pub is_written: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Uniform,
    Storage,
    Texture,
}

pub struct Table {
    pub(super) shape: Shape,
    pub(super) memory: Memory,
}

pub(super) enum Memory {
    Buffer(wgpu::Buffer),
    Texture(wgpu::TextureView),
}

impl Shape {
    fn words(&self) -> usize {
        self.elements * if self.is_wide { 4 } else { 1 }
    }

    pub fn space(&self, prefers_textures: bool) -> Space {
        if self.is_wide && !self.is_written && 4 * self.words() <= UNIFORM_BYTES {
            Space::Uniform
        } else if prefers_textures && self.elements <= 1 << (2 * ROW_BITS) {
            Space::Texture
        } else {
            Space::Storage
        }
    }

    pub(super) fn format(&self) -> TextureFormat {
        if self.is_wide { TextureFormat::Rgba32Uint } else { TextureFormat::R32Uint }
    }

    /// The WGSL that declares the table and its accessors.
    pub fn declaration(&self, binding: usize, space: Space) -> String {
        let Self { name, elements, .. } = self;
        let (element, format, lanes) =
            if self.is_wide { ("vec4u", "rgba32uint", "") } else { ("u32", "r32uint", ".x") };
        let access = if self.is_written { "read_write" } else { "read" };
        let texel = format!("vec2u(index & {}u, index >> {ROW_BITS}u)", (1 << ROW_BITS) - 1);
        let variable = match space {
            Space::Uniform => format!("var<uniform> {name}: array<{element}, {elements}>"),
            Space::Storage => format!("var<storage, {access}> {name}: array<{element}>"),
            Space::Texture => format!("var {name}: texture_storage_2d<{format}, {access}>"),
        };
        let (load, store, barrier) = match space {
            Space::Texture => (
                format!("textureLoad({name}, {texel}){lanes}"),
                format!("textureStore({name}, {texel}, vec4u(value))"),
                "textureBarrier",
            ),
            _ => (format!("{name}[index]"), format!("{name}[index] = value"), "storageBarrier"),
        };
        let mut text = format!(
            "@group(0) @binding({binding}) {variable};\nfn load_{name}(index: u32) -> {element} {{ return {load}; }}\n"
        );
        if self.is_written {
            text += &format!(
                "fn store_{name}(index: u32, value: {element}) {{ {store}; }}\nfn share_{name}() {{ {barrier}(); }}\n"
            );
        }
        text
    }

    fn extent(&self) -> Extent3d {
        Extent3d {
            width: self.elements.min(1 << ROW_BITS).next_multiple_of(64) as u32,
            height: self.elements.div_ceil(1 << ROW_BITS) as u32,
            depth_or_array_layers: 1,
        }
    }

    fn texel_layout(&self) -> wgpu::TexelCopyBufferLayout {
        wgpu::TexelCopyBufferLayout {
            offset: 0,
            bytes_per_row: Some(self.extent().width * if self.is_wide { 16 } else { 4 }),
            rows_per_image: None,
        }
    }

    /// The words of a texture, whose last row is padded.
    fn texture_words(&self) -> usize {
        Self { elements: self.extent().width as usize * self.extent().height as usize, ..*self }.words()
    }
}

impl Gpu {
    /// An empty table. Allocating all before filling any refuses at once what does not fit.
    pub(crate) fn table(&self, shape: Shape) -> Result<Table> {
        if shape.space(self.prefers_textures) != Space::Texture {
            return Ok(Table {
                shape,
                memory: Memory::Buffer(self.zeroed(&format!("the {}", shape.name), shape.words())?),
            });
        }
        let texture = self.device.create_texture(&wgpu::TextureDescriptor {
            label: Some(shape.name),
            size: shape.extent(),
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: shape.format(),
            usage: TextureUsages::STORAGE_BINDING | TextureUsages::COPY_SRC | TextureUsages::COPY_DST,
            view_formats: &[],
            texture_binding_view_dimension: None,
        });
        let view = texture.create_view(&Default::default());
        self.ensure_healthy().map(|()| Table { shape, memory: Memory::Texture(view) })
    }

    pub(crate) fn fill(&self, table: &Table, mut words: Vec<u32>) {
        match &table.memory {
            Memory::Buffer(buffer) => self.write(buffer, &words),
            Memory::Texture(view) => {
                words.resize(table.shape.texture_words(), 0);
                self.queue.write_texture(
                    view.texture().as_image_copy(),
                    bytemuck::cast_slice(&words),
                    table.shape.texel_layout(),
                    table.shape.extent(),
                );
            }
        }
    }

    pub(crate) fn contents(&self, table: &Table) -> Result<Vec<u32>> {
        let shape = table.shape;
        let buffer = match &table.memory {
            Memory::Buffer(buffer) => buffer.clone(),
            Memory::Texture(view) => {
                let buffer = self.allocate(
                    4 * shape.texture_words() as u64,
                    wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST,
                );
                let mut encoder = self.device.create_command_encoder(&Default::default());
                let target = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout: shape.texel_layout() };
                encoder.copy_texture_to_buffer(view.texture().as_image_copy(), target, shape.extent());
                self.submit(encoder)?;
                buffer
            }
        };
        self.read(&buffer, shape.words())
    }
}
