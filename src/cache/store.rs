//! The cache's files: `entries/D/KEY.KIND`, where `D` is the key's first digit.
//!
//! Each of the sixteen folders keeps to its own share of the limit, so storing an entry lists only
//! one of them. A file is the SHA-256 of its key and its content, and then that content.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::key::Key;
use super::{Cache, Usage};

const SHARDS: u8 = 16;
/// The suffix of a compiled function.
pub(super) const FUNCTION: &str = ".function";
/// The suffix of bytes that the Python package keeps between runs.
pub(super) const NOTE: &str = ".note";
/// The suffix of the version of one installed `ptxas`.
pub(super) const ASSEMBLER: &str = ".assembler";
const PARTIAL: &str = ".partial";
/// A partial file that is this old was left by a writer that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// One of the cache's own files.
pub(super) struct Stored {
    path: PathBuf,
    suffix: &'static str,
    bytes: u64,
    used: SystemTime,
}

impl Stored {
    pub(super) fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path).or_else(unless_gone)
    }
}

/// How many functions and bytes some files hold.
pub(super) fn usage(files: &[Stored]) -> Usage {
    let functions = files.iter().filter(|file| file.suffix == FUNCTION).count() as u64;
    Usage { functions, bytes: files.iter().map(|file| file.bytes).sum() }
}

impl Cache {
    /// An entry's content, if it is whole and only this user can have written it.
    pub(crate) fn read<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let mut file = File::options().read(true).custom_flags(flags).open(self.path(key)).ok()?;
        let metadata = file.metadata().ok()?;
        if !metadata.is_file() || !is_private(&metadata) || metadata.len() > self.limit {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (sum, content) = bytes.split_first_chunk()?;
        if *sum != checksum(key, content) {
            return None;
        }
        // A read-only cache still serves.
        _ = file.set_modified(SystemTime::now());
        postcard::from_bytes(content).ok()
    }

    /// Stores an entry, in place of those that were used longest ago if there is no room.
    pub(crate) fn write(&self, key: Key, content: &impl Serialize) -> io::Result<()> {
        let content = postcard::to_stdvec(content).map_err(io::Error::other)?;
        let (sum, share) = (checksum(key, &content), self.limit / u64::from(SHARDS));
        let bytes = (sum.len() + content.len()) as u64;
        if bytes > share {
            let problem = format!("an entry of {bytes} bytes exceeds a sixteenth of its limit");
            return Err(io::Error::other(problem));
        }
        let (shard, mut file) = self.begin(key.digest[0] >> 4)?;
        file.write_all(&sum)?;
        file.write_all(&content)?;
        // The system's own stamps are coarse, and would sort a new entry before one just read.
        _ = file.as_file().set_modified(SystemTime::now());
        // If the file is gone, the cache was cleared meanwhile.
        file.persist(self.path(key)).map(drop).or_else(|failure| unless_gone(failure.error))?;
        trim(&shard, share)
    }

    /// Fails unless entries can be stored.
    #[cfg(feature = "cli")]
    pub(crate) fn check(&self) -> io::Result<()> {
        self.begin(0).map(drop)
    }

    /// A shard, and a new partial file in it.
    fn begin(&self, index: u8) -> io::Result<(PathBuf, NamedTempFile)> {
        let shard = self.shard(index);
        for folder in [&self.entries(), &shard] {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            if !is_private(&fs::metadata(folder)?) {
                let problem = format!("another user can write to {}", folder.display());
                return Err(io::Error::new(ErrorKind::PermissionDenied, problem));
            }
        }
        let file = tempfile::Builder::new().suffix(PARTIAL).tempfile_in(&shard)?;
        Ok((shard, file))
    }

    pub(super) fn files(&self) -> io::Result<Vec<Stored>> {
        (0..SHARDS).map(|index| list(&self.shard(index))).flatten_ok().collect()
    }

    fn entries(&self) -> PathBuf {
        self.folder.join("entries")
    }

    fn shard(&self, index: u8) -> PathBuf {
        self.entries().join(format!("{index:x}"))
    }

    fn path(&self, key: Key) -> PathBuf {
        let digits: String = key.digest.iter().map(|byte| format!("{byte:02x}")).collect();
        self.shard(key.digest[0] >> 4).join(digits + key.suffix)
    }
}

fn checksum(key: Key, content: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key.digest).chain_update(content).finalize().into()
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn unless_gone<T: Default>(error: io::Error) -> io::Result<T> {
    if error.kind() == ErrorKind::NotFound { Ok(T::default()) } else { Err(error) }
}

fn list(shard: &Path) -> io::Result<Vec<Stored>> {
    let stored = |entry: fs::DirEntry| {
        let (name, metadata) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
        let suffix =
            [FUNCTION, ASSEMBLER, NOTE, PARTIAL].into_iter().find(|it| name.ends_with(it))?;
        let (path, bytes, used) = (entry.path(), metadata.len(), metadata.modified().ok()?);
        (!metadata.is_dir()).then_some(Stored { path, suffix, bytes, used })
    };
    let entries = fs::read_dir(shard).map(|entries| entries.flatten().filter_map(stored).collect());
    entries.or_else(unless_gone)
}

