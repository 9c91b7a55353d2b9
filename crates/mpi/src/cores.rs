//! How the ranks of one host share its CPUs.

/// Room for 1,024 CPUs.
pub type Mask = [u64; 16];

/// The CPUs that this thread may run on; all where the system does not say.
pub fn mask() -> Mask {
    #[cfg(target_os = "linux")]
    if let Ok(set) = rustix::thread::sched_getaffinity(None) {
        return std::array::from_fn(|word| {
            (0..64).fold(0, |bits, bit| bits | u64::from(set.is_set(64 * word + bit)) << bit)
        });
    }
    [u64::MAX; 16]
}

/// Unasked, Open MPI binds each of two ranks to one core, which suits programs without threads and leaves the rest of a
/// large host idle. This takes back the launcher's own CPUs, unless the user chose a binding or a mapping.
pub fn undo_default_binding() {
    #[cfg(target_os = "linux")]
    {
        let is_set = |name: &str| std::env::var_os(format!("OMPI_MCA_{name}")).is_some();
        let choices = [
            "hwloc_base_binding_policy",
            "hwloc_base_cpu_set",
            "hwloc_base_cpu_list",
            "rmaps_base_mapping_policy",
            "orte_rankfile",
            "rmaps_rank_file_path",
        ];
        if is_set("orte_bound_at_launch")
            && !choices.into_iter().any(is_set)
            && let Ok(launchers) = rustix::thread::sched_getaffinity(rustix::process::getppid())
        {
            // A refusal leaves the rank as it was bound.
            let _ = rustix::thread::sched_setaffinity(None, &launchers);
        }
    }
}

/// One rank's part of the `available` CPUs, which it divides with the ranks whose masks meet its own.
pub fn share(available: usize, masks: &[Mask], rank: usize) -> usize {
    let meets = |other: &usize| masks[*other].iter().zip(&masks[rank]).any(|(theirs, ours)| theirs & ours != 0);
    let (sharers, before) = ((0..masks.len()).filter(meets).count().max(1), (0..rank).filter(meets).count());
    (available / sharers + usize::from(before < available % sharers)).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_divide_only_the_cpus_that_they_have_in_common() {
        let shares = |available, masks: &[u64]| {
            let masks: Vec<Mask> = masks.iter().map(|&bits| [bits; 16]).collect();
            (0..masks.len()).map(|rank| share(available, &masks, rank)).collect::<Vec<_>>()
        };
        assert_eq!(shares(8, &[0xff; 3]), [3, 3, 2]);
        assert_eq!(shares(4, &[0x0f, 0xf0, 0x0f]), [2, 4, 2]);
        assert_eq!(shares(2, &[0b11; 5]), [1; 5]);
    }
}
