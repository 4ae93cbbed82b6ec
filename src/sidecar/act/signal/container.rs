//! Tells which container of this pod a process runs in.
//!
//! The kubelet gives each container a termination log, mounted from `.../POD_UID/containers/CONTAINER_NAME/RANDOM`.
//! Any user may read a process's mounts, so this needs no permission.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader},
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct TerminationLog {
    pod_uid: String,
    container: String,
}

/// `None` outside Kubernetes, under a runtime that hides where mounts come from, and for a process of another pod.
pub fn of_process(pid: i32) -> Option<String> {
    let ours = termination_log_of("self")?;
    let theirs = termination_log_of(&pid.to_string())?;
    // With `hostPID`, other pods' processes are visible, and their containers may have the same names as ours.
    (theirs.pod_uid == ours.pod_uid).then_some(theirs.container)
}

fn termination_log_of(pid: &str) -> Option<TerminationLog> {
    let mountinfo = File::open(format!("/proc/{pid}/mountinfo")).ok()?;
    only_termination_log(BufReader::new(mountinfo))
}

/// `None` also if the mounts point to several containers.
fn only_termination_log(mountinfo: impl BufRead) -> Option<TerminationLog> {
    let lines = mountinfo.split(b'\n').map_while(Result::ok);
    let mut logs: BTreeSet<_> = lines.filter_map(|line| parse_mount(&String::from_utf8_lossy(&line))).collect();
    if logs.len() == 1 { logs.pop_first() } else { None }
}

fn parse_mount(line: &str) -> Option<TerminationLog> {
    // The fourth field is the mount's origin within its file system. How it begins depends on the node's disks.
    let origin: Vec<&str> = line.split(' ').nth(3)?.split('/').collect();
    let [.., pod_uid, "containers", container, _random] = origin[..] else { return None };
    // Docker and CRI-O have folders named `containers` too, but not below a UID.
    let is_uid = pod_uid.len() >= 32 && pod_uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uid.then(|| TerminationLog { pod_uid: pod_uid.to_owned(), container: container.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0c1f7a52-7d0e-4b7b-9a55-3f6f0e1d2c3b";

    fn container_of(origins: &[&str]) -> Option<String> {
        let mount =
            |origin: &&str| format!("91 70 8:1 {} /somewhere rw - ext4 /dev/sda1 rw\n", origin.replace("UID", UID));
        let mountinfo: String = origins.iter().map(mount).collect();
        only_termination_log(mountinfo.as_bytes()).map(|log| log.container)
    }

    #[test]
    fn the_termination_log_names_the_container_wherever_the_kubelet_keeps_its_pods() {
        for log in ["/var/lib/kubelet/pods/UID/containers/web/5e1f09ab", "/UID/containers/web/5e1f09ab"] {
            let others = ["/", "/pods/UID/etc-hosts", "/var/lib/docker/containers/4be1/hostname"];
            assert_eq!(container_of(&[&others[..], &[log]].concat()).as_deref(), Some("web"));
            assert_eq!(container_of(&others), None);
        }
    }

    #[test]
    fn mounts_that_point_to_two_containers_tell_nothing() {
        assert_eq!(container_of(&["/pods/UID/containers/web/5e1f09ab", "/pods/UID/containers/db/77aa01fe"]), None);
    }
}
