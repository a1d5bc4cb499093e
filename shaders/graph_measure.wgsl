// Measures the sheets of `graph.wgsl`. Twin of `strip_energy` and `count` in `boltzmann/cpu`.

// By live sheet, pack, then chain: an energy's two terms, for `exchange.wgsl`. Likewise for the kept sheets.
@group(0) @binding(3) var<storage, read_write> terms: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> kept_terms: array<atomic<u32>>;

// The last words of `tallies` count the work that measuring has finished.
fn report_work(thread: u32) {
    atomicAdd(&tallies[2u * GROUPS * SLOTS * WORKGROUP_SIZE + thread], tally.y);
}

// An invocation sums one strip of one pack, in the live sheets or, if the leg is measured, the kept ones.
@compute @workgroup_size(WORKGROUP_SIZE)
fn weigh(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = workgroup_index(id) * WORKGROUP_SIZE + thread;
    let is_kept = this_leg.measured == 1u;
    let columns = select(GROUPS * SLOTS, this_block.kept_draws * GROUPS * REPORTED, is_kept) * GROUP_PACKS;
    if this_leg.draws == 0u || index >= columns * STRIPS {
        return;
    }
    let column = index % columns;
    let origin = (select(0u, GROUPS * SLOTS, is_kept) + column / GROUP_PACKS) * SHEET_WORDS + column % GROUP_PACKS;
    let shift = vec4u(this_block.shift);
    var high: Pack;
    var wrapped: Pack;
    var node = load_strips(index / columns);
    let end = load_strips(index / columns + 1u);
    while node < end {
        let entry = load_nodes(node);
        var fields = field(origin, entry.z, entry.x, entry.x + ((entry.w & ~CLAMPED) + 1u) / 2u, 1u, node);
        let word = load_states(origin + node * GROUP_PACKS);
        for (var quad = 0u; quad < 8u; quad++) {
            let own = select(vec4i(), fields[quad], bits_of(word, quad));
            high[quad] += own >> shift;
            wrapped[quad] += own;
        }
        tally.y++;
        node++;
        if node >= end {
            break;
        }
    }
    for (var chain = 0u; chain < 32u; chain++) {
        let above = bitcast<u32>(high[chain / 4u][chain % 4u]);
        let low = bitcast<u32>(wrapped[chain / 4u][chain % 4u]) - (above << shift.x);
        add_term(is_kept, 2u * (32u * column + chain), above + (low >> shift.x));
        if shift.x > 0u {
            add_term(is_kept, 2u * (32u * column + chain) + 1u, low & ((1u << shift.x) - 1u));
        }
    }
    report_work(thread);
}

fn add_term(is_kept: bool, index: u32, value: u32) {
    if is_kept {
        atomicAdd(&kept_terms[index], value);
    } else {
        atomicAdd(&terms[index], value);
    }
}

// An invocation counts, for each bit, how often one pair differs in one span of the kept words.
// The leg's first draw is the span, and its phase the slot.
@compute @workgroup_size(WORKGROUP_SIZE)
fn count(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = workgroup_index(id) * WORKGROUP_SIZE + thread;
    let block = this_block;
    let slot = this_leg.phase;
    let words = block.kept_draws * GROUPS * GROUP_PACKS;
    var at = (this_leg.first_draw + index / PAIRS) * SPAN;
    if index >= this_leg.draws * PAIRS {
        return;
    }
    let end = min(at + SPAN, words);
    let pair = vec2u(load_pairs(2u * (index % PAIRS)), load_pairs(2u * (index % PAIRS) + 1u));
    // Byte b of entry k counts bit 8b + k.
    var bytes: array<u32, 8>;
    while at < end {
        let pack = at % GROUP_PACKS;
        let group = at / GROUP_PACKS % GROUPS;
        let draw = at / (GROUP_PACKS * GROUPS);
        let origin = kept_sheet(draw, group, slot) * SHEET_WORDS + pack;
        var differing = load_states(origin + pair.x * GROUP_PACKS);
        if pair.y < MIRROR {
            differing ^= load_states(origin + pair.y * GROUP_PACKS);
        } else if pair.y != UNMIRRORED {
            let counter = counter_at(block, block.skipped + (draw + 1u) * block.thin, pair.y ^ MIRROR);
            differing ^= keyed_state(load_columns(column_of(group, slot, pack) + 1u).xy, counter).x;
        }
        differing &= load_columns(column_of(group, slot, pack) + 2u).y & block.moving;
        for (var bit = 0u; bit < 8u; bit++) {
            bytes[bit] += (differing >> bit) & 0x01010101u;
        }
        tally.y++;
        at++;
        if at >= end {
            break;
        }
    }
    for (var bit = 0u; bit < 32u; bit++) {
        add_counts(32u * (slot * PAIRS + index % PAIRS) + bit, (bytes[bit % 8u] >> (bit / 8u * 8u)) & 255u);
    }
    report_work(thread);
}
