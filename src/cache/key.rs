//! The keys of the cache's entries: hashes of all that an entry was made from.

use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use ferrocute_aot::{HostCode, Machine};
use ferrocute_cute::Program;
use ferrocute_ir::Arch;
use ferrocute_ptx::{Assembler, Options};
use sha2::{Digest, Sha256};

use super::store::{ASSEMBLER, FUNCTION};
use super::{BUILD, Cache};

/// How much of the assembler's file is part of its identity: all of a script that wraps it.
const ASSEMBLER_PREFIX_BYTES: u64 = 16 << 10;

/// The SHA-256 of all that an entry was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub(super) digest: [u8; 32],
    /// The end of its file's name, which says what kind of entry it is.
    pub(super) suffix: &'static str,
}

impl Key {
    pub(super) fn new(suffix: &'static str, build: &str, content: impl Hash) -> Self {
        let mut hasher = Buffered { digest: Sha256::new(), pending: Vec::new() };
        (build, content).hash(&mut hasher);
        Key { digest: hasher.digest.chain_update(hasher.pending).finalize().into(), suffix }
    }
}

impl Cache {
    /// The key of a program, unless its code depends on something that a key cannot see.
    pub(crate) fn key(
        &self,
        program: &Program,
        target: (Arch, Machine),
        assembler: Option<(&Assembler, &Options)>,
    ) -> Option<Key> {
        let names_a_file =
            |word: &String| word.starts_with("-optf") || word.starts_with("--options-file");
        let assembler = match assembler {
            Some((_, options)) if options.arguments.iter().any(names_a_file) => return None,
            Some((assembler, options)) => Some((self.identify(assembler)?, options)),
            None => None,
        };
        let content = (HostCode::GENERATOR, &program.module, &program.signature, target, assembler);
        Some(Key::new(FUNCTION, BUILD, content))
    }

    /// What is the same for every installation of one `ptxas`. Each installation is run only once.
    fn identify(&self, assembler: &Assembler) -> Option<impl Hash + use<>> {
        let file = fs::metadata(assembler.path()).ok()?;
        let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
        let key = Key::new(ASSEMBLER, BUILD, (assembler.path(), file.len(), times));
        let version = self.read::<String>(key).or_else(|| {
            let version = assembler.version().ok()?.to_string();
            // Storing the function will meet the same fault, and report it.
            _ = self.write(key, &version);
            Some(version)
        })?;
        let mut prefix = Vec::new();
        let start = File::open(assembler.path()).ok()?;
        start.take(ASSEMBLER_PREFIX_BYTES).read_to_end(&mut prefix).ok()?;
        Some((version, file.len(), prefix))
    }
}

/// Gathers the many small writes of `Hash` into few large ones.
struct Buffered {
    digest: Sha256,
    pending: Vec<u8>,
}

impl Hasher for Buffered {
    fn write(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= 1 << 14 {
            self.digest.update(&self.pending);
            self.pending.clear();
        }
    }

    fn finish(&self) -> u64 {
        let digest = self.digest.clone().chain_update(&self.pending).finalize();
        u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }
}
