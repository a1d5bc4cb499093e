// Sweeps a graph one colour at a time. An invocation updates one node in 32 chains: the bits of a word.
// Twin of `boltzmann/cpu/node.rs`. `boltzmann/gpu/tiling.rs` writes the constants in capitals and declares the tables.
//
// `states` is by sheet, node, then pack, so that neighbouring invocations share their reads of `nodes` and `links`.

// What a block of sweeps does. Twin of `Block` in `boltzmann/gpu/mod.rs`.
struct Block {
    // The number of the sweep in which step 0 lies. The block begins `skipped` sweeps later.
    first_sweep: vec2u,
    skipped: u32,
    thin: u32,
    // See `boltzmann/acceptance.rs`.
    floor: f32,
    added: f32,
    ceiling: f32,
    is_scheduled: u32,
    // The draws to keep in the sheets that follow the live ones.
    kept_draws: u32,
    shift: u32,
    // The bits of the chains that move and are counted.
    moving: u32,
    padding: u32,
}

@group(0) @binding(1) var<uniform> this_block: Block;
// Per sheet and thread: accepted flips, and nodes and links finished.
@group(0) @binding(2) var<storage, read_write> tallies: array<atomic<u32>>;

const SHEET_WORDS = NODES * GROUP_PACKS;
const ROWS = WORKGROUP_SIZE / GROUP_PACKS;
const CLAMPED = 1u << 31u;

// A value for each of a word's chains.
alias Pack = array<vec4i, 8>;

var<private> tally: vec2u;
// Where the threads that share a node's links add up their parts.
var<workgroup> shared_fields: array<atomic<i32>, select(1u, 16u * WORKGROUP_SIZE, SPLITS)>;

fn bits_of(word: u32, quad: u32) -> vec4<bool> {
    return (vec4u(word) & (vec4u(1u, 2u, 4u, 8u) << vec4u(4u * quad))) != vec4u();
}

// Narrow fields share a word: one multiplication then adds a weight to several chains.
const FIELD_QUADS = FIELD_BITS / 4u;
const FIELD_MASK = ~0u >> (32u - FIELD_BITS);
const ONES = ~0u / FIELD_MASK;
const HALF = 1u << (FIELD_BITS - 1u);

fn share_of(word: u32, weight: u32, quad: u32) -> vec4u {
    if FIELD_BITS == 32u {
        return select(vec4u(), vec4u(weight), bits_of(word, quad));
    }
    return ((vec4u(word) >> (vec4u(0u, 1u, 2u, 3u) + 4u * quad)) & vec4u(ONES)) * weight;
}

// The quanta that setting a node costs, from every `stride`-th pair of links to nodes before `limit`.
fn field(origin: u32, bias: u32, first_pair: u32, end_pair: u32, stride: u32, limit: u32) -> Pack {
    // With half their range added, the fields end up positive, and so borrow nothing from each other.
    var sums: array<vec4u, FIELD_QUADS>;
    for (var quad = 0u; quad < FIELD_QUADS; quad++) {
        sums[quad] = vec4u((bias + HALF) * ONES);
    }
    var pair = first_pair;
    // Tested at both ends: old lavapipe spoils the sums of lanes that leave a loop's only exit early.
    while pair < end_pair {
        let links = load_links(pair);
        let words = vec2u(load_states(origin + links.x * GROUP_PACKS), load_states(origin + links.z * GROUP_PACKS));
        let weights = select(vec2u(), links.yw, links.xz < vec2u(limit));
        for (var quad = 0u; quad < FIELD_QUADS; quad++) {
            sums[quad] += share_of(words.x, weights.x, quad) + share_of(words.y, weights.y, quad);
        }
        tally.y++;
        pair += stride;
        if pair >= end_pair {
            break;
        }
    }
    var fields: Pack;
    for (var quad = 0u; quad < 8u; quad++) {
        let shift = quad / FIELD_QUADS * FIELD_BITS;
        fields[quad] = bitcast<vec4i>(((sums[quad % FIELD_QUADS] >> vec4u(shift)) & vec4u(FIELD_MASK)) - HALF);
    }
    return fields;
}

fn flips_in(quad: u32, word: u32, fields: vec4i, slope: f32, block: Block) -> vec4u {
    let changes = select(fields, -fields, bits_of(word, quad));
    let odds = exp2(clamp(vec4f(changes) * slope, vec4f(block.floor), vec4f(f32(MAX_COST)))) + block.added;
    let random = vec4u(random_word(), random_word(), random_word(), random_word());
    let is_flipped = (vec4f(vec4i(random >> vec4u(1u))) + 0.5) * odds < vec4f(block.ceiling * 0x1p31f);
    return select(vec4u(), vec4u(1u, 2u, 4u, 8u) << vec4u(4u * quad), is_flipped);
}

// Written out, because drivers would not unroll so long a loop, and the fields would then leave the registers.
fn flips_of(word: u32, fields: Pack, slope: f32, block: Block) -> u32 {
    let flips = flips_in(0u, word, fields[0], slope, block) | flips_in(1u, word, fields[1], slope, block)
        | flips_in(2u, word, fields[2], slope, block) | flips_in(3u, word, fields[3], slope, block)
        | flips_in(4u, word, fields[4], slope, block) | flips_in(5u, word, fields[5], slope, block)
        | flips_in(6u, word, fields[6], slope, block) | flips_in(7u, word, fields[7], slope, block);
    return flips.x | flips.y | flips.z | flips.w;
}

