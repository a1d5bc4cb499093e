// The low and high words of a·b + c, on adapters with 64-bit integers.
fn multiply_add_wide(a: u32, b: u32, c: u32) -> vec2u {
    let wide = u64(a) * u64(b) + u64(c);
    return vec2u(u32(wide), u32(wide >> 32u));
}
