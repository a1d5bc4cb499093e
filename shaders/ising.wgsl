// Checkerboard updates of 2D Ising lattices, 32 spins to a word. Twin of `lattice/cpu.rs`.
// `lattice/layout.rs` explains the layout; `lattice/gpu.rs` writes the constants in capitals,
// and declares the tables `spins`, `streams` and `waves`.

struct Thresholds {
    // A flip's probability by the number of opposed neighbours: its first PLANES bits, then 32 more.
    leading: array<vec4u, 2>,
    trailing: array<vec4u, 2>,
}

@group(0) @binding(1) var<uniform> thresholds: Thresholds;
// Per strip: accepted flips, and rows finished.
@group(0) @binding(2) var<storage, read_write> tallies: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> records: array<atomic<i32>>;

const LINE = COLUMNS * GROUP_PACKS;
const RECORD_WORDS = 4u * GROUP_PACKS * PACK_CHAINS;

var<workgroup> totals: array<atomic<i32>, RECORD_WORDS>;
var<private> tally: vec2u;
// Read once, because some drivers would read the uniform again for every word.
var<private> rule: Thresholds;

// The words that one invocation owns: some rows of one column of one pack, in both colours.
struct Strip {
    group: u32,
    place: u32,
    first_row: u32,
    end_row: u32,
    // The bits that belong to chains of the run.
    live: u32,
    // Those of them whose flips this shard counts.
    own: u32,
}

fn choose(mask: u32, if_set: u32, if_clear: u32) -> u32 {
    return if_clear ^ (mask & (if_set ^ if_clear));
}

fn address(strip: Strip, colour: u32, row: u32, place: u32) -> u32 {
    return ((2u * strip.group + colour) * ROWS + row) * LINE + place;
}

fn word_at(strip: Strip, colour: u32, row: u32) -> u32 {
    return load_spins(address(strip, colour, row, strip.place));
}

// Short slabs lack the last two rows.
fn live_bits(strip: Strip, row: u32) -> u32 {
    return strip.live & select(~0u, LONG_SLABS, row + 2u >= ROWS);
}

// A site's neighbours, which move down the other colour's column.
struct Window {
    above: u32,
    beside: u32,
    across: u32,
    below: u32,
    // The next slab's first row, which lies below each slab's last.
    seam: u32,
}

// The window just before the strip's first row.
fn open_window(strip: Strip, other: u32) -> Window {
    let at_top = strip.first_row == 0u;
    var previous = word_at(strip, other, select(strip.first_row, ROWS, at_top) - 1u);
    if LONG_SLABS != ~0u {
        let short_last = word_at(strip, other, max(ROWS, 3u) - 3u);
        previous = choose(select(~0u, LONG_SLABS, at_top), previous, short_last);
    }
    var window: Window;
    window.beside = rotate_right(previous, select(0u, 32u - PACK_CHAINS, at_top));
    window.below = word_at(strip, other, strip.first_row);
    var top = window.below;
    if STRIP_ROWS < ROWS {
        top = word_at(strip, other, 0u);
    }
    window.seam = rotate_right(top, PACK_CHAINS);
    return window;
}

fn slide(window: Window, strip: Strip, other: u32, row: u32) -> Window {
    let is_odd_site = ((row + other) & 1u) == 0u;
    let shifted = strip.place + select(LINE - GROUP_PACKS, GROUP_PACKS, is_odd_site);
    let across = load_spins(address(strip, other, row, shifted - select(0u, LINE, shifted >= LINE)));
    let at_seam = select(select(0u, ~LONG_SLABS, row + 3u == ROWS), ~0u, row + 1u == ROWS);
    let below = choose(at_seam, window.seam, word_at(strip, other, min(row + 1u, ROWS - 1u)));
    return Window(window.beside, window.below, across, below, window.seam);
}

// The number of opposed neighbours of each spin, as bits of value 1, 2 and 4.
fn count_opposed(spin: u32, window: Window) -> vec3u {
    let a = spin ^ window.above;
    let b = spin ^ window.below;
    let c = spin ^ window.beside;
    let d = spin ^ window.across;
    return vec3u(a ^ b ^ c ^ d, (a & b) ^ (c & d) ^ ((a ^ b) & (c ^ d)), a & b & c & d);
}

// Each spin tosses coins until one comes up heads, and flips if that binary digit of its
// probability is 1. A random word tosses for all 32, and the few left over finish singly.
fn decide_flips(opposed: vec3u, live: u32) -> u32 {
    let up_to_three = vec4u(
        ~(opposed.x | opposed.y | opposed.z),
        opposed.x & ~opposed.y,
        ~opposed.x & opposed.y,
        opposed.x & opposed.y,
    );
    var flips = 0u;
    var undecided = live;
    for (var plane = 0u; plane < PLANES; plane++) {
        let bit = 1u << (PLANES - 1u - plane);
        let chosen = select(vec4u(), up_to_three, (rule.leading[0] & vec4u(bit)) != vec4u());
        let four = select(0u, opposed.z, (rule.leading[1].x & bit) != 0u);
        let decided = undecided & random_word();
        flips |= decided & (chosen.x | chosen.y | chosen.z | chosen.w | four);
        undecided ^= decided;
    }
    // Tested at the end, because software drivers run a loop's body once more to find it finished.
    loop {
        let lowest = undecided & (0u - undecided);
        let chosen = select(vec4u(), rule.trailing[0], (up_to_three & vec4u(lowest)) != vec4u());
        let four = select(0u, rule.trailing[1].x, (opposed.z & lowest) != 0u);
        let before = pcg;
        flips |= select(0u, lowest, random_word() < (chosen.x | chosen.y | chosen.z | chosen.w | four));
        pcg = select(before, pcg, undecided != 0u);
        undecided ^= lowest;
        if undecided == 0u {
            break;
        }
    }
    return flips;
}

