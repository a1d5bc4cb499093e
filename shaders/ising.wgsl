// Ising and ±J spins, 32 to a word, for `lattice.wgsl`. Twin of `ising.rs`, `bits.rs` and `survey.rs` in `lattice/cpu`.

// Adds one bit per spin to counts whose binary digits are words. `most` bounds the counts after it.
fn count_in(count: vec4u, bit: u32, most: u32) -> vec4u {
    let carries = vec4u(bit, bit & count.x, bit & count.x & count.y, bit & count.x & count.y & count.z);
    return select(vec4u(), count ^ carries, vec4u(1u, 2u, 4u, 8u) <= vec4u(most));
}

// By direction: a set bit is a bond with J = −1.
fn negative_bonds(strip: Strip, row: u32, x: u32) -> array<vec4u, 2> {
    var negative: array<vec4u, 2>;
    if REPLICAS == 2u {
        let at = address(strip.sheet / LAYERS * SHEET_WORDS + strip.pack, row, x) * BOND_QUADS;
        negative[0] = load_bonds(at);
        if BOND_QUADS == 2u {
            negative[1] = load_bonds(at + 1u);
        }
    }
    return negative;
}

// Each spin tosses coins until one comes up heads, and flips if that binary digit of its class's
// probability is 1. A random word tosses for all 32, and the few left over finish singly.
fn decide_flips(members: array<u32, CLASSES>, live: u32) -> u32 {
    var classes = members;
    var flips = 0u;
    var undecided = live;
    for (var plane = 0u; plane < PLANES; plane++) {
        var ones = 0u;
        for (var entry = 0u; entry < CLASSES; entry++) {
            ones |= select(0u, classes[entry], (rule[entry].x & ((1u << PLANES) >> (plane + 1u))) != 0u);
        }
        let decided = undecided & random_word();
        flips |= decided & ones;
        undecided ^= decided;
    }
    // Tested at both ends: the first keeps old lavapipe right, and the second saves it a round (see `update`).
    while undecided != 0u {
        let lowest = undecided & (0u - undecided);
        var threshold = 0u;
        for (var entry = 0u; entry < CLASSES; entry++) {
            threshold = select(threshold, rule[entry].y, (classes[entry] & lowest) != 0u);
        }
        flips |= select(0u, lowest, random_word() < threshold);
        undecided ^= lowest;
        if undecided == 0u {
            break;
        }
    }
    return flips;
}

fn propose(strip: Strip, row: u32, x: u32, spin: u32, neighbours: array<vec2u, NEIGHBOURS>) -> u32 {
    var around = neighbours;
    var negative = negative_bonds(strip, row, x);
    // Each spin's level: see `lattice/rules.rs`.
    var level = vec4u();
    for (var direction = 0u; direction < NEIGHBOURS; direction++) {
        let opposed = spin ^ around[direction].x ^ negative[direction / 4u][direction % 4u];
        if HAS_EDGES {
            level = count_in(level, opposed & around[direction].y, 2u * direction + 1u);
            level = count_in(level, opposed | ~around[direction].y, 2u * direction + 2u);
        } else {
            level = count_in(level, opposed, direction + 1u);
        }
    }
    var classes: array<u32, CLASSES>;
    for (var entry = 0u; entry < CLASSES; entry++) {
        let digits = select(~level, level, (vec4u(entry % LEVELS) & vec4u(1u, 2u, 4u, 8u)) != vec4u());
        let sign = select(~0u, select(~spin, spin, entry >= LEVELS), HAS_FIELD);
        classes[entry] = digits.x & digits.y & digits.z & digits.w & sign;
    }
    return spin ^ decide_flips(classes, live_bits(strip, row, x));
}

// Which satisfied bonds join a cluster, by the first class's rule.
fn link(spin: u32, other: u32, live: u32) -> u32 {
    var classes: array<u32, CLASSES>;
    classes[0] = ~0u;
    return decide_flips(classes, live & select(~(spin ^ other), spin ^ other, IS_STAGGERED));
}

fn toss_coins() -> u32 {
    return random_word();
}

fn turned(spin: u32, coins: u32) -> u32 {
    return spin ^ coins;
}

