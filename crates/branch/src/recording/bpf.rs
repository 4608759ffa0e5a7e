//! Finds which saved BPF program each piece of generated code was. Neither address nor name tells:
//! addresses are reused, and programs of one tag differ in the maps that their code points to.

use kflame_perfdata::bpf::{Function, Programs};
use kflame_perfdata::sideband::Machine;
use rustc_hash::{FxHashMap, FxHashSet};

use super::History;

/// How far back a program's symbols can lie: 256 functions, among those that other CPUs load.
const MOST_SYMBOLS_BACK: usize = 4096;

/// All the code in one piece, and where in it each of the history's generated mappings starts.
pub(super) fn lay_out(
    saved: &Programs,
    history: &History,
    machine: &Machine,
) -> (Vec<u8>, Vec<Option<u64>>) {
    let placed = &history.generated;
    let place = |function: &Function| (function.address, function.code.len() as u64);
    let place_of = |at: usize| (placed[at].mapping.start, placed[at].mapping.bytes);
    let mut found: Vec<Option<&Function>> = vec![None; placed.len()];

    let by_id = FxHashMap::from_iter(saved.programs.iter().map(|it| (it.id, it)));
    for &(id, count) in &history.bpf_loads {
        for function in by_id.get(&id).into_iter().flat_map(|it| &it.functions) {
            let mut recent = count.saturating_sub(MOST_SYMBOLS_BACK)..count;
            if let Some(at) = recent.rfind(|&at| place_of(at) == place(function)) {
                found[at] = Some(function);
            }
        }
    }

    // Where the record of a load was lost, a place and a name will do if only one program has them.
    let announced = FxHashSet::from_iter(history.bpf_loads.iter().map(|it| it.0));
    let others = (saved.programs.iter()).filter(|it| !announced.contains(&it.id));
    let mut unique = FxHashMap::default();
    for function in others.flat_map(|it| &it.functions) {
        let entry = unique.entry((place(function), function.symbol()));
        entry.and_modify(|it| *it = None).or_insert(Some(function));
    }
    let mut claims: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for at in (0..placed.len()).filter(|&at| found[at].is_none()) {
        let name = machine.image(placed[at].mapping.image).name();
        claims.entry((place_of(at), name)).or_default().push(at);
    }
    for (key, claimants) in claims {
        if let [at] = claimants[..] {
            found[at] = unique.get(&key).copied().flatten();
        }
    }

    let (mut code, mut offsets) = (Vec::new(), FxHashMap::default());
    let mut offset_of = |function: &Function| {
        *offsets.entry(function.code.as_ptr()).or_insert_with(|| {
            code.extend(&function.code);
            (code.len() - function.code.len()) as u64
        })
    };
    let starts = found.into_iter().map(|it| it.map(&mut offset_of)).collect();
    (code, starts)
}
