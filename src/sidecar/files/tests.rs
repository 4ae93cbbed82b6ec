//! Real folders, read and watched as the sidecar does it. No timer polls here, so a change must come as an event.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use tempfile::{TempDir, tempdir};

use super::{
    WatchedPaths,
    filter::Filter,
    listing::{FileCount, FileLimitExceeded, MAX_BYTES, MAX_DEPTH, MAX_ENTRIES, MAX_FILES, ReadError, digest, list},
};
use crate::{
    decide::input::{Observation, Trouble, WantedFiles},
    model::snapshot::Snapshot,
    policy::{gate::SyntaxCheck, keys::Keys, watched::Watched},
};

fn read_with(path: &Path, filter: &Filter) -> Result<Option<Snapshot>, ReadError> {
    digest(list(path, filter, FileCount::default(), &mut |_| {})?, &Keys::default(), &mut SyntaxCheck::default())
}

fn read(path: &Path) -> Option<Snapshot> {
    read_with(path, &Filter::of(&["*"], &[])).unwrap()
}

fn limit_passed(path: &Path, watched: &str) -> Option<FileLimitExceeded> {
    match list(path, &Filter::of(&[watched], &[]), FileCount::default(), &mut |_| {}) {
        Ok(_) => None,
        Err(ReadError::TooLarge(limit)) => Some(limit),
        Err(error) => panic!("{error}"),
    }
}

fn write(folder: &TempDir, name: &str, content: &str) {
    let file = folder.path().join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}

fn folder_of(count: usize, name_length: usize) -> TempDir {
    let folder = tempdir().unwrap();
    for number in 0..count {
        File::create(folder.path().join(format!("{number:0name_length$}"))).unwrap();
    }
    folder
}

#[test]
fn a_volume_reads_like_the_source_that_it_came_from() {
    let volume = tempdir().unwrap();
    let large = "x".repeat(200_000);
    for (folder, value) in [("..old", "old"), ("..new", large.as_str())] {
        write(&volume, &format!("{folder}/sub/key"), value);
        write(&volume, &format!("{folder}/empty"), "");
    }
    symlink("..new", volume.path().join("..data")).unwrap();
    assert_eq!(read(volume.path()), Some(Snapshot::of(&[("sub/key", &large), ("empty", "")])));
}

#[test]
fn a_single_file_is_keyed_by_its_name_and_an_absent_one_has_no_keys() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("tls.crt");
    assert_eq!(read(&file), None);
    fs::write(&file, "1").unwrap();
    assert_eq!(read(&file), Some(Snapshot::of(&[("tls.crt", "1")])));
}

#[test]
fn dangling_and_looping_links_are_passed_over() {
    let folder = tempdir().unwrap();
    for (link, target) in [("dangling", "nowhere"), ("up", "."), ("itself", "itself")] {
        symlink(target, folder.path().join(link)).unwrap();
    }
    assert_eq!(read(folder.path()), Some(Snapshot::default()));
}

#[test]
fn ignored_files_are_not_read_and_ignored_folders_are_not_opened() {
    let folder = tempdir().unwrap();
    for name in ["a.crt", "old/a.crt", "spare/a.crt"] {
        write(&folder, name, "1");
    }
    File::create(folder.path().join("huge.log")).unwrap().set_len(MAX_BYTES + 1).unwrap();
    let (filter, mut opened) = (Filter::of(&["*"], &["*.log", "old", "spare/*"]), Vec::new());
    let listing = list(folder.path(), &filter, FileCount::default(), &mut |path| opened.push(path.to_owned())).unwrap();
    assert_eq!(opened, [folder.path()]);
    assert_eq!(
        digest(listing, &Keys::default(), &mut SyntaxCheck::default()).unwrap(),
        Some(Snapshot::of(&[("a.crt", "1")]))
    );
}

#[test]
fn too_many_bytes_are_refused_before_any_is_read() {
    let folder = tempdir().unwrap();
    File::create(folder.path().join("huge")).unwrap().set_len(MAX_BYTES + 1).unwrap();
    assert_eq!(limit_passed(folder.path(), "*"), Some(FileLimitExceeded::Bytes));
}

#[test]
fn too_many_levels_are_refused() {
    let folder = tempdir().unwrap();
    fs::create_dir_all(folder.path().join("d/".repeat(MAX_DEPTH))).unwrap();
    assert_eq!(limit_passed(folder.path(), "*"), None);
    fs::create_dir_all(folder.path().join("d/".repeat(MAX_DEPTH + 1))).unwrap();
    assert_eq!(limit_passed(folder.path(), "*"), Some(FileLimitExceeded::Depth));
}

#[test]
fn unwatched_files_have_a_higher_limit_than_watched_ones() {
    let (files, top) = (folder_of(1000, 1), tempdir().unwrap());
    let link_up_to = |total: usize| {
        for number in fs::read_dir(top.path()).unwrap().count()..total / 1000 {
            symlink(files.path(), top.path().join(number.to_string())).unwrap();
        }
    };
    link_up_to(MAX_FILES);
    assert_eq!(limit_passed(top.path(), "*"), None);
    link_up_to(MAX_FILES + 1000);
    assert_eq!(limit_passed(top.path(), "*"), Some(FileLimitExceeded::Files));
    assert_eq!(limit_passed(top.path(), "*.crt"), None);
    link_up_to(MAX_ENTRIES + 1000);
    assert_eq!(limit_passed(top.path(), "*.crt"), Some(FileLimitExceeded::Entries));
}

