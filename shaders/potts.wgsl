// Potts spins, one to a word, for `lattice.wgsl`. Twin of `lattice/cpu/potts.rs`.

fn random_below(count: u32) -> u32 {
    return multiply_add_wide(random_word(), count, 0u).y;
}

fn turned(spin: u32, by: u32) -> u32 {
    return spin + by - select(0u, Q, spin + by >= Q);
}

fn propose(strip: Strip, row: u32, x: u32, spin: u32, neighbours: array<vec2u, NEIGHBOURS>) -> u32 {
    var around = neighbours;
    let proposal = turned(spin, 1u + random_below(Q - 1u));
    var broken = NEIGHBOURS;
    for (var direction = 0u; direction < NEIGHBOURS; direction++) {
        broken += (u32(around[direction].x == spin) - u32(around[direction].x == proposal)) & around[direction].y;
    }
    var threshold = 0u;
    for (var entry = 0u; entry < CLASSES; entry++) {
        threshold = select(threshold, rule[entry].y, entry == broken);
    }
    return choose(strip.live, select(spin, proposal, random_word() < threshold), spin);
}

// Whether a satisfied bond joins a cluster, by the first class's rule.
fn link(spin: u32, other: u32, live: u32) -> u32 {
    return u32(random_word() < rule[0].y) & u32(spin == other) & live;
}

fn toss_coins() -> u32 {
    return random_below(Q);
}

fn measure(strip: Strip, is_whole: bool) {
    var unequal = 0u;
    for (var row = strip.first_row; row < strip.end_row; row++) {
        for (var x = strip.even_x; x < min(strip.even_x + 2u, WIDTH); x++) {
            let spin = load_spins(address(strip.origin, row, x));
            for (var direction = 0u; direction < OWNED; direction++) {
                let other = neighbour(strip.origin, row, x, direction);
                unequal += u32(other.x != spin) & other.y;
            }
            if is_whole {
                add_to_record(strip, 0u, 1u + spin, 1);
            }
        }
        tally.y++;
    }
    add_to_record(strip, 0u, 0u, i32(unequal));
}
