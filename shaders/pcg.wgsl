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
