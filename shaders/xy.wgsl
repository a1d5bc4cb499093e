// XY spins, as angles in 2⁻³² turns, for `lattice.wgsl`. Twin of `lattice/cpu/xy.rs`.

const QUARTER_TURN = 1u << 30u;
const GOLDEN_TURN = 0x9e3779b9u;

// 1 − cos, as twice the squared sine of half the angle. It is exactly even, and keeps its digits
// at small angles. The built-in cosine promises neither.
fn versine(angle: u32) -> f32 {
    let half = f32(bitcast<i32>(angle)) * 7.314590396335798e-10;
    let square = half * half;
    let tail = 1.0 / 120.0 + square * (-1.0 / 5040.0 + square * (1.0 / 362880.0 - square * (1.0 / 39916800.0)));
    let sine = half * (1.0 + square * (-1.0 / 6.0 + square * tail));
    return 2.0 * sine * sine;
}

fn cos_sin(angle: u32) -> vec2f {
    return vec2f(1.0 - versine(angle), 1.0 - versine(angle - QUARTER_TURN));
}

fn propose(strip: Strip, row: u32, x: u32, spin: u32, neighbours: array<vec2u, NEIGHBOURS>) -> u32 {
    var around = neighbours;
    // The sign has a bit of its own, so that steps are exactly symmetric.
    let word = random_word();
    let size = (word >> 16u) * rule[0].x;
    let proposal = select(spin + size, spin - size, (word & 1u) == 1u);
    var change = 0.0;
    for (var direction = 0u; direction < NEIGHBOURS; direction++) {
        let other = around[direction];
        change += select(0.0, versine(proposal - other.x) - versine(spin - other.x), other.y != 0u);
    }
    let ratio = exp2(clamp(-bitcast<f32>(rule[0].y) * change, -100.0, 1.0));
    return choose(strip.live, select(spin, proposal, f32(random_word()) + 0.5 < ratio * 4294967296.0), spin);
}

// A cluster is reflected in the x axis (Wolff's embedding). Whether a bond joins one depends on its spins' y parts.
fn link(spin: u32, other: u32, live: u32) -> u32 {
    let strength = 2.0 * bitcast<f32>(rule[0].y) * cos_sin(spin).y * cos_sin(other).y;
    return u32(f32(random_word()) > exp2(clamp(-strength, -100.0, 1.0)) * 4294967296.0) & live;
}

fn toss_coins() -> u32 {
    return random_word();
}

// All spins then turn alike, which gives the next update another axis.
fn turned(spin: u32, coins: u32) -> u32 {
    return select(spin, 0u - spin, (coins & 1u) == 1u) + GOLDEN_TURN;
}

fn add_fixed(strip: Strip, word: u32, sum: f32) {
    add_to_record(strip, 0u, word, i32(round(sum * f32(1u << SHIFT))));
}

fn measure(strip: Strip, is_whole: bool) {
    var energy = 0.0;
    var spins = vec2f();
    var along_x = vec2f();
    for (var row = strip.first_row; row < strip.end_row; row++) {
        for (var x = strip.even_x; x < min(strip.even_x + 2u, WIDTH); x++) {
            let spin = load_spins(address(strip.origin, row, x));
            spins += cos_sin(spin);
            for (var direction = 0u; direction < OWNED; direction++) {
                let other = neighbour(strip.origin, row, x, direction);
                energy += select(0.0, versine(spin - other.x), other.y != 0u);
                along_x += select(vec2f(), cos_sin(spin - other.x), other.y != 0u && direction == 0u);
            }
        }
        tally.y++;
    }
    add_fixed(strip, 0u, energy);
    if is_whole {
        add_fixed(strip, 1u, spins.x);
        add_fixed(strip, 2u, spins.y);
        add_fixed(strip, 3u, along_x.x);
        add_fixed(strip, 4u, along_x.y);
    }
}
