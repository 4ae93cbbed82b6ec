//! What /proc says of a container's process. Sizes are in MiB.

use std::{fmt, fs, path::PathBuf};

use crate::harness::Pod;

pub struct Process(PathBuf);

#[derive(Clone, Copy)]
pub struct Memory {
    pub resident: f64,
    pub private: f64,
    pub peak: f64,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} MiB resident, {:.1} private", self.resident, self.private)
    }
}

/// Reads a line such as `VmRSS: 1024 kB`.
pub fn field(page: &str, name: &str) -> Option<f64> {
    let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

impl Process {
    pub fn with_id(id: u32) -> Self {
        Self(format!("/proc/{id}").into())
    }

    pub fn of(pod: &Pod, container: &str) -> Self {
        Self(format!("/proc/{}", pod.pid(container).as_raw_nonzero()).into())
    }

    /// `None` once it has ended.
    pub fn try_memory(&self) -> Option<Memory> {
        let page = fs::read_to_string(self.0.join("status")).ok()?;
        let [resident, private, peak] = ["VmRSS", "RssAnon", "VmHWM"].map(|name| field(&page, name));
        Some(Memory { resident: resident?, private: private?, peak: peak? })
    }

    #[track_caller]
    pub fn memory(&self) -> Memory {
        self.try_memory().expect("the process ended while it was measured")
    }

    /// Resident memory, with each shared page divided among the processes that map it.
    pub fn proportional(&self) -> Option<f64> {
        field(&fs::read_to_string(self.0.join("smaps_rollup")).ok()?, "Pss")
    }

    /// Of the threads that are alive. The totals in `stat` come in ticks of 10 ms, too coarse for an idle process.
    pub fn cpu_milliseconds(&self) -> f64 {
        let threads = fs::read_dir(self.0.join("task")).unwrap().flatten();
        let pages = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        let total: f64 = pages.map(|page| page.split(' ').next().unwrap().parse::<f64>().unwrap()).sum();
        assert!(total > 0.0, "this kernel keeps no schedstat");
        total / 1e6
    }

    /// Those of its whole pod.
    pub fn connections_to_the_api(&self) -> usize {
        const HTTPS: &str = ":01BB";
        const ESTABLISHED: &str = "01";
        let table = fs::read_to_string(self.0.join("net/tcp")).unwrap();
        let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| row[2].ends_with(HTTPS) && row[3] == ESTABLISHED).count()
    }

    /// The process in the same container that runs `subcommand`, found through the container's own /proc.
    pub fn sibling(&self, subcommand: &str) -> Option<Self> {
        let entries = fs::read_dir(self.0.join("root/proc")).ok()?.flatten();
        let numbered = entries.filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok());
        let runs_it = |path: &PathBuf| fs::read_to_string(path.join("cmdline")).is_ok_and(|it| it.contains(subcommand));
        numbered.map(|entry| entry.path()).find(runs_it).map(Self)
    }
}
