// Sweeps lattices one colour at a time. Twin of `lattice/cpu/sheet.rs`.
// `lattice/layout.rs` explains the layout; `lattice/gpu/shader.rs` writes the constants in capitals and
// declares the tables. The spins' own file (`ising.wgsl`, ...) defines `propose` and `measure`.

// Per sheet, in two words each: accepted flips, and rows finished.
@group(0) @binding(1) var<storage, read_write> tallies: array<atomic<u32>>;
@group(0) @binding(2) var<storage, read_write> records: array<atomic<u32>>;
// Per chain: the first two words of its record, for `exchange.wgsl`.
@group(0) @binding(3) var<storage, read_write> terms: array<atomic<u32>>;

const LINE = COLUMNS * GROUP_PACKS;
const ROWS = SLAB_HEIGHT * DEPTH;
const SHEET_WORDS = 2u * ROWS * LINE;
const GROUP_CHAINS = GROUP_PACKS * PACK_CHAINS;
const SHEET_RECORD = GROUP_CHAINS * RECORD;

var<workgroup> totals: array<atomic<i32>, SHEET_RECORD>;
var<workgroup> shared_tally: array<atomic<u32>, 2>;
var<private> tally: vec2u;
// The sheet's thresholds by class: see `lattice/rules.rs`.
var<private> rule: array<vec2u, CLASSES>;

// The words that one invocation owns: some rows of one column of one pack, at even and odd x.
struct Strip {
    exists: bool,
    index: u32,
    sheet: u32,
    // The pack's place in its group, and its first word.
    pack: u32,
    origin: u32,
    even_x: u32,
    first_row: u32,
    end_row: u32,
    // The bits that belong to chains of the run, and those of them whose flips this shard counts.
    live: u32,
    own: u32,
}

// `layers` says how many of each group's sheets have workgroups.
fn strip_at(workgroup: u32, thread: u32, layers: u32) -> Strip {
    let group = workgroup / SHEET_TILES / layers;
    let in_sheet = workgroup % SHEET_TILES * WORKGROUP_SIZE + thread;
    var strip: Strip;
    strip.exists = in_sheet < SHEET_STRIPS;
    strip.sheet = group * LAYERS + workgroup / SHEET_TILES % layers;
    strip.index = strip.sheet * SHEET_STRIPS + in_sheet;
    strip.pack = in_sheet % GROUP_PACKS;
    strip.origin = strip.sheet * SHEET_WORDS + strip.pack;
    strip.even_x = 2u * (in_sheet / GROUP_PACKS % COLUMNS);
    strip.first_row = in_sheet / LINE * STRIP_ROWS;
    strip.end_row = min(strip.first_row + STRIP_ROWS, ROWS);
    let pack = group * GROUP_PACKS + strip.pack;
    strip.live = select(select(0u, LAST_PACK_BITS, pack + 1u == PACKS), ~0u, pack + 1u < PACKS);
    strip.own = select(~0u, FIRST_OWN_BITS, pack == 0u) & select(~0u, LAST_OWN_BITS, pack + 1u == PACKS);
    return strip;
}

// Each temperature has its classes' thresholds, and then that of a cluster's links.
fn rule_at(sheet: u32, entry: u32) -> vec2u {
    return load_rules(sheet % LAYERS / REPLICAS * (CLASSES + 1u) + entry).xy;
}

fn choose(mask: u32, if_set: u32, if_clear: u32) -> u32 {
    return if_clear ^ (mask & (if_set ^ if_clear));
}

fn address(origin: u32, row: u32, x: u32) -> u32 {
    return origin + (2u * row + (x & 1u)) * LINE + (x >> 1u) * GROUP_PACKS;
}

// A row's y in its slab, and its z.
fn place_of(row: u32) -> vec2u {
    return select(vec2u(row % SLAB_HEIGHT, row / SLAB_HEIGHT), vec2u(row, 0u), DEPTH == 1u);
}

// The last strips may be short.
fn has_row(row: u32) -> bool {
    return ROWS % STRIP_ROWS == 0u || row < ROWS;
}

// Short slabs lack the last rows, and an odd width the last column's odd x.
fn live_bits(strip: Strip, row: u32, x: u32) -> u32 {
    let slabs = select(LONG_BITS, ~0u, LONG_BITS == ~0u || place_of(row).x < SHORT_HEIGHT);
    return select(0u, strip.live & slabs, has_row(row) && (WIDTH % 2u == 0u || x < WIDTH));
}