// What a survey looks at: the spins; the spins with one sublattice reversed; or where two replicas differ.
const SPINS = 0u;
const STAGGERED = 1u;
const DIFFERENCE = 2u;

// Adds the strip's share of each of its chains' surveys: see `lattice/records.rs`.
fn survey(strip: Strip, view: u32, counts_bonds: bool, counts_spins: bool) {
    // Bit-sliced counters of opposed bonds, up spins at even x, and up spins at odd x.
    var counters: array<vec3u, COUNTER_PLANES>;
    var row = strip.first_row;
    loop {
        var opposed = vec4u();
        var ups: array<u32, 2>;
        for (var parity = 0u; parity < 2u; parity++) {
            let x = strip.even_x + parity;
            let live = live_bits(strip, row, x);
            var spin = load_spins(address(strip.origin, row, x));
            if view == DIFFERENCE {
                spin ^= load_spins(address(strip.origin + SHEET_WORDS, row, x));
            }
            let is_odd = ((parity + select(place_of(row).x + place_of(row).y, 0u, IS_HONEYCOMB)) & 1u) == 1u;
            ups[parity] = live & (spin ^ select(0u, select(ODD_SLABS, ~ODD_SLABS, is_odd), view == STAGGERED));
            if counts_bonds {
                var negative = negative_bonds(strip, row, x);
                var others: array<vec2u, OWNED>;
                for (var direction = 0u; direction < OWNED; direction++) {
                    others[direction] = owned_neighbour(strip.origin, row, x, direction);
                    var reversed = negative[0][direction];
                    if view == DIFFERENCE {
                        reversed = neighbour(strip.origin + SHEET_WORDS, row, x, direction).x;
                    }
                    let bonds = (spin ^ others[direction].x ^ reversed) & others[direction].y & live;
                    opposed = count_in(opposed, bonds, parity * OWNED + direction + 1u);
                }
            }
        }
        var addend = vec3u(opposed.x, select(vec2u(), vec2u(ups[0], ups[1]), counts_spins));
        var carry = vec3u();
        for (var plane = 0u; plane < COUNTER_PLANES; plane++) {
            let partial = counters[plane] ^ addend;
            let next_carry = (counters[plane] & addend) | (partial & carry);
            counters[plane] = partial ^ carry;
            carry = next_carry;
            addend = vec3u(select(select(0u, opposed.z, plane == 1u), opposed.y, plane == 0u), 0u, 0u);
        }
        tally.y += u32(view == SPINS && has_row(row));
        row++;
        if row == strip.first_row + STRIP_ROWS {
            break;
        }
    }

    let wave = bitcast<vec4i>(load_waves(strip.even_x / 2u));
    let first = select(4u, 0u, view == SPINS);
    for (var turn = 0u; turn < LIVE_CHAINS; turn++) {
        // Neighbouring strips begin with different chains, so that their atomics do not collide.
        let chain = (turn + strip.even_x / 2u) % LIVE_CHAINS;
        var count = vec3i();
        for (var plane = 0u; plane < COUNTER_PLANES; plane++) {
            let bits = counters[plane] & vec3u(FIRST_CHAIN << chain);
            count += vec3i(select(countOneBits(bits), bits >> vec3u(chain), PACK_CHAINS == 32u) << vec3u(plane));
        }
        if counts_bonds {
            add_to_record(strip, chain, first, count.x);
        }
        if counts_spins {
            let mode = (count.y * wave.xy + count.z * wave.zw + vec2i((1i << SHIFT) / 2)) >> vec2u(SHIFT);
            add_to_record(strip, chain, first + 1u, count.y + count.z);
            add_to_record(strip, chain, first + 2u, mode.x);
            add_to_record(strip, chain, first + 3u, mode.y);
        }
    }
}

fn measure(strip: Strip, is_whole: bool) {
    survey(strip, SPINS, true, REPLICAS == 1u && (is_whole || HAS_FIELD));
    if is_whole && IS_STAGGERED {
        survey(strip, STAGGERED, false, true);
    }
    if is_whole && REPLICAS == 2u && strip.sheet % 2u == 0u {
        survey(strip, DIFFERENCE, true, true);
    }
}
