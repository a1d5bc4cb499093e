// Swendsen-Wang, for `lattice.wgsl`. Twin of `lattice/cpu/cluster.rs`.
// The spins' own file defines `link`, `toss_coins` and `turned`.
//
// A *node* is one spin of a pack: its word's number by row and x, times NODE_BITS, plus its bit. Its
// label is an earlier node of its cluster or, for the earliest, itself; and below that, a coin. A
// cluster turns by the coin of its earliest node, so no race changes the result.

const PACK_WORDS = ROWS * WIDTH;
// Links that cross from one tile to the next plant no trees, which keeps every tree shallow.
const TILE_BITS = 5u;

// Fills `links`: for each word, the links in the directions that it owns, and then its coins.
@compute @workgroup_size(WORKGROUP_SIZE)
fn draw_links(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let strip = strip_at(workgroup_index(id), thread, LAYERS);
    if strip.exists && this_leg.draws > 0u {
        draw_strip_links(strip);
    }
    add_tally(strip, thread);
}

fn draw_strip_links(strip: Strip) {
    rule[0] = rule_at(strip.sheet, CLASSES);
    pcg = load_streams(strip.index);
    for (var row = strip.first_row; row < strip.end_row; row++) {
        for (var x = strip.even_x; x < min(strip.even_x + 2u, WIDTH); x++) {
            let spin = load_spins(address(strip.origin, row, x));
            var drawn: array<u32, 3>;
            for (var direction = 0u; direction < OWNED; direction++) {
                let other = owned_neighbour(strip.origin, row, x, direction);
                drawn[direction] = link(spin, other.x, other.y & live_bits(strip, row, x));
            }
            let pack = strip.sheet * GROUP_PACKS + strip.pack;
            store_links(pack * PACK_WORDS + row * WIDTH + x, vec4u(drawn[0], drawn[1], drawn[2], toss_coins()));
        }
        tally.y++;
    }
    store_streams(strip.index, pcg);
}

// The word that one invocation of the other stages owns.
struct Word {
    exists: bool,
    // Among the packs of all sheets.
    pack: u32,
    number: u32,
    row: u32,
    x: u32,
}

fn word_at(id: vec3u, thread: u32) -> Word {
    let index = workgroup_index(id) * LABEL_WORKGROUP_SIZE + thread;
    let exists = index < GROUPS * LAYERS * GROUP_PACKS * PACK_WORDS && this_leg.draws > 0u;
    return Word(exists, index / PACK_WORDS, index % PACK_WORDS, index % PACK_WORDS / WIDTH, index % WIDTH);
}

// Labels lie by bit and then word, so that neighbouring invocations read neighbouring labels.
fn label_address(word: Word, node: u32) -> u32 {
    return (word.pack * NODE_BITS + node % NODE_BITS) * PACK_WORDS + node / NODE_BITS;
}

fn links_of(word: Word, number: u32) -> vec4u {
    return load_links(word.pack * PACK_WORDS + number);
}

// The first link of each spin that leads to the same bit of an earlier word in its tile.
struct Trees {
    links: vec3u,
    parents: vec3u,
}

fn trees_of(word: Word, drawn: vec4u) -> Trees {
    var links: array<u32, 3>;
    var parents: array<u32, 3>;
    var taken = 0u;
    for (var turn = 0u; turn < OWNED; turn++) {
        // Along x last, since neighbouring invocations run together, and rows one after another.
        let direction = (turn + 1u) % OWNED;
        let way = reach(word.row, word.x, steps_of(word.x, direction));
        parents[direction] = way.rows.x * WIDTH + way.x;
        let is_near = ((way.x ^ word.x) | (way.rows.x ^ word.row)) >> TILE_BITS == 0u;
        let is_plain = is_near && way.turns.x == 0u && parents[direction] < word.number;
        links[direction] = select(0u, drawn[direction] & ~way.far_bits & ~taken, is_plain);
        taken |= links[direction];
    }
    return Trees(vec3u(links[0], links[1], links[2]), vec3u(parents[0], parents[1], parents[2]));
}

// The last two tallies count the workgroups that ran, and the invocations that were cut short.
fn report(thread: u32, is_done: bool) {
    if (thread == 0u && this_leg.draws > 0u) || !is_done {
        atomicAdd(&tallies[4u * GROUPS * LAYERS + u32(!is_done)], 1u);
    }
}

