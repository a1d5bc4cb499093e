// PCG32 (XSH-RR), word for word `rand_pcg::Pcg32`. Twin of `rng.rs`.
// `multiply_add_wide` comes from `wide_native.wgsl` or `wide_portable.wgsl`.

const MULTIPLIER_LOW = 0x4c957f2du;
const MULTIPLIER_HIGH = 0x5851f42du;

// State low, state high, increment low, increment high.
var<private> pcg: vec4u;

fn rotate_right(word: u32, by: u32) -> u32 {
    return (word >> (by & 31u)) | (word << ((32u - by) & 31u));
}

fn random_word() -> u32 {
    let low = pcg.x;
    let high = pcg.y;
    let product = multiply_add_wide(low, MULTIPLIER_LOW, pcg.z);
    pcg.x = product.x;
    pcg.y = product.y + low * MULTIPLIER_HIGH + high * MULTIPLIER_LOW + pcg.w;
    return rotate_right((high >> 13u) ^ (high << 5u) ^ (low >> 27u), high >> 27u);
}

// Products and shifts of 64 bits, low word first.
fn multiply_64(a: vec2u, b: vec2u) -> vec2u {
    return multiply_add_wide(a.x, b.x, 0u) + vec2u(0u, a.x * b.y + a.y * b.x);
}

fn xor_shift_64(z: vec2u, by: u32) -> vec2u {
    return z ^ vec2u(z.x >> by | z.y << (32u - by), z.y >> by);
}

// SplitMix64's finaliser: a fresh state for each counter.
fn keyed_state(key: vec2u, counter: vec2u) -> vec2u {
    var z = key ^ multiply_64(counter, vec2u(0x7f4a7c15u, 0x9e3779b9u));
    z = multiply_64(xor_shift_64(z, 30u), vec2u(0x1ce4e5b9u, 0xbf58476du));
    z = multiply_64(xor_shift_64(z, 27u), vec2u(0x133111ebu, 0x94d049bbu));
    return xor_shift_64(z, 31u);
}