fn path(path: &Path, ignored: &[&str]) -> WantedFiles {
    let watched = Watched { ignored: ignored.iter().collect(), ..Watched::everything() };
    WantedFiles { path: path.to_str().unwrap().to_owned(), volume: None, watched }
}

/// Returns the first observations too.
fn start(wanted: Vec<WantedFiles>) -> (WatchedPaths, Vec<Observation>) {
    let mut places = WatchedPaths::new(wanted, Arc::default());
    places.schedule_poll();
    let observations = places.do_due_work();
    (places, observations)
}

fn refusals(wanted: Vec<WantedFiles>) -> Vec<Option<String>> {
    let refusal = |observation| match observation {
        Observation::Trouble(_, Trouble::Unreadable(cause) | Trouble::VolumeTooLarge(cause)) => Some(cause),
        _ => None,
    };
    start(wanted).1.into_iter().map(refusal).collect()
}

#[test]
fn paths_share_one_limit_and_volumes_another() {
    let cases = [
        (folder_of(7000, 4), FileLimitExceeded::TotalFiles),
        (folder_of(2000, 200), FileLimitExceeded::TotalNameBytes),
    ];
    for (folder, limit) in cases {
        let as_path = path(folder.path(), &[]);
        let as_volume = WantedFiles { volume: Some("config".into()), ..as_path.clone() };
        let refusal = Some(ReadError::TooLarge(limit).to_string());
        assert_eq!(
            refusals([vec![as_path; 3], vec![as_volume; 3]].concat()),
            [None, None, refusal, None, None, Some(limit.to_string())]
        );
    }
}

/// Waits until events have led to a reading of `path` with these files. Fails if any other path is read.
#[track_caller]
fn expect_reading(places: &mut WatchedPaths, path: &Path, files: &[(&str, &str)]) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(30) {
        for observation in places.do_due_work() {
            let Observation::Source(source, live) = observation else { panic!("{observation:?}") };
            assert_eq!(Path::new(&source.name), path);
            if live.sighting.keys == Some(Snapshot::of(files)) {
                return;
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("{} was never read as {files:?}", path.display());
}

#[test]
fn neither_an_ignored_file_nor_another_path_causes_a_reading() {
    let (quiet, busy) = (tempdir().unwrap(), tempdir().unwrap());
    write(&quiet, "cert", "1");
    let (mut places, _) = start(vec![path(quiet.path(), &["*.log", "logs"]), path(busy.path(), &[])]);
    write(&quiet, "app.log", "line");
    write(&quiet, "logs/today", "line");
    // Events arrive in order, so the earlier ones have been handled once this one has.
    write(&busy, "cert", "2");
    expect_reading(&mut places, busy.path(), &[("cert", "2")]);
    places.schedule_poll();
    let is_of_quiet = |it: &Observation| matches!(it, Observation::Source(source, _) if *source.name == *quiet.path());
    assert!(!places.do_due_work().iter().any(is_of_quiet));
}

#[test]
fn a_folder_that_is_new_or_made_anew_is_watched() {
    let folder = tempdir().unwrap();
    let (mut places, _) = start(vec![path(folder.path(), &[])]);
    for round in ["1", "2", "3"] {
        let _ = fs::remove_dir_all(folder.path().join("sub"));
        write(&folder, "sub/deep/cert", round);
        expect_reading(&mut places, folder.path(), &[("sub/deep/cert", round)]);
        write(&folder, "sub/deep/cert", "edited");
        expect_reading(&mut places, folder.path(), &[("sub/deep/cert", "edited")]);
    }
}

#[test]
fn a_linked_file_is_followed_into_an_ignored_folder() {
    let folder = tempdir().unwrap();
    write(&folder, "archive/cert", "1");
    symlink("archive/cert", folder.path().join("cert")).unwrap();
    let (mut places, _) = start(vec![path(folder.path(), &["archive"])]);
    write(&folder, "archive/next", "2");
    fs::rename(folder.path().join("archive/next"), folder.path().join("archive/cert")).unwrap();
    expect_reading(&mut places, folder.path(), &[("cert", "2")]);
    write(&folder, "archive/cert", "3");
    expect_reading(&mut places, folder.path(), &[("cert", "3")]);
}

#[test]
fn a_path_that_is_a_link_is_followed_to_each_new_target() {
    let folder = tempdir().unwrap();
    let current = folder.path().join("current");
    let (mut places, _) = start(vec![path(&current, &[])]);
    for version in ["1", "2"] {
        write(&folder, &format!("{version}/cert"), version);
        symlink(version, folder.path().join("next")).unwrap();
        fs::rename(folder.path().join("next"), &current).unwrap();
        expect_reading(&mut places, &current, &[("cert", version)]);
        write(&folder, &format!("{version}/cert"), "edited");
        expect_reading(&mut places, &current, &[("cert", "edited")]);
    }
}
