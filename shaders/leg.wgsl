// What one dispatch does. Twin of `Leg` in `gpu/slices.rs`.
struct Leg {
    // The draw's index in its block.
    first_draw: u32,
    // How often to make `steps` steps and then, if `measured`, a measurement.
    draws: u32,
    steps: u32,
    measured: u32,
    // The first step's place in its cycle, for kernels that take several moves in turn.
    phase: u32,
    // Many workgroups take several dispatches.
    first_workgroup: u32,
}

// Kernels copy it before their loops, where some drivers would fetch it again and again.
@group(0) @binding(0) var<uniform> this_leg: Leg;

fn workgroup_index(id: vec3u) -> u32 {
    return this_leg.first_workgroup + id.x;
}