// The counter that keys a node's random words, so many sweeps after the block's first.
fn counter_at(block: Block, sweep: u32, node: u32) -> vec2u {
    let low = block.first_sweep.x + sweep;
    let high = block.first_sweep.y + u32(low < sweep);
    return vec2u(low << NODE_BITS | node, high << NODE_BITS | low >> (32u - NODE_BITS));
}

// A draw's copy of a sheet.
fn kept_sheet(draw: u32, group: u32, slot: u32) -> u32 {
    return GROUPS * SLOTS + (draw * GROUPS + group) * REPORTED + slot;
}

// `column` indexes `columns`: a stream, that of the mirrors, and the bits of the own and the counted chains.
fn column_of(group: u32, slot: u32, pack: u32) -> u32 {
    return 3u * ((group * SLOTS + slot) * GROUP_PACKS + pack);
}

// A step of the leg is a pass: nodes of one colour, each shared by so many threads. A sheet with one
// workgroup makes many steps per dispatch; a larger one gets a dispatch per step.
@compute @workgroup_size(WORKGROUP_SIZE)
fn sweep(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let leg = this_leg;
    let block = this_block;
    let sheet = workgroup_index(id) % (GROUPS * SLOTS);
    let tile = workgroup_index(id) / (GROUPS * SLOTS);
    let slot = sheet % SLOTS;
    let pack = thread % GROUP_PACKS;
    let origin = sheet * SHEET_WORDS + pack;
    let stream = load_columns(column_of(sheet / SLOTS, slot, pack));
    let own = load_columns(column_of(sheet / SLOTS, slot, pack) + 2u).x;

    for (var step = leg.phase; step < leg.phase + leg.draws * leg.steps; step++) {
        let sweep = step / PASSES;
        let draw = (sweep - block.skipped) / block.thin;
        let is_kept = (sweep - block.skipped + 1u) % block.thin == 0u && draw < block.kept_draws && slot < REPORTED;
        let slope = bitcast<f32>(load_slopes(select(slot, draw, block.is_scheduled != 0u)));
        // The first node, the end, log₂ of the threads per node, and the nodes of a tile.
        let range = load_passes(step % PASSES);
        let part_bits = select(0u, range.z, SPLITS);
        let row = (thread / GROUP_PACKS) >> part_bits;
        let part = (thread / GROUP_PACKS) & ((1u << part_bits) - 1u);
        let end = min(range.y, range.x + (tile + 1u) * range.w);
        var first = range.x + tile * range.w;
        // Tested at the end, because software drivers run a loop's body once more to find it finished.
        loop {
            let node = first + row;
            // The first pair of links, the end, the bias, and the links to earlier nodes.
            let entry = load_nodes(min(node, NODES - 1u));
            let is_free = node < end && entry.w < CLAMPED;
            let bias = select(0u, entry.z, part == 0u);
            var fields = field(origin, bias, entry.x + part, select(0u, entry.y, is_free), 1u << part_bits, ~0u);
            if part_bits > 0u {
                join_parts(&fields, (row * GROUP_PACKS + pack) * 32u, part);
            }
            if node < end && part == 0u {
                var word = load_states(origin + node * GROUP_PACKS);
                if is_free {
                    pcg = vec4u(keyed_state(stream.xy, counter_at(block, sweep, node)), stream.zw);
                    let flips = flips_of(word, fields, slope, block) & block.moving;
                    word ^= flips;
                    store_states(origin + node * GROUP_PACKS, word);
                    tally += vec2u(countOneBits(flips & own), 1u);
                }
                if is_kept {
                    store_states(kept_sheet(draw, sheet / SLOTS, slot) * SHEET_WORDS + node * GROUP_PACKS + pack, word);
                }
            }
            first += ROWS >> part_bits;
            if first >= end {
                break;
            }
        }
        if FUSES {
            share_states();
        }
    }
    atomicAdd(&tallies[2u * (sheet * WORKGROUP_SIZE + thread)], tally.x);
    atomicAdd(&tallies[2u * (sheet * WORKGROUP_SIZE + thread) + 1u], tally.y);
}

// Leaves the sum of all parts in the first.
fn join_parts(fields: ptr<function, Pack>, first: u32, part: u32) {
    if SPLITS {
        for (var chain = 0u; chain < 32u; chain++) {
            atomicAdd(&shared_fields[first + chain], (*fields)[chain / 4u][chain % 4u]);
        }
        workgroupBarrier();
        if part == 0u {
            for (var quad = 0u; quad < 8u; quad++) {
                let at = first + 4u * quad;
                (*fields)[quad] = vec4i(take_shared(at), take_shared(at + 1u), take_shared(at + 2u), take_shared(at + 3u));
            }
        }
        workgroupBarrier();
    }
}

fn take_shared(index: u32) -> i32 {
    return atomicExchange(&shared_fields[index], 0);
}
