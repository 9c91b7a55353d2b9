//! Whether a launcher has started this process as one of several, by what it left in the environment.

/// Where Open MPI, the MPICH family and MVAPICH say how many ranks they have started.
const SIZES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE"];
/// Where they, Cray's PALS and ALPS, and any launcher that speaks PMIx give a process its number.
const RANKS: [&str; 6] =
    ["OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE", "PMI_RANK", "PMIX_RANK"];
/// What `srun` never sets, and so shows another launcher within a Slurm job.
const NOT_SLURMS: [&str; 5] =
    ["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS", "PALS_RANKID", "ALPS_APP_PE"];

/// A process's place among those that were started together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    /// Its number, from 0.
    pub rank: usize,
    /// How many there are. Some launchers tell only the MPI library.
    pub ranks: Option<usize>,
}

impl Launch {
    /// This process's, unless it is known to be alone.
    pub fn of_process() -> Option<Self> {
        Self::read(&|name| std::env::var(name).ok(), || std::fs::File::open("/dev/tty").is_ok())
    }

    fn read(variable: &dyn Fn(&str) -> Option<String>, has_terminal: impl Fn() -> bool) -> Option<Self> {
        let number = |names: &[&str]| names.iter().find_map(|name| variable(name)?.parse::<usize>().ok());
        let is_slurms = NOT_SLURMS.iter().all(|name| variable(name).is_none())
            && variable("PMIX_NAMESPACE").is_none_or(|name| name.starts_with("slurm"));
        // Of the tasks of `srun --pty`, only the shell is left. Those of an `srun` within it have no terminal.
        let is_shell = is_slurms && variable("SLURM_PTY_PORT").is_some() && has_terminal();
        if is_shell || variable("PACELINE_MPI").is_some_and(|setting| setting.eq_ignore_ascii_case("off")) {
            return None;
        }
        let of_slurm = |name: &str| number(&[name]).filter(|_| is_slurms);
        match (number(&RANKS), number(&SIZES).or_else(|| of_slurm("SLURM_STEP_NUM_TASKS"))) {
            (None, None) | (None | Some(0), Some(0 | 1)) => None,
            (rank, ranks) => {
                let rank = rank.or_else(|| of_slurm("SLURM_PROCID")).unwrap_or(0);
                Some(Self { rank, ranks: ranks.filter(|ranks| *ranks > rank) })
            }
        }
    }
}

#[cfg(test)]
#[test]
fn each_launcher_is_known_by_its_variables() {
    let shell = "SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SLURM_PTY_PORT=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0";
    for (variables, has_terminal, expected) in [
        ("", true, None),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", false, None),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", false, None),
        ("OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", false, None),
        ("PMIX_RANK=1 PACELINE_MPI=off", false, None),
        (shell, true, None),
        (shell, false, Some((0, Some(4)))),
        (&format!("{shell} OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1"), true, Some((1, Some(2)))),
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3", false, Some((3, Some(4)))),
        ("PMI_SIZE=2 PMI_RANK=1", false, Some((1, Some(2)))),
        ("PMIX_RANK=0", false, Some((0, None))),
        ("PMIX_RANK=0 PMIX_NAMESPACE=prterun-a-1@1 SLURM_STEP_NUM_TASKS=1", false, Some((0, None))),
        ("PALS_RANKID=5 PALS_LOCAL_SIZE=1", false, Some((5, None))),
    ] {
        let variable =
            |name: &str| variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()));
        assert_eq!(
            Launch::read(&variable, || has_terminal).map(|launch| (launch.rank, launch.ranks)),
            expected,
            "{variables}"
        );
    }
}
