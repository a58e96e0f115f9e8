use std::collections::BTreeMap;
use std::path::Path;

use leat_core::app::{Change, View};

use super::*;

type Model = BTreeMap<Bytes, Bytes>;

fn stores(folder: &Path) -> Stores {
    Stores::new(folder.to_owned(), MIN_MEMORY_BYTES)
}

fn at(offset: usize) -> Checkpoint {
    Checkpoint { topic_id: "id".into(), offsets: vec![offset as i64], at_ms: 7 }
}

fn all(view: &dyn View) -> Model {
    view.scan(&[][..]..&[0xff][..], usize::MAX).into_iter().collect()
}

/// Returns the changelog and the committed state.
fn work_at_random(store: &mut dyn Store, seed: u64) -> (Vec<Change>, Model) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut now, mut marked, mut committed, mut changelog) = (Model::new(), Model::new(), Model::new(), Vec::new());
    for _ in 0..3000 {
        let mut bytes = || (0..random.usize(..4)).map(|_| random.u8(..3)).collect::<Bytes>();
        let (key, other) = (bytes(), bytes());
        match random.u8(..20) {
            0..6 => {
                store.put(&key, other.clone()).unwrap();
                now.insert(key, other);
            }
            6..11 => {
                store.delete(&key);
                now.remove(&key);
            }
            11..13 => {
                store.mark();
                marked = now.clone();
            }
            13 => {
                store.undo();
                now = marked.clone();
            }
            14 => {
                changelog.extend(store.changes().unwrap());
                store.commit(&at(changelog.len())).unwrap();
                assert_eq!(store.buffered_bytes(), 0);
                (marked, committed) = (now.clone(), now.clone());
            }
            _ => {
                let limit = random.usize(..5);
                let expected = now.clone().into_iter().filter(|(found, _)| (&key..&other).contains(&found)).take(limit);
                assert_eq!(store.scan(&*key..&*other, limit), expected.collect::<Vec<_>>());
                assert_eq!(store.get(&key), now.get(&key).cloned());
                assert_eq!(all(&*store.committed()), committed);
            }
        }
    }
    (changelog, committed)
}

#[test]
fn a_store_acts_as_a_map_and_its_changelog_rebuilds_it() {
    let folder = tempfile::tempdir().unwrap();
    let stores = stores(folder.path());
    for (seed, mut store) in [(1, stores.in_memory()), (2, stores.on_disk("1", 100).unwrap())] {
        let (changelog, committed) = work_at_random(store.as_mut(), seed);
        let mut copy = stores.on_disk(&format!("1{seed}"), 100).unwrap();
        changelog.chunks(300).for_each(|changes| copy.restore(changes.to_vec(), &at(0)).unwrap());
        assert!(!committed.is_empty());
        assert_eq!(all(copy.as_ref()), committed);
    }
}

#[test]
fn long_scans_of_two_stores_see_each_commit_restore_and_wipe() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let stores = stores(folder.path());
    let mut both = ["0", "1"].map(|name| (stores.on_disk(name, 100).unwrap(), Model::new()));
    let key = |number: u16| Bytes::copy_from_slice(&number.to_be_bytes());
    for round in 0..600 {
        let (store, model) = &mut both[random.usize(..2)];
        let changes: Vec<Change> =
            (0..40).map(|_| (key(random.u16(..600)), (random.u8(..4) > 0).then(|| key(round)))).collect();
        if random.u8(..100) == 0 {
            store.wipe().unwrap();
            model.clear();
        }
        for (key, value) in changes.clone() {
            match value {
                Some(value) => model.insert(key, value),
                None => model.remove(&key),
            };
        }
        if random.u8(..20) == 0 {
            store.restore(changes, &at(0)).unwrap();
        } else {
            for (key, value) in changes {
                match value {
                    Some(value) => store.put(&key, value).unwrap(),
                    None => store.delete(&key),
                }
            }
        }
        for _ in 0..4 {
            let (start, limit) = (random.u16(..400), [70, 200, 1000][random.usize(..3)]);
            let (from, to) = (key(start), key(start + random.u16(..400)));
            let expected = model.range(from.clone()..to.clone()).map(|(key, value)| (key.clone(), value.clone()));
            assert_eq!(store.scan(&*from..&*to, limit), Vec::from_iter(expected.take(limit)));
        }
        store.commit(&at(0)).unwrap();
    }
}

#[test]
fn a_store_opens_with_what_was_committed_and_its_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let (changelog, committed) = {
        let mut store = stores(folder.path()).on_disk("0", 100).unwrap();
        let outcome = work_at_random(store.as_mut(), 3);
        store.put(b"uncommitted", "x".into()).unwrap();
        outcome
    };
    let store = stores(folder.path()).on_disk("0", 100).unwrap();
    assert_eq!((all(store.as_ref()), store.checkpoint()), (committed, Ok(Some(at(changelog.len())))));
}

#[test]
fn a_wipe_leaves_other_partitions_alone() {
    let folder = tempfile::tempdir().unwrap();
    let stores = stores(folder.path());
    let [mut one, mut ten] = ["1", "10"].map(|name| stores.on_disk(name, 100).unwrap());
    for store in [&mut one, &mut ten] {
        assert_eq!(store.get(b"k"), None);
        store.restore(vec![("k".into(), Some("v".into()))], &at(1)).unwrap();
        assert_eq!(store.get(b"k"), Some("v".into()));
    }
    one.wipe().unwrap();
    assert_eq!((one.get(b"k"), one.checkpoint()), (None, Ok(None)));
    assert_eq!((ten.get(b"k"), ten.checkpoint()), (Some("v".into()), Ok(Some(at(1)))));
}

#[test]
fn two_instances_on_one_machine_share_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let [mut first, second] = [(); 2].map(|()| stores(folder.path()).on_disk("0", 100).unwrap());
    first.commit(&at(1)).unwrap();
    assert_eq!(second.checkpoint(), Ok(None));
}

#[test]
fn nothing_commits_after_a_fault_and_an_oversized_entry_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = stores(folder.path()).on_disk("0", 10).unwrap();
    assert!(store.put(b"key", "too long".into()).unwrap_err().reason.contains("room for 10"));
    store.put(b"key", "fits".into()).unwrap();
    store.fail(leat_core::app::StoreError("damaged".into()));
    assert_eq!(
        (store.changes(), store.commit(&at(1))),
        (Err(leat_core::app::StoreError("damaged".into())), Err(leat_core::app::StoreError("damaged".into())))
    );
    assert_eq!(store.checkpoint(), Ok(None));
}

#[test]
fn a_folder_that_cannot_be_made_names_the_option() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(stores(file.path()).on_disk("0", 10).err().unwrap().to_string().contains("--state-dir"));
}

#[test]
fn only_its_owner_can_read_state_even_in_a_folder_that_was_there() {
    use std::os::unix::fs::PermissionsExt;

    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("v1-0");
    std::fs::create_dir(&folder).unwrap();
    stores(parent.path()).on_disk("0", 1000).unwrap();
    assert!(folder.read_dir().unwrap().next().is_some());
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