@compute @workgroup_size(LABEL_WORKGROUP_SIZE)
fn plant(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let word = word_at(id, thread);
    if word.exists {
        let drawn = links_of(word, word.number);
        let trees = trees_of(word, drawn);
        for (var bit = 0u; bit < NODE_BITS; bit++) {
            let is_linked = (trees.links & vec3u(1u << bit)) != vec3u();
            let parent = select(select(select(word.number, trees.parents.z, is_linked.z), trees.parents.y, is_linked.y), trees.parents.x, is_linked.x);
            let coin = (drawn.w >> bit) & ((1u << COIN_BITS) - 1u);
            store_labels(label_address(word, word.number * NODE_BITS + bit), ((parent * NODE_BITS + bit) << COIN_BITS) | coin);
        }
    }
    report(thread, true);
}

// The label of the node that a label leads to.
fn hop(word: Word, label: u32) -> u32 {
    return load_labels(label_address(word, label >> COIN_BITS));
}

// The label of the root of a node's tree. All lanes make the first hops together, and few need more.
// Loops are tested at both ends, as in `decide_flips`.
fn find(word: Word, node: u32) -> u32 {
    var label = hop(word, hop(word, hop(word, node << COIN_BITS)));
    var next = hop(word, label);
    while next != label {
        label = next;
        next = hop(word, label);
        if next == label {
            break;
        }
    }
    return label;
}

// Hangs an ancestor of one node under an earlier ancestor of the other. If it had a parent, that is united in turn.
fn unite(word: Word, first: u32, second: u32) {
    var labels = vec2u(first, second) << vec2u(COIN_BITS);
    loop {
        labels = vec2u(hop(word, hop(word, labels.x)), hop(word, hop(word, labels.y)));
        let earlier = min(labels.x, labels.y);
        let later = max(labels.x, labels.y) >> COIN_BITS;
        if earlier >> COIN_BITS == later {
            break;
        }
        labels = vec2u(earlier, lower_labels(label_address(word, later), earlier));
        if labels.y >> COIN_BITS == later {
            break;
        }
    }
}

@compute @workgroup_size(LABEL_WORKGROUP_SIZE)
fn merge(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let word = word_at(id, thread);
    var left = 0u;
    if word.exists {
        let drawn = links_of(word, word.number);
        let trees = trees_of(word, drawn);
        let above = links_of(word, max(word.number, WIDTH) - WIDTH);
        for (var direction = 0u; direction < OWNED; direction++) {
            let way = reach(word.row, word.x, steps_of(word.x, direction));
            var links = drawn[direction] & ~trees.links[direction];
            // A link is idle if the other three sides of its plaquette are links too.
            if !IS_HONEYCOMB && OWNED > 1u && direction != 1u && place_of(word.row).x > 0u {
                links &= ~(drawn.y & above[direction] & links_of(word, trees.parents[direction]).y);
            }
            while links != 0u {
                let bit = firstTrailingBit(links);
                let is_far = ((way.far_bits >> bit) & 1u) == 1u;
                let other = select(way.rows.x, way.rows.y, is_far) * WIDTH + way.x;
                let other_bit = (bit + select(way.turns.x, way.turns.y, is_far)) % NODE_BITS;
                unite(word, word.number * NODE_BITS + bit, other * NODE_BITS + other_bit);
                links &= links - 1u;
                if links == 0u {
                    break;
                }
            }
            left |= links;
        }
    }
    report(thread, left == 0u);
}

@compute @workgroup_size(LABEL_WORKGROUP_SIZE)
fn turn(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let word = word_at(id, thread);
    var bit = 0u;
    if word.exists {
        var coins = 0u;
        loop {
            let node = word.number * NODE_BITS + bit;
            let root = find(word, node);
            // Later nodes that lead here now reach their root in one more step.
            store_labels(label_address(word, node), root);
            coins |= (root & ((1u << COIN_BITS) - 1u)) << bit;
            bit++;
            if bit == NODE_BITS {
                break;
            }
        }
        let at = address(word.pack / GROUP_PACKS * SHEET_WORDS + word.pack % GROUP_PACKS, word.row, word.x);
        store_spins(at, turned(load_spins(at), coins));
    }
    report(thread, bit == NODE_BITS || !word.exists);
}