fn colour_of(row: u32, x: u32) -> u32 {
    let place = place_of(row);
    let seams = vec3u(SEAM_X, SEAM_Y, SEAM_Z);
    let at_seam = (vec3u(x, place) == seams) & (seams != vec3u(~0u));
    let classes = select(place & vec2u(1u), vec2u(2u), at_seam.yz);
    let colours = select(select(EVEN_COLOURS, ODD_COLOURS, (x & 1u) == 1u), SEAM_COLOURS, at_seam.x);
    return (colours >> (COLOUR_BITS * (3u * classes.y + classes.x))) & ((1u << COLOUR_BITS) - 1u);
}

// Where a word finds its neighbours in one direction. Twin of `Reach` in `lattice/layout.rs`.
struct Reach {
    x: u32,
    // Near and far: the row, and the turn to the right that brings its bits into place.
    rows: vec2u,
    turns: vec2u,
    far_bits: u32,
    present: u32,
    has_far: bool,
}

fn steps_of(x: u32, direction: u32) -> vec3i {
    let entry = 2u * direction + select(0u, 12u * (x & 1u), IS_HONEYCOMB);
    return vec3i((vec3u(STEPS_X, STEPS_Y, STEPS_Z) >> vec3u(entry)) & vec3u(3u)) - vec3i(1);
}

fn reach(row: u32, x: u32, steps: vec3i) -> Reach {
    let here = vec3u(x, place_of(row));
    let last = vec3u(WIDTH, SLAB_HEIGHT, DEPTH) - vec3u(1u);
    let wraps = ((steps < vec3i()) & (here == vec3u())) | ((steps > vec3i()) & (here == last));
    let there = select(here + bitcast<vec3u>(steps), select(vec3u(), last, steps < vec3i()), wraps);

    let is_up = steps.y < 0;
    let turn = select(SLAB_BITS, 32u - SLAB_BITS, is_up) & 31u;
    let at_end = select(steps.y > 0 && here.y + 1u == SHORT_HEIGHT, wraps.y, is_up);
    let top = select(row - here.y, there.z * SLAB_HEIGHT, steps.z != 0);
    let edge = select(0u, rotate_right(FIRST_SLAB, select(turn, 0u, is_up)), at_end && !WRAPS_Y);
    return Reach(
        there.x,
        vec2u(top + there.y, top + select(0u, SHORT_HEIGHT - 1u, is_up)),
        vec2u(select(0u, turn, wraps.y), turn),
        select(0u, rotate_right(~LONG_BITS, select(0u, turn, is_up)), at_end),
        select(~edge, 0u, (wraps.x && !WRAPS_X) || (wraps.z && !WRAPS_Z)),
        LONG_BITS != ~0u && steps.y != 0,
    );
}

// A word's neighbours in one direction, and the bits that have one.
fn neighbour_at(origin: u32, way: Reach) -> vec2u {
    var word = rotate_right(load_spins(address(origin, way.rows.x, way.x)), way.turns.x);
    if way.has_far {
        word = choose(way.far_bits, rotate_right(load_spins(address(origin, way.rows.y, way.x)), way.turns.y), word);
    }
    return vec2u(word, way.present);
}

fn neighbour(origin: u32, row: u32, x: u32, direction: u32) -> vec2u {
    return neighbour_at(origin, reach(row, x, steps_of(x, direction)));
}

// The same for the bonds that the word owns, so that each bond is met once.
fn owned_neighbour(origin: u32, row: u32, x: u32, direction: u32) -> vec2u {
    return neighbour(origin, row, x, direction) & vec2u(~0u, select(~0u, 0u, IS_HONEYCOMB && direction + (x & 1u) == 2u));
}

