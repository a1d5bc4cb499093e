// The low and high words of a·b + c, from 16-bit halves: core WGSL has no high multiply.
// No partial sum overflows, because (2¹⁶ − 1)² + 2(2¹⁶ − 1) < 2³².
fn multiply_add_wide(a: u32, b: u32, c: u32) -> vec2u {
    let bottom = (a & 0xffffu) * (b & 0xffffu) + (c & 0xffffu);
    let left = (a >> 16u) * (b & 0xffffu) + (bottom >> 16u) + (c >> 16u);
    let right = (a & 0xffffu) * (b >> 16u) + (left & 0xffffu);
    return vec2u(a * b + c, (a >> 16u) * (b >> 16u) + (left >> 16u) + (right >> 16u));
}
