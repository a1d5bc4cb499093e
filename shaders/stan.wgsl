// Follows `walk.wgsl` for a Stan program. `stan/gpu/source.rs` adds `log_density`, a function of the
// parameters' distance from the centre. The special functions are twins of those in `stan/graph/ops.rs`.

// By draw, then coordinate and last the density's peak, then chain. The host turns them into quantities.
@group(0) @binding(3) var<storage, read_write> draws: array<f32>;

var<workgroup> parts: array<f32, WORKGROUP_SIZE>;

fn begin(chain: u32) {}

fn end(chain: u32) {}

fn density_at(point: ptr<function, Point>) -> Density {
    var offsets: Point;
    for (var block = 0u; block < BLOCKS; block++) {
        offsets[block] = product(UNWHITEN, block, point, true);
    }
    return replace_density(mixture_at(point), log_density(&offsets));
}

fn measure(chain: u32, draw: u32) {
    let first = draw * (DIMENSIONS + 1u) * CHAINS + chain;
    for (var coordinate = 0u; coordinate < DIMENSIONS; coordinate++) {
        draws[first + coordinate * CHAINS] = position[coordinate / 4u][coordinate % 4u];
    }
    draws[first + DIMENSIONS * CHAINS] = density.peak;
}

// The sum over the invocations that share a chain, the same in each.
fn whole_of(part: f32) -> f32 {
    if PARTS == 1u {
        return part;
    }
    parts[thread] = part;
    for (var reach = PARTS / 2u; reach > 0u; reach /= 2u) {
        workgroupBarrier();
        if thread % PARTS < reach {
            parts[thread] += parts[thread + reach];
        }
    }
    workgroupBarrier();
    let whole = parts[thread / PARTS * PARTS];
    workgroupBarrier();
    return whole;
}

fn number(value: f32) -> f32 {
    return value;
}

// Near 0 the built-in functions have only an absolute precision, so series stand in.
fn log1p(x: f32) -> f32 {
    let ratio = x / (2.0 + x);
    let square = ratio * ratio;
    let series = 2.0 * ratio * (1.0 + square * (1.0 / 3.0 + square * (0.2 + square * (1.0 / 7.0))));
    return select(log(1.0 + x), series, abs(x) < 0.25);
}

fn expm1(x: f32) -> f32 {
    let series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0))))));
    return select(exp(x) - 1.0, series, abs(x) < 0.25);
}

// The built-in ones are defined only within half a turn.
fn within_half_a_turn(x: f32) -> f32 {
    return x - 6.28318531 * round(x / 6.28318531);
}

fn sine(x: f32) -> f32 {
    return sin(within_half_a_turn(x));
}

fn cosine(x: f32) -> f32 {
    return cos(within_half_a_turn(x));
}

fn power(base: f32, exponent: f32) -> f32 {
    let is_whole = fract(exponent) == 0.0;
    let size = pow(select(base, abs(base), is_whole), exponent);
    let signed = select(size, -size, base < 0.0 && fract(exponent / 2.0) == 0.5);
    return select(select(signed, 0.0, base == 0.0 && exponent > 0.0), 1.0, exponent == 0.0);
}

// Stirling's series four steps up, and the reflection formula below 0.
fn lgamma(x: f32) -> f32 {
    let z = select(x, 1.0 - x, x < 0.0);
    let y = select(z, z + 4.0, z < 4.0);
    let series = (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / (1260.0 * y * y)) / (y * y)) / y;
    let value = (y - 0.5) * log(y) - y + 0.918938533 + series - log(select(1.0, z * (z + 1.0) * (z + 2.0) * (z + 3.0), z < 4.0));
    return select(value, log(3.14159265 / abs(sine(3.14159265 * x))) - value, x < 0.0);
}

// A Chebyshev fit (Press and others, Numerical Recipes), to 1.2·10⁻⁷.
fn log_erfc(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.5 * abs(x));
    let high = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    let fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high))));
    let tail = log(t) - x * x + fit;
    return select(tail, log(2.0 - exp(tail)), x < 0.0);
}

fn log_complement(log_probability: f32) -> f32 {
    return select(log1p(-exp(log_probability)), log(-expm1(log_probability)), log_probability > -0.7);
}

// One step of Lentz's method. The state is the value, and the ratios above and below.
fn deepened(state: vec3f, a: f32, b: f32) -> vec3f {
    let sides = vec2f(b + a / state.y, b + a * state.z);
    let nonzero = select(sides, vec2f(1e-30), abs(sides) < vec2f(1e-30));
    return vec3f(state.x * nonzero.x / nonzero.y, nonzero.x, 1.0 / nonzero.y);
}

// ln P and ln Q.
fn log_incomplete_gamma(a: f32, x: f32) -> vec2f {
    let is_lower = x < a + 1.0;
    let first = select(x + 1.0 - a, a, is_lower);
    var state = vec3f(first, first, 0.0);
    for (var term = 1u; term <= FRACTION_TERMS; term++) {
        let k = f32(term);
        let lower = x * select(k / 2.0, -(a + (k - 1.0) / 2.0), term % 2u == 1u);
        state = deepened(state, select(k * (a - k), lower, is_lower), first + select(2.0 * k, k, is_lower));
    }
    let tail = a * log(x) - x - lgamma(a) - log(state.x);
    return select(vec2f(log_complement(tail), tail), vec2f(tail, log_complement(tail)), is_lower);
}

fn log_gamma_p(a: f32, x: f32) -> f32 {
    return log_incomplete_gamma(a, x).x;
}

fn log_gamma_q(a: f32, x: f32) -> f32 {
    return log_incomplete_gamma(a, x).y;
}

fn log_incomplete_beta(first: f32, second: f32, at: f32) -> f32 {
    let is_lower = at < (first + 1.0) / (first + second + 2.0);
    let a = select(second, first, is_lower);
    let b = select(first, second, is_lower);
    let x = select(1.0 - at, at, is_lower);
    var state = vec3f(1.0, 1.0, 0.0);
    for (var term = 1u; term <= FRACTION_TERMS; term++) {
        let k = f32(term);
        let m = f32(term / 2u);
        state = deepened(state, x * select(m * (b - m), -(a + m) * (a + b + m), term % 2u == 1u) / ((a + k - 1.0) * (a + k)), 1.0);
    }
    let tail = a * log(max(x, 1e-37)) + b * log1p(-x) - log(a) - lgamma(a) - lgamma(b) + lgamma(a + b) - log(state.x);
    return select(log_complement(tail), tail, is_lower);
}
