//! An array on the device that a kernel's inner loop reads.
//!
//! On hardware it is a plain buffer, or several if it is larger than a binding. Lavapipe reads storage
//! buffers one lane at a time, and textures several times faster, so there it is a texture. Shaders see
//! `load_NAME` and `store_NAME` either way.

use super::Gpu;
use crate::{Error, Result};
use std::fmt::Write;
use std::ops::Range;
use wgpu::{Buffer, Extent3d, TextureFormat, TextureUsages};

/// Every device can bind this much as uniforms, which are the fastest to read.
const UNIFORM_BYTES: usize = 16 << 10;
/// A texture's rows hold this many elements.
const ROW_BITS: u32 = 13;
const MAX_TEXTURE_WORDS: usize = 1 << 24;
/// Tables travel in pieces of this many words, so that the copies on their way stay small.
const PIECE_WORDS: usize = 1 << 22;

/// What a table holds. The same for every device.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub elements: usize,
    pub element: Element,
    pub is_written: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Word,
    /// A `vec4u`.
    Quad,
    /// A word that `lower_NAME` replaces by a smaller one, returning the old, and that `add_NAME` adds to.
    Atomic,
}

/// How a device wants its tables.
#[derive(Debug, Clone, Copy)]
pub(super) struct Placement {
    pub prefers_textures: bool,
    /// The words of one binding: a power of two.
    pub part_words: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Uniform,
    Storage,
    Texture,
}

pub struct Table {
    pub shape: Shape,
    pub(super) memory: Memory,
}

pub(super) enum Memory {
    Buffers(Vec<Buffer>),
    Texture(wgpu::TextureView),
}

impl Shape {
    fn element_words(&self) -> usize {
        if self.element == Element::Quad { 4 } else { 1 }
    }

    fn words(&self) -> usize {
        self.elements * self.element_words()
    }

    pub(super) fn space(&self, placement: Placement) -> Space {
        if self.element == Element::Quad && !self.is_written && 4 * self.words() <= UNIFORM_BYTES {
            Space::Uniform
        } else if placement.prefers_textures
            && self.element != Element::Atomic
            && self.words() <= MAX_TEXTURE_WORDS
        {
            Space::Texture
        } else {
            Space::Storage
        }
    }

    pub(super) fn format(&self) -> TextureFormat {
        if self.element == Element::Quad { TextureFormat::Rgba32Uint } else { TextureFormat::R32Uint }
    }

    /// The WGSL that declares the table, at the next bindings, and its accessors.
    pub(super) fn declaration(&self, binding: &mut usize, placement: Placement) -> String {
        let (Self { name, elements, .. }, space) = (self, self.space(placement));
        let (value, stored, format, lanes) = match self.element {
            Element::Word => ("u32", "u32", "r32uint", ".x"),
            Element::Quad => ("vec4u", "vec4u", "rgba32uint", ""),
            Element::Atomic => ("u32", "atomic<u32>", "", ""),
        };
        let access = if self.is_written { "read_write" } else { "read" };
        let parts = if space == Space::Storage { self.words().div_ceil(placement.part_words) } else { 1 };
        let mut text = String::new();
        for part in 0..parts {
            let variable = match space {
                Space::Uniform => format!("var<uniform> {name}_{part}: array<{stored}, {elements}>"),
                Space::Storage => format!("var<storage, {access}> {name}_{part}: array<{stored}>"),
                Space::Texture => format!("var {name}_{part}: texture_storage_2d<{format}, {access}>"),
            };
            _ = writeln!(text, "@group(0) @binding({binding}) {variable};");
            *binding += 1;
        }
        // `statement` with the element in place of `@`, in whichever part holds it.
        let mut function = |signature: String, statement: &str| {
            let length = placement.part_words / self.element_words();
            let in_part =
                |part: usize| statement.replace('@', &format!("{name}_{part}[index - {}u]", part * length));
            let earlier = (1..parts)
                .map(|next| format!("if index < {}u {{ {}; }} else ", next * length, in_part(next - 1)));
            _ = writeln!(
                text,
                "fn {signature} {{ {}{{ {}; }} }}",
                earlier.collect::<String>(),
                in_part(parts - 1)
            );
        };
        let texel = format!("{name}_0, vec2u(index & {}u, index >> {ROW_BITS}u)", (1 << ROW_BITS) - 1);
        let [load, store, barrier] = match (space, self.element) {
            (Space::Texture, _) => [
                &format!("return textureLoad({texel}){lanes}"),
                &format!("textureStore({texel}, vec4u(value))"),
                "textureBarrier",
            ],
            (_, Element::Atomic) => ["return atomicLoad(&@)", "atomicStore(&@, value)", "storageBarrier"],
            _ => ["return @", "@ = value", "storageBarrier"],
        };
        function(format!("load_{name}(index: u32) -> {value}"), load);
        if self.element == Element::Atomic {
            function(format!("lower_{name}(index: u32, value: u32) -> u32"), "return atomicMin(&@, value)");
            function(format!("add_{name}(index: u32, value: u32)"), "atomicAdd(&@, value)");
        }
        if self.is_written {
            function(format!("store_{name}(index: u32, value: {value})"), store);
            _ = writeln!(text, "fn share_{name}() {{ {barrier}(); }}");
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
        let bytes_per_row = Some(self.extent().width * 4 * self.element_words() as u32);
        wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row, rows_per_image: None }
    }