/// Removes abandoned files, and the entries that do not fit beside those used more recently.
fn trim(shard: &Path, share: u64) -> io::Result<()> {
    let mut files = list(shard)?;
    files.sort_by_key(|file| std::cmp::Reverse(file.used));
    let mut total = 0;
    for file in files {
        let must_go = if file.suffix == PARTIAL {
            file.used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
        } else {
            total += file.bytes;
            total > share
        };
        if must_go {
            // A file that is busy now goes the next time.
            _ = file.remove();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    /// Keys that share a shard.
    fn key(number: u8) -> Key {
        Key { digest: std::array::from_fn(|index| number * u8::from(index == 1)), suffix: FUNCTION }
    }

    fn cache() -> (tempfile::TempDir, Cache) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().join("new/cache"));
        (folder, cache)
    }

    #[test]
    fn another_build_has_other_keys() {
        assert_eq!(Key::new(FUNCTION, "1", 7), Key::new(FUNCTION, "1", 7));
        assert_ne!(Key::new(FUNCTION, "1", 7), Key::new(FUNCTION, "2", 7));
    }

    #[test]
    fn any_damage_is_a_miss() {
        let (_folder, cache) = cache();
        cache.write(key(0), &"content").unwrap();
        let (path, read) = (cache.path(key(0)), |number| cache.read::<String>(key(number)));
        let whole = fs::read(&path).unwrap();
        assert_eq!(read(0).unwrap(), "content");
        for index in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped, &whole[..index]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(read(0), None);
            }
        }
        cache.write(key(0), &"content").unwrap();
        fs::rename(&path, cache.path(key(1))).unwrap();
        assert_eq!(read(1), None);
        symlink(cache.path(key(1)), &path).unwrap();
        assert_eq!(read(0), None);
    }

    #[test]
    fn only_private_files_are_trusted() {
        let (_folder, cache) = cache();
        cache.write(key(0), &1_u8).unwrap();
        let path = cache.path(key(0));
        let modes = path.ancestors().take(4).map(|it| it.metadata().unwrap().mode() & 0o777);
        assert_eq!(modes.collect::<Vec<_>>(), [0o600, 0o700, 0o700, 0o700]);

        fs::set_permissions(&path, Permissions::from_mode(0o620)).unwrap();
        assert_eq!(cache.read::<u8>(key(0)), None);
        fs::set_permissions(cache.entries(), Permissions::from_mode(0o777)).unwrap();
        let error = cache.write(key(0), &1_u8).unwrap_err();
        assert!(error.to_string().starts_with("another user can write to"), "{error}");
    }

    #[test]
    fn the_least_recently_used_go_first() {
        let (_folder, cache) = cache();
        let cache = cache.with_limit(3 * 33 * u64::from(SHARDS));
        for number in 0..3 {
            cache.write(key(number), &number).unwrap();
        }
        assert_eq!(cache.read(key(0)), Some(0_u8));
        cache.write(key(3), &3_u8).unwrap();
        let kept = [0, 1, 2, 3].map(|number| cache.read::<u8>(key(number)));
        assert_eq!(kept, [Some(0), None, Some(2), Some(3)]);
        assert!(cache.write(key(4), &vec![0_u8; 100]).is_err());
        assert_eq!(cache.usage().unwrap(), Usage { functions: 3, bytes: 99 });
    }

    #[test]
    fn cleaning_up_takes_only_its_own_files() {
        let (_folder, cache) = cache();
        cache.write(key(0), &0_u8).unwrap();
        let paths = ["old.partial", "new.partial", "notes"].map(|name| cache.shard(0).join(name));
        for (path, age) in paths.iter().zip([2, 0, 2]) {
            let time = SystemTime::now() - ABANDONED_AFTER * age;
            File::create(path).unwrap().set_modified(time).unwrap();
        }
        // Nothing can remove or replace this.
        fs::create_dir(cache.path(key(2))).unwrap();
        cache.write(key(1), &0_u8).unwrap();
        assert!(cache.write(key(2), &0_u8).is_err());
        assert_eq!(paths.each_ref().map(|path| path.exists()), [false, true, true]);
        assert_eq!(cache.clear().unwrap().functions, 2);
        assert_eq!(paths.map(|path| path.exists()), [false, false, true]);
        assert_eq!(cache.usage().unwrap(), Usage::default());
    }

    #[test]
    fn clearing_does_not_disturb_writers() {
        let (_folder, cache) = cache();
        std::thread::scope(|scope| {
            for writer in 0..4 {
                let cache = &cache;
                scope.spawn(move || {
                    for number in 0..50 {
                        cache.write(key(number % 4), &(number % 4)).unwrap();
                        assert!(cache.read::<u8>(key(writer)).is_none_or(|found| found == writer));
                        cache.clear().unwrap();
                    }
                });
            }
        });
    }
}
