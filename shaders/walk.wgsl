// One chain of a density of real numbers per invocation, in whitened coordinates. Twin of `continuous/walker.rs`.
// `continuous/gpu.rs` writes the constants in capitals, and declares and packs the table `parameters`.
// It also unrolls the loops over BLOCKS and COMPONENTS, unless they are long.
// The model's own file defines `begin`, `density_at`, `measure` and `end`.

// Coordinates come in blocks of four, and matrices in 4×4 tiles of their lower triangle.
alias Point = array<vec4f, BLOCKS>;

// The density is 2^peak · mass, and that of the jump proposal 2^peak · jump_mass.
struct Density {
    peak: f32,
    mass: f32,
    jump_mass: f32,
}

struct Chain {
    stream: vec4u,
    density: vec4f,
    position: Point,
}

@group(0) @binding(1) var<storage, read_write> chains: array<Chain>;
// Per chain: accepted proposals, and steps and draws finished.
@group(0) @binding(2) var<storage, read_write> tallies: array<vec2u>;

var<private> position: Point;
var<private> density: Density;
// The invocation's place in its workgroup. PARTS neighbours run the same chain, and share the long sums in its density.
var<private> thread: u32;

// For a driver that would fetch a uniform again at every step, a small model is read once.
var<private> cached: array<vec4f, max(CACHED, 1u)>;

// `is_shared` says that every chain asks for the same index.
fn parameter(index: u32, is_shared: bool) -> vec4f {
    if CACHED > 0u && is_shared {
        return cached[index];
    }
    return bitcast<vec4f>(load_parameters(index));
}

// Where a component's log scale, jump boost, weight and threshold are. Its vectors follow.
fn header(component: u32) -> u32 {
    return FIRST_COMPONENT + component * COMPONENT_SIZE;
}

// One block of a lower-triangular matrix times a point.
fn product(matrix: u32, block: u32, point: ptr<function, Point>, is_shared: bool) -> vec4f {
    let tiles = matrix + 2u * block * (block + 1u);
    var sum = vec4f();
    for (var column = 0u; column < BLOCKS; column++) {
        if column < block {
            let tile = tiles + 4u * column;
            let factor = (*point)[column];
            sum += parameter(tile, is_shared) * factor.x + parameter(tile + 1u, is_shared) * factor.y
                + parameter(tile + 2u, is_shared) * factor.z + parameter(tile + 3u, is_shared) * factor.w;
        }
    }
    // The tile on the diagonal, without its zeros. Low dimensions skip the padding too.
    let tile = tiles + 4u * block;
    let factor = (*point)[block];
    sum += parameter(tile, is_shared) * factor.x;
    if DIMENSIONS > 1u { sum = vec4f(sum.x, sum.yzw + parameter(tile + 1u, is_shared).yzw * factor.y); }
    if DIMENSIONS > 2u { sum = vec4f(sum.xy, sum.zw + parameter(tile + 2u, is_shared).zw * factor.z); }
    if DIMENSIONS > 3u { sum.w += parameter(tile + 3u, is_shared).w * factor.w; }
    return select(vec4f(), sum, vec4u(0u, 1u, 2u, 3u) + 4u * block < vec4u(DIMENSIONS));
}

fn log_term(component: u32, point: ptr<function, Point>) -> f32 {
    var offset: Point;
    var distance = 0.0;
    for (var block = 0u; block < BLOCKS; block++) {
        offset[block] = (*point)[block] - parameter(header(component) + MEAN + block, true);
        let standard = product(header(component) + WHITEN, block, &offset, true);
        distance += dot(standard, standard);
    }
    if FREEDOM > 0u {
        distance = f32(FREEDOM + DIMENSIONS) / 2.0 * log2(1.0 + distance);
    }
    return parameter(header(component), true).x - distance;
}

// A running log-sum-exp: the sums are rescaled whenever a larger term appears.
fn mixture_at(point: ptr<function, Point>) -> Density {
    var sum = Density(log_term(0u, point), 1.0, parameter(header(0u), true).y);
    for (var component = 1u; component < COMPONENTS; component++) {
        let term = log_term(component, point);
        let ratio = exp2(-abs(term - sum.peak));
        let scales = select(vec2f(1.0, ratio), vec2f(ratio, 1.0), term > sum.peak);
        sum.peak = max(sum.peak, term);
        sum.mass = sum.mass * scales.x + scales.y;
        sum.jump_mass = sum.jump_mass * scales.x + scales.y * parameter(header(component), true).y;
    }
    return sum;
}

// Makes the mixture only the jumps' proposal. The density is e^log_density, or 0 where that is not finite.
fn replace_density(mixture: Density, log_density: f32) -> Density {
    // By its bits, since a shader may assume that no number is NaN.
    let is_possible = (bitcast<u32>(log_density) & 0x7fffffffu) < bitcast<u32>(-IMPOSSIBLE / 10.0);
    let peak = select(IMPOSSIBLE, log_density * 1.44269504, is_possible);
    return Density(peak, f32(is_possible), mixture.jump_mass * exp2(clamp(mixture.peak - peak, -MAX_MISMATCH, MAX_MISMATCH)));
}

