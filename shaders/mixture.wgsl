// Follows `walk.wgsl` for a Gaussian mixture, whose density is that of its own jumps. Twin of `mixture/cpu.rs`.

struct Bins {
    // A coordinate's cell is position · per_unit + shift; cells 0 and `last` lie outside the edges.
    per_unit: f32,
    shift: f32,
    last: f32,
    first_cell: u32,
}

@group(0) @binding(3) var<uniform> bins: array<Bins, DIMENSIONS>;
// By quantity, then chain: the sum, and the sum of squares.
@group(0) @binding(4) var<storage, read_write> sums: array<vec2f>;
@group(0) @binding(5) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> kept_draws: array<f32>;

// Few sums stay in registers for a whole dispatch. Many would spill.
var<private> held_sums: array<vec2f, max(HELD, 1u)>;

fn begin(chain: u32) {
    for (var quantity = 0u; quantity < HELD; quantity++) {
        held_sums[quantity] = sums[quantity * CHAINS + chain];
    }
}

fn end(chain: u32) {
    for (var quantity = 0u; quantity < HELD; quantity++) {
        sums[quantity * CHAINS + chain] = held_sums[quantity];
    }
}

fn add_to_sums(chain: u32, quantity: u32, value: f32) {
    if HELD > 0u {
        held_sums[quantity] += vec2f(value, value * value);
    } else {
        sums[quantity * CHAINS + chain] += vec2f(value, value * value);
    }
}

fn density_at(point: ptr<function, Point>) -> Density {
    return mixture_at(point);
}

fn record(chain: u32, draw: u32, coordinate: u32, value: f32) {
    if coordinate >= DIMENSIONS {
        return;
    }
    add_to_sums(chain, coordinate, value);
    let axis = bins[coordinate];
    let cell = axis.first_cell + u32(i32(clamp(value * axis.per_unit + axis.shift, 0.0, axis.last)));
    let cells = bins[DIMENSIONS - 1u].first_cell + u32(bins[DIMENSIONS - 1u].last) + 1u;
    atomicAdd(&counts[chain % HISTOGRAM_COPIES * cells + cell], 1u);
    if chain < KEPT {
        kept_draws[(draw * KEPT + chain) * DIMENSIONS + coordinate] = value;
    }
}

fn measure(chain: u32, draw: u32) {
    var point = position;
    for (var block = 0u; block < BLOCKS; block++) {
        let values = product(UNWHITEN, block, &point, true);
        record(chain, draw, 4u * block, values.x);
        if DIMENSIONS > 1u { record(chain, draw, 4u * block + 1u, values.y); }
        if DIMENSIONS > 2u { record(chain, draw, 4u * block + 2u, values.z); }
        if DIMENSIONS > 3u { record(chain, draw, 4u * block + 3u, values.w); }
    }
    for (var component = 0u; component < COMPONENTS; component++) {
        let responsibility = exp2(log_term(component, &point) - density.peak) / density.mass;
        // Centred on the weight, so that the sums stay small in f32.
        add_to_sums(chain, DIMENSIONS + component, responsibility - parameter(header(component), true).z);
    }
}
