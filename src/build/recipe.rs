//! Reading a manifest. docs/manifests.md lists its keys.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ::toml::de::DeValue;
use ferrocute_aot::{BundleError, Declaration, Machine, Signature, SignatureError};
use ferrocute_ir::{Arch, DType};
use ferrocute_kernels::operation::Operation;

use super::toml::{Document, Node, Table};
use super::{Error, Value, library, package};

/// The keys of a variant. Those that its function has are their defaults.
const VARIANT_KEYS: [&str; 7] =
    ["kernel", "python", "signature", "constants", "init", "types", "targets"];

/// A TOML manifest: the functions of a bundle, and how to compile them.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub(super) path: PathBuf,
    pub(super) name: String,
    pub(super) targets: Vec<Arch>,
    pub(super) machine: Option<Machine>,
    pub(super) functions: Vec<Function>,
}

#[derive(Clone, Debug)]
pub(super) struct Function {
    pub line: usize,
    pub name: String,
    pub doc: String,
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug)]
pub(super) struct Variant {
    pub line: usize,
    pub source: Source,
    pub declaration: Declaration,
    pub signature: Signature,
    pub constants: Vec<(String, Value)>,
    pub init: Vec<(String, Value)>,
    pub targets: Option<Vec<Arch>>,
}

#[derive(Clone, Debug)]
pub(super) enum Source {
    Library(&'static Operation),
    Python { file: PathBuf, attribute: String },
}

/// Names of dtypes.
type Types<'a> = Vec<(&'a str, DType)>;

impl Recipe {
    /// The largest manifest, in bytes.
    pub const MAX_BYTES: usize = 1 << 20;
    /// The most variants of all functions together.
    pub const MAX_VARIANTS: usize = 4096;

    /// Reads a manifest. That runs none of the code that it names.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let failed = |source: io::Error| BundleError::Io { path: path.to_owned(), source };
        let file = fs::File::open(path).map_err(failed)?;
        file.take(Self::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)?;
        match str::from_utf8(&bytes) {
            Err(error) if bytes.len() <= Self::MAX_BYTES => {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                Err(Document::new(path, "").fault(line, "the file is not in UTF-8"))
            }
            _ => Self::parse(&String::from_utf8_lossy(&bytes), path),
        }
    }

    /// Reads the text of a manifest. `path` names it in messages, gives the bundle its default
    /// name, and is where the paths in it start from.
    pub fn parse(text: &str, path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, limit) = (path.as_ref(), Self::MAX_BYTES);
        if text.len() > limit {
            let problem = format!("a manifest has at most {limit} bytes");
            return Err(Document::new(path, "").fault(1, problem));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let document = Document::new(path, &text);
        let root = document.parse()?;
        let root = document.root(&root);
        let table = root.table("key", &["name", "targets", "host", "function"])?;

        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem.replace(|c| !package::is_name_letter(c), "_");
        let name = table.get("name").map_or(Ok(stem.as_str()), Node::text)?;
        package::check_name(name).map_err(|it| table.get("name").unwrap_or(root).fault(it))?;
        let machines: Vec<_> = Machine::ALL.iter().map(|&it| (it.name(), it)).collect();
        let machine = table.get("host").map(|it| it.choose("host", &machines)).transpose()?;
        let targets = table.get("targets").map_or(Ok(vec![Arch::Sm80]), targets)?;

        let nodes = table.get("function").ok_or_else(|| root.fault("there is no [[function]]"))?;
        let mut reader = Reader { folder: path.parent().unwrap_or(path), variants: 0 };
        let mut functions: Vec<Function> = Vec::new();
        for node in nodes.some_items()? {
            let function = reader.function(node)?;
            let earlier = functions.iter().find(|earlier| earlier.name == function.name);
            if let Some(Function { name, line, .. }) = earlier {
                return Err(node.fault(format!("line {line} has a function `{name}` already")));
            }
            functions.push(function);
        }
        Ok(Recipe { path: path.to_owned(), name: name.to_owned(), targets, machine, functions })
    }
}

fn targets(node: Node) -> Result<Vec<Arch>, Error> {
    let known: Vec<_> = Arch::ALL.iter().map(|&arch| (arch.name(), arch)).collect();
    node.some_items()?.into_iter().map(|item| item.choose("target", &known)).collect()
}

fn dtype(node: Node, aliases: &Types) -> Result<DType, Error> {
    let own = DType::ALL.iter().map(|&dtype| (dtype.name(), dtype));
    node.choose("dtype", &aliases.iter().copied().chain(own).collect::<Vec<_>>())
}

fn value(node: Node, types: &Types) -> Result<Value, Error> {
    let too_large = || node.fault(format!("`{}` does not fit 64 bits", node.key));
    Ok(match node.value() {
        DeValue::Boolean(value) => Value::Bool(*value),
        DeValue::Integer(it) => {
            Value::Integer(i64::from_str_radix(it.as_str(), it.radix()).map_err(|_| too_large())?)
        }
        DeValue::Float(value) => Value::Float(value.as_str().parse().map_err(|_| too_large())?),
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Array(_) => {
            let items = node.items()?.into_iter().map(|item| value(item, types));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        DeValue::Table(_) => {
            let name = node.table("key", &["dtype"])?.get("dtype");
            Value::DType(dtype(name.ok_or_else(|| node.fault("it needs a `dtype`"))?, types)?)
        }
        DeValue::Datetime(_) => return Err(node.mismatch("a constant")),
    })
}

struct Reader<'p> {
    folder: &'p Path,
    variants: usize,
}

