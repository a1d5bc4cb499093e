// Swaps whole states between neighbouring temperatures, or mirrors them. Twin of `exchange/cpu.rs`.
// `exchange/mod.rs` explains the structs; `exchange/gpu.rs` writes the constants and declares `states`.

struct Rung {
    slot: u32,
    shift: u32,
    weights: vec2i,
}

struct Seat {
    stream: vec4u,
    journeys: vec2u,
    own_chains: u32,
    moving: u32,
    accepted: u32,
    round_trips: u32,
    rounds: u32,
}

@group(0) @binding(1) var<storage, read_write> rungs: array<Rung>;
@group(0) @binding(2) var<storage, read_write> factors: array<u32>;
// By sheet, then pack.
@group(0) @binding(3) var<storage, read_write> seats: array<Seat>;
// By sheet, pack, then chain.
@group(0) @binding(4) var<storage, read_write> terms: array<vec2i>;

// Two neighbouring rungs of one replica of a group. A mirrored rung is its own neighbour.
struct Pair {
    rung: u32,
    // The sheets, hot and cold. At either end of the ladder, both may be the one that sits out this round.
    sheets: vec2u,
    exists: bool,
    moves: bool,
}

fn pair_at(index: u32) -> Pair {
    let number = index % PAIRS;
    let both = select(vec2i(i32(2u * number) - i32(this_leg.phase)) + vec2i(0, 1), vec2i(i32(number)), MIRRORS);
    let rung = vec2u(clamp(both, vec2i(), vec2i(i32(RUNGS) - 1)));
    let group = index / (PAIRS * REPLICAS);
    let slots = vec2u(rungs[rung.x].slot, rungs[rung.y].slot);
    let exists = group < GROUPS && both.x < i32(RUNGS) && this_leg.draws > 0u;
    return Pair(rung.x, (group * RUNGS + slots) * REPLICAS + index / PAIRS % REPLICAS, exists, all(vec2i(rung) == both));
}

// The 64 bits of a·b + c, low word first.
fn signed_multiply_add(a: i32, b: i32, c: vec2u) -> vec2u {
    let product = multiply_add_wide(bitcast<u32>(a), bitcast<u32>(b), c.x);
    return vec2u(product.x, product.y + c.y - bitcast<u32>(select(0, b, a < 0) + select(0, a, b < 0)));
}

// min(1, 2^−cost) in units of 2⁻³², as a product over the bits of the cost.
fn threshold(rung: Rung, changes: vec2i) -> u32 {
    var cost = signed_multiply_add(rung.weights.x, changes.x, signed_multiply_add(rung.weights.y, changes.y, vec2u()));
    cost = select(cost, vec2u(), bitcast<i32>(cost.y) < 0);
    var threshold = ~0u;
    while any(cost != vec2u()) {
        let bit = select(firstTrailingBit(cost.x), 32u + firstTrailingBit(cost.y), cost.x == 0u);
        let index = max(bit + FRACTION_BITS, rung.shift) - rung.shift;
        threshold = multiply_add_wide(threshold, factors[min(index, FACTORS - 1u)], 0u).y;
        cost &= cost - vec2u(1u, u32(cost.x == 0u));
    }
    return threshold;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn decide(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = workgroup_index(id) * WORKGROUP_SIZE + thread;
    let pair = pair_at(index / GROUP_PACKS);
    if !pair.exists {
        return;
    }
    let hot = pair.sheets.x * GROUP_PACKS + index % GROUP_PACKS;
    let cold = pair.sheets.y * GROUP_PACKS + index % GROUP_PACKS;
    let rung = rungs[pair.rung];
    var seat = seats[hot];
    var accepted = 0u;
    seat.moving = 0u;
    pcg = seat.stream;
    for (var chain = 0u; chain < PACK_CHAINS; chain++) {
        let own = terms[hot * PACK_CHAINS + chain];
        let changes = select(own - terms[cold * PACK_CHAINS + chain], vec2i(0, i32(MIRROR_TOTAL) - 2 * own.y), MIRRORS);
        terms[hot * PACK_CHAINS + chain] = vec2i();
        terms[cold * PACK_CHAINS + chain] = vec2i();
        // Halved for mirrors, or a weak field would mirror every state in every round.
        if random_word() < threshold(rung, changes) >> u32(MIRRORS) {
            accepted |= 1u << chain;
            seat.moving |= FIRST_CHAIN << chain;
        }
    }
    if !pair.moves {
        return;
    }

    var down = seats[cold].journeys;
    let differing = (seat.journeys ^ down) & vec2u(accepted);
    seat.journeys ^= differing;
    down ^= differing;
    if pair.rung == 0u {
        seat.round_trips += countOneBits(seat.journeys.y & seat.own_chains);
        seat.journeys = vec2u(~0u, 0u);
    }
    seats[cold].journeys = select(down, vec2u(0u, down.x | down.y), pair.rung + 2u == RUNGS);
    seat.stream = pcg;
    seat.accepted += countOneBits(accepted & seat.own_chains);
    seat.rounds++;
    seats[hot] = seat;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn apply(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    // An invocation's words lie a multiple of GROUP_PACKS apart, and so belong to one pack.
    const STRIDE = (SHEET_WORDS / GROUP_PACKS + APPLIED_WORDS - 1u) / APPLIED_WORDS * GROUP_PACKS;
    let index = workgroup_index(id) * WORKGROUP_SIZE + thread;
    let pair = pair_at(index / STRIDE);
    if !(pair.exists && pair.moves) {
        return;
    }
    let moving = seats[pair.sheets.x * GROUP_PACKS + index % GROUP_PACKS].moving;
    for (var word = index % STRIDE; word < SHEET_WORDS && moving != 0u; word += STRIDE) {
        let at = pair.sheets * SHEET_WORDS + word;
        let hot = load_states(at.x);
        if MIRRORS {
            store_states(at.x, hot ^ moving);
        } else {
            let cold = load_states(at.y);
            store_states(at.x, hot ^ ((hot ^ cold) & moving));
            store_states(at.y, cold ^ ((hot ^ cold) & moving));
        }
    }
}