    /// The words of a texture, whose last row is padded.
    fn texture_words(&self) -> usize {
        self.extent().width as usize * self.extent().height as usize * self.element_words()
    }
}

impl Gpu {
    /// An empty table. Allocating all before filling any refuses at once what does not fit.
    pub(crate) fn table(&self, shape: Shape) -> Result<Table> {
        if u32::try_from(shape.elements - 1).is_err() {
            return Err(Error::Unsupported(format!("the {} are more than a shader can index", shape.name)));
        }
        let space = shape.space(self.placement);
        if space != Space::Texture {
            let part_words = if space == Space::Storage { self.placement.part_words } else { shape.words() };
            let part = |first: usize| {
                self.zeroed(&format!("the {}", shape.name), part_words.min(shape.words() - first))
            };
            let parts = (0..shape.words()).step_by(part_words).map(part).collect::<Result<_>>()?;
            return Ok(Table { shape, memory: Memory::Buffers(parts) });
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

    pub(crate) fn fill(&self, table: &Table, mut words: Vec<u32>) -> Result<()> {
        let shape = table.shape;
        match &table.memory {
            Memory::Buffers(parts) => {
                for (buffer, words) in parts.iter().zip(words.chunks(parts[0].size() as usize / 4)) {
                    for (offset, piece) in (0..).step_by(4 * PIECE_WORDS).zip(words.chunks(PIECE_WORDS)) {
                        self.queue.write_buffer(buffer, offset, bytemuck::cast_slice(piece));
                        if shape.words() > PIECE_WORDS {
                            self.wait(self.submit(self.device.create_command_encoder(&Default::default()))?)?;
                        }
                    }
                }
            }
            Memory::Texture(view) => {
                words.resize(shape.texture_words(), 0);
                let (target, bytes) = (view.texture().as_image_copy(), bytemuck::cast_slice(&words));
                self.queue.write_texture(target, bytes, shape.texel_layout(), shape.extent());
            }
        }
        Ok(())
    }

    /// Zeroes a table of atomics.
    pub(crate) fn clear(&self, table: &Table) -> Result<()> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if let Memory::Buffers(parts) = &table.memory {
            parts.iter().for_each(|part| encoder.clear_buffer(part, 0, None));
        }
        self.submit(encoder).map(drop)
    }

    pub(crate) fn contents(&self, table: &Table) -> Result<Vec<u32>> {
        self.part_of(table, 0..table.shape.words())
    }

    pub(crate) fn part_of(&self, table: &Table, wanted: Range<usize>) -> Result<Vec<u32>> {
        let shape = table.shape;
        let parts = match &table.memory {
            Memory::Buffers(parts) => parts.clone(),
            Memory::Texture(view) => {
                let usage = wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST;
                let buffer = self.allocate(4 * shape.texture_words() as u64, usage);
                let mut encoder = self.device.create_command_encoder(&Default::default());
                let target = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout: shape.texel_layout() };
                encoder.copy_texture_to_buffer(view.texture().as_image_copy(), target, shape.extent());
                self.submit(encoder)?;
                vec![buffer]
            }
        };
        let (mut words, part_words) = (Vec::with_capacity(wanted.len()), parts[0].size() as usize / 4);
        while words.len() < wanted.len() {
            let next = wanted.start + words.len();
            let first = next % part_words;
            let length = (wanted.end - next).min(part_words - first).min(PIECE_WORDS);
            words.extend(self.read(&parts[next / part_words], first..first + length)?);
        }
        Ok(words)
    }
}