impl Reader<'_> {
    fn function(&mut self, node: Node) -> Result<Function, Error> {
        let table =
            node.table("key", &[&["name", "doc", "variant"], &VARIANT_KEYS[..]].concat())?;
        let name = table.get("name").ok_or_else(|| node.fault("the function has no `name`"))?;
        ferrocute_aot::Export::check_name(name.text()?).map_err(|error| name.fault(error))?;
        let doc = table.get("doc").map_or(Ok(""), Node::text)?.trim().to_owned();
        let mut variants = Vec::new();
        match table.get("variant") {
            None => self.variants(node, &table, &Table(Vec::new()), &mut variants)?,
            Some(nodes) => {
                for node in nodes.some_items()? {
                    self.variants(node, &table, &node.table("key", &VARIANT_KEYS)?, &mut variants)?;
                }
            }
        }
        Ok(Function { line: node.line(), name: name.text()?.to_owned(), doc, variants })
    }

    /// Adds a variant for each choice of `types`.
    fn variants<'a>(
        &mut self,
        node: Node<'a>,
        function: &Table<'a>,
        own: &Table<'a>,
        variants: &mut Vec<Variant>,
    ) -> Result<(), Error> {
        let get = |key| own.get(key).or(function.get(key));
        // The entries of the function's table and of the variant's, where the latter win.
        let both = |key, known: Option<&[&str]>| {
            let mut nodes: Vec<Node> = Vec::new();
            for table in [function, own].into_iter().filter_map(|table| table.get(key)) {
                let table = known.map_or(table.entries(), |it| table.table("constant", it))?;
                nodes.retain(|earlier| table.get(earlier.key).is_none());
                nodes.extend(table.nodes());
            }
            Ok::<_, Error>(nodes)
        };
        let is_own = own.get("kernel").or(own.get("python")).is_some();
        let source = self.source(node, if is_own { own } else { function })?;
        let known = match (&source, get("init")) {
            (Source::Library(_), Some(init)) => {
                return Err(init.fault("only a Python class has `init`; use `constants`"));
            }
            (Source::Library(kernel), None) => Some(library::constants(kernel)),
            (Source::Python { .. }, _) => None,
        };
        let (constants, init) = (both("constants", known.as_deref())?, both("init", None)?);
        let text = get("signature").ok_or_else(|| node.fault("there is no `signature`"))?;
        let targets = get("targets").map(targets).transpose()?;

        for types in self.choices(node, both("types", None)?)? {
            let blame = |error: SignatureError| match error {
                SignatureError::Syntax { offset, .. } => text.fault_within(offset, error),
                _ => text.fault(error),
            };
            let declaration = Declaration::parse(text.text()?, &types).map_err(blame)?;
            let [constants, init] = [&constants, &init].map(|nodes| {
                let values = nodes.iter().map(|&it| Ok((it.key.to_owned(), value(it, &types)?)));
                values.collect::<Result<_, Error>>()
            });
            variants.push(Variant {
                line: node.line(),
                source: source.clone(),
                signature: declaration.signature().map_err(blame)?,
                declaration,
                constants: constants?,
                init: init?,
                targets: targets.clone(),
            });
        }
        Ok(())
    }

    /// Each way of giving every name one of its dtypes.
    fn choices<'a>(&mut self, node: Node, names: Vec<Node<'a>>) -> Result<Vec<Types<'a>>, Error> {
        let limit = Recipe::MAX_VARIANTS;
        let too_many = || node.fault(format!("a manifest has at most {limit} variants"));
        if names.len() > 16 {
            return Err(node.fault("`types` has at most 16 names"));
        }
        let mut choices = vec![Vec::new()];
        for name in names {
            let dtypes = name.some_items()?.into_iter().map(|item| dtype(item, &Vec::new()));
            let dtypes: Vec<_> = dtypes.collect::<Result<_, _>>()?;
            if choices.len() * dtypes.len() > limit {
                return Err(too_many());
            }
            let longer = choices.iter().flat_map(|chosen: &Types<'a>| {
                dtypes.iter().map(move |&dtype| [&chosen[..], &[(name.key, dtype)]].concat())
            });
            choices = longer.collect();
        }
        self.variants += choices.len();
        if self.variants > limit { Err(too_many()) } else { Ok(choices) }
    }

    fn source(&self, node: Node, table: &Table) -> Result<Source, Error> {
        match (table.get("kernel"), table.get("python")) {
            (Some(name), None) => name.choose("kernel", &library::kernels()).map(Source::Library),
            (None, Some(place)) => {
                let parts = place.text()?.rsplit_once(':');
                let (file, attribute) = parts.ok_or_else(|| {
                    place.fault("`python` must be a file and a name, as in \"kernels.py:add\"")
                })?;
                Ok(Source::Python { file: self.folder.join(file), attribute: attribute.to_owned() })
            }
            _ => Err(node.fault("give either `kernel` or `python`")),
        }
    }
}