// In (0, 1], with 31 bits of resolution near 0.
fn random_unit() -> f32 {
    return (f32(i32(random_word() >> 1u)) + 0.5) * 0x1p-31f;
}

// In (−1, 1). The odd integers below 2²⁴ are exact in f32, so a step and its reverse are equally likely.
fn random_signed() -> f32 {
    return f32(i32((random_word() >> 7u) | 1u) - 0x1000000) * 0x1p-24f;
}

fn random_normal_pair() -> vec2f {
    // `log` may come out slightly positive near 1.
    let radius = sqrt(max(-2.0 * log(random_unit()), 0.0));
    let angle = 3.14159265 * random_signed();
    return radius * vec2f(cos(angle), sin(angle));
}

fn propose_walk() -> Point {
    var proposal: Point;
    for (var block = 0u; block < BLOCKS; block++) {
        var step = vec4f(random_signed(), 0.0, 0.0, 0.0);
        if 4u * block + 1u < DIMENSIONS { step.y = random_signed(); }
        if 4u * block + 2u < DIMENSIONS { step.z = random_signed(); }
        if 4u * block + 3u < DIMENSIONS { step.w = random_signed(); }
        proposal[block] = position[block] + parameter(0u, true).x * step;
    }
    return proposal;
}

// Picks a component by inverse transform, then a point of it by Box-Muller.
fn propose_jump() -> Point {
    let word = random_word() >> 1u;
    var component = 0u;
    for (var level = 0u; level < SEARCH_LEVELS; level++) {
        let candidate = min(component + (1u << (SEARCH_LEVELS - 1u - level)), COMPONENTS - 1u);
        component = select(component, candidate, word >= load_parameters(header(candidate)).w);
    }
    // A t variate is a normal one over the root of χ²/ν, and χ² is −2 ln of ν/2 uniform numbers' product.
    var spread = 1.0;
    if FREEDOM > 0u {
        var uniforms = 1.0;
        for (var factor = 0u; factor < FREEDOM / 2u; factor++) {
            uniforms *= random_unit();
        }
        spread = sqrt(f32(FREEDOM) / max(-2.0 * log(max(uniforms, 1e-37)), 1e-6));
    }
    var normals: Point;
    var proposal: Point;
    for (var block = 0u; block < BLOCKS; block++) {
        var normal = vec4f(random_normal_pair(), 0.0, 0.0);
        if 4u * block + 2u < DIMENSIONS { normal = vec4f(normal.xy, random_normal_pair()); }
        normals[block] = spread * normal;
        proposal[block] = parameter(header(component) + MEAN + block, false) + product(header(component) + COLOUR, block, &normals, false);
    }
    return proposal;
}

// Proposes, and accepts or rejects.
fn advance(jumps: bool) -> bool {
    var proposal: Point;
    if jumps {
        proposal = propose_jump();
    } else {
        proposal = propose_walk();
    }
    let proposed = density_at(&proposal);
    var accepted = true;
    if !DIRECT {
        // For a jump the peaks cancel against the Hastings ratio q(x) / q(x').
        let hastings = density.jump_mass / proposed.jump_mass;
        let factor = select(exp2(min(proposed.peak - density.peak, 64.0)), hastings, jumps);
        accepted = random_unit() * density.mass < proposed.mass * factor;
    }
    if accepted {
        position = proposal;
        density = proposed;
    }
    return accepted;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn walk(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let index = (workgroup_index(id) * WORKGROUP_SIZE + local) / PARTS;
    // Where parts wait for each other, invocations past the last chain repeat it and write nothing.
    if PARTS == 1u && index >= CHAINS {
        return;
    }
    let chain = min(index, CHAINS - 1u);
    let writes = index < CHAINS && local % PARTS == 0u;
    thread = local;
    for (var index = 0u; index < CACHED; index++) {
        cached[index] = parameter(index, false);
    }
    let stored = chains[chain].density;
    pcg = chains[chain].stream;
    position = chains[chain].position;
    density = Density(stored.x, stored.y, stored.z);
    var tally = tallies[chain];
    begin(chain);

    let leg = this_leg;
    for (var draw = 0u; draw < leg.draws; draw++) {
        for (var step = 0u; step < leg.steps; step++) {
            let jumps = DIRECT || (leg.phase + draw * leg.steps + step) % PERIOD != 0u;
            tally += vec2u(u32(advance(jumps)), 1u);
        }
        if leg.measured == 1u && writes {
            measure(chain, leg.first_draw + draw);
            tally.y++;
        }
    }

    if writes && leg.draws > 0u {
        end(chain);
        chains[chain] = Chain(pcg, vec4f(density.peak, density.mass, density.jump_mass, 0.0), position);
        tallies[chain] = tally;
    }
}
