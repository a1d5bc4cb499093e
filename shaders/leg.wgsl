// What one dispatch does. Twin of `Leg` in `gpu/slices.rs`.
struct Leg {
    // The draw's index in its block.
    first_draw: u32,
    // How often to make `steps` steps and then, if `measured`, a measurement.
    draws: u32,
    steps: u32,
    measured: u32,
    // The parity of the first step, for kernels that alternate two moves.
    phase: u32,
}

// Kernels copy it before their loops, where some drivers would fetch it again and again.
@group(0) @binding(0) var<uniform> this_leg: Leg;

// Large dispatches are folded into rows, because one dimension ends at 65,535 workgroups.
fn workgroup_index(id: vec3u, count: vec3u) -> u32 {
    return id.y * count.x + id.x;
}