fn update(strip: Strip, colour: u32) {
    var row = strip.first_row;
    var x = strip.even_x + u32(colour_of(row, strip.even_x) != colour);
    // On a checkerboard, the words above and beside a site were beside and below the one before it.
    var above = vec2u();
    var beside = 0u;
    if SLIDES {
        above = neighbour(strip.origin, row, x, 1u);
        beside = load_spins(address(strip.origin, row, x ^ 1u));
    }
    // Tested at the end, because software drivers run a loop's body once more to find it finished.
    // All strips make as many rounds: old lavapipe spoils the results of those that leave such a loop early.
    loop {
        let has_colour = (COLOURS == 2u && WIDTH % 2u == 0u) || (x < WIDTH && colour_of(row, x) == colour);
        if has_colour && has_row(row) {
            var around: array<vec2u, NEIGHBOURS>;
            for (var direction = 0u; direction < NEIGHBOURS; direction++) {
                if !SLIDES || (direction > 1u && direction != OWNED) {
                    around[direction] = neighbour(strip.origin, row, x, direction);
                }
            }
            if SLIDES {
                let is_odd = (x & 1u) == 1u;
                let across = neighbour_at(strip.origin, reach(row, x, vec3i(select(-1, 1, is_odd), 0, 0)));
                around[0] = select(across, vec2u(beside, ~0u), is_odd);
                around[OWNED] = select(vec2u(beside, ~0u), across, is_odd);
                around[1] = above;
                above = vec2u(beside, ~0u);
                beside = around[(OWNED + 1u) % NEIGHBOURS].x;
            }
            let at = address(strip.origin, row, x);
            let spin = load_spins(at);
            let moved = propose(strip, row, x, spin, around);
            store_spins(at, moved);
            let changed = (spin ^ moved) & strip.own;
            tally.x += select(u32(changed != 0u), countOneBits(changed), IS_PACKED);
        }
        tally.y += u32(has_row(row));
        row++;
        x = select(strip.even_x + u32(colour_of(row, strip.even_x) != colour), x ^ 1u, SLIDES);
        if row == strip.first_row + STRIP_ROWS {
            break;
        }
    }
}

fn add_to_record(strip: Strip, chain: u32, word: u32, value: i32) {
    atomicAdd(&totals[(strip.pack * PACK_CHAINS + chain) * RECORD + word], value);
}

fn flush(index: u32, total: i32) {
    let low = bitcast<u32>(total);
    if IS_WIDE {
        let carries = atomicAdd(&records[2u * index], low) > ~low;
        atomicAdd(&records[2u * index + 1u], u32(carries) - u32(total < 0));
    } else {
        atomicAdd(&records[index], low);
    }
}

// The whole workgroup calls this.
fn add_tally(strip: Strip, thread: u32) {
    atomicAdd(&shared_tally[0], tally.x);
    atomicAdd(&shared_tally[1], tally.y);
    workgroupBarrier();
    if thread < 2u {
        let total = atomicLoad(&shared_tally[thread]);
        let at = 4u * strip.sheet + 2u * thread;
        if atomicAdd(&tallies[at], total) > ~total {
            atomicAdd(&tallies[at + 1u], 1u);
        }
    }
}

// A step of `leg` is one colour. A sheet that fits in one workgroup makes many steps per dispatch;
// a larger one gets a dispatch per step, since workgroups cannot wait for each other.
fn run(workgroup: u32, thread: u32, sweeps: bool, measures: bool) {
    let strip = strip_at(workgroup, thread, select(LAYERS, REPORTED_LAYERS, measures));
    for (var entry = 0u; entry < CLASSES; entry++) {
        rule[entry] = select(rule_at(strip.sheet, entry), ONLY_RULE[entry], HAS_ONLY_RULE);
    }
    if strip.exists && sweeps {
        pcg = load_streams(strip.index);
    }

    let leg = this_leg;
    for (var draw = leg.first_draw; draw < leg.first_draw + leg.draws; draw++) {
        if sweeps {
            for (var step = 0u; step < leg.steps; step++) {
                if strip.exists {
                    update(strip, (leg.phase + step) % COLOURS);
                }
                if SHEET_TILES == 1u {
                    share_spins();
                }
            }
        }
        if measures {
            if strip.exists {
                measure(strip, true);
            }
            workgroupBarrier();
            let first = (draw * GROUPS * REPORTED_LAYERS + workgroup / SHEET_TILES) * SHEET_RECORD;
            for (var word = thread; word < SHEET_RECORD; word += WORKGROUP_SIZE) {
                flush(first + word, atomicExchange(&totals[word], 0));
            }
            workgroupBarrier();
            share_spins();
        }
    }

    if strip.exists && sweeps {
        store_streams(strip.index, pcg);
    }
    add_tally(strip, thread);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn sweep(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    run(workgroup_index(id), thread, true, false);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn record(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    run(workgroup_index(id), thread, FUSES, true);
}

// Measures no more than a swap or a mirror needs.
@compute @workgroup_size(WORKGROUP_SIZE)
fn weigh(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let strip = strip_at(workgroup_index(id), thread, LAYERS);
    if strip.exists && this_leg.draws > 0u {
        measure(strip, false);
    }
    add_tally(strip, thread);
    for (var term = thread; term < 2u * GROUP_CHAINS; term += WORKGROUP_SIZE) {
        let total = atomicLoad(&totals[term / 2u * RECORD + term % 2u]);
        atomicAdd(&terms[2u * strip.sheet * GROUP_CHAINS + term], bitcast<u32>(total));
    }
}