fn update(strip: Strip, colour: u32) {
    var window = open_window(strip, 1u - colour);
    var row = strip.first_row;
    loop {
        window = slide(window, strip, 1u - colour, row);
        let spin = word_at(strip, colour, row);
        let flips = decide_flips(count_opposed(spin, window), live_bits(strip, row));
        store_spins(address(strip, colour, row, strip.place), spin ^ flips);
        tally += vec2u(countOneBits(flips & strip.own), 1u);
        row++;
        if row == strip.end_row {
            break;
        }
    }
}

// Adds the strip's share of each of its chains' records to the workgroup's totals.
fn measure(strip: Strip) {
    // Bit-sliced counters of opposed bonds, up spins at even x, and up spins at odd x.
    var counters: array<vec3u, COUNTER_PLANES>;
    var window = open_window(strip, 1u);
    for (var row = strip.first_row; row < strip.end_row; row++) {
        window = slide(window, strip, 1u, row);
        let spin = word_at(strip, 0u, row);
        let live = live_bits(strip, row);
        let opposed = count_opposed(spin, window) & vec3u(live);
        let ups = vec2u(spin, window.beside) & vec2u(live);
        var addend = vec3u(opposed.x, select(ups, ups.yx, (row & 1u) == 1u));
        var carry = vec3u();
        for (var plane = 0u; plane < COUNTER_PLANES; plane++) {
            let partial = counters[plane] ^ addend;
            let next_carry = (counters[plane] & addend) | (partial & carry);
            counters[plane] = partial ^ carry;
            carry = next_carry;
            addend = vec3u(select(select(0u, opposed.z, plane == 1u), opposed.y, plane == 0u), 0u, 0u);
        }
        tally.y++;
    }

    let wave = bitcast<vec4i>(load_waves(strip.place / GROUP_PACKS));
    for (var chain = 0u; chain < PACK_CHAINS; chain++) {
        var count = vec3i();
        for (var plane = 0u; plane < COUNTER_PLANES; plane++) {
            count += vec3i(countOneBits(counters[plane] & vec3u(FIRST_CHAIN << chain)) << vec3u(plane));
        }
        let mode = (count.y * wave.xy + count.z * wave.zw + vec2i((1i << WAVE_SHIFT) / 2)) >> vec2u(WAVE_SHIFT);
        let record = 4u * (strip.place % GROUP_PACKS * PACK_CHAINS + chain);
        atomicAdd(&totals[record], count.x);
        atomicAdd(&totals[record + 1u], count.y + count.z);
        atomicAdd(&totals[record + 2u], mode.x);
        atomicAdd(&totals[record + 3u], mode.y);
    }
}

// A step of `leg` is one colour. A group of lattices that fits in one workgroup makes many steps
// per dispatch; a larger one gets a dispatch per step, since workgroups cannot wait for each other.
fn run(workgroup: u32, thread: u32, measures: bool) {
    let group = workgroup / GROUP_TILES;
    let in_group = workgroup % GROUP_TILES * WORKGROUP_SIZE + thread;
    let exists = group < GROUPS && in_group < GROUP_STRIPS;
    let index = group * GROUP_STRIPS + in_group;
    let first_row = in_group / LINE * STRIP_ROWS;
    let pack = group * GROUP_PACKS + in_group % GROUP_PACKS;
    let live = select(select(0u, LAST_PACK_BITS, pack + 1u == PACKS), ~0u, pack + 1u < PACKS);
    let own = select(~0u, FIRST_OWN_BITS, pack == 0u) & select(~0u, LAST_OWN_BITS, pack + 1u == PACKS);
    let strip = Strip(group, in_group % LINE, first_row, min(first_row + STRIP_ROWS, ROWS), live, own);
    rule = thresholds;
    if exists {
        pcg = load_streams(index);
    }

    let leg = this_leg;
    for (var draw = leg.first_draw; draw < leg.first_draw + leg.draws; draw++) {
        for (var step = 0u; step < leg.steps; step++) {
            if exists {
                update(strip, (leg.phase + step) & 1u);
            }
            if GROUP_TILES == 1u {
                share_spins();
            }
        }
        if measures {
            if exists {
                measure(strip);
            }
            workgroupBarrier();
            for (var word = thread; word < RECORD_WORDS && group < GROUPS; word += WORKGROUP_SIZE) {
                atomicAdd(&records[(draw * GROUPS + group) * RECORD_WORDS + word], atomicExchange(&totals[word], 0));
            }
            workgroupBarrier();
            share_spins();
        }
    }

    if exists {
        store_streams(index, pcg);
        atomicAdd(&tallies[2u * index], tally.x);
        atomicAdd(&tallies[2u * index + 1u], tally.y);
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn sweep(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u, @builtin(local_invocation_index) thread: u32) {
    run(workgroup_index(id, count), thread, false);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn sweep_and_measure(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u, @builtin(local_invocation_index) thread: u32) {
    run(workgroup_index(id, count), thread, true);
}
