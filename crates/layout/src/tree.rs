//! Nested tuples: the structure of shapes, strides, coordinates, tilers and layouts.

use std::fmt::{self, Debug, Display};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::error::{ensure, error};
use crate::{Coord, Index, MAX_LEAVES, Result};

/// A list that is nearly always short.
pub(crate) type ShortVec<T> = SmallVec<[T; 6]>;

/// A leaf, or a tuple of trees. Cloning shares the tuple.
///
/// As in CuTe, a leaf has rank 1 and is its own mode 0.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Tree<T> {
    /// One value.
    Leaf(T),
    /// Any number of modes.
    Tuple(Arc<[Tree<T>]>),
}

impl<T> Tree<T> {
    /// A tuple of these modes.
    pub fn tuple(modes: impl IntoIterator<Item = Self>) -> Self {
        Tree::Tuple(modes.into_iter().collect())
    }

    /// A tuple of these modes, or the first error among them.
    pub fn try_tuple<E>(modes: impl IntoIterator<Item = Result<Self, E>>) -> Result<Self, E> {
        let mut all = ShortVec::new();
        for mode in modes {
            all.push(mode?);
        }
        Ok(Self::from_vec(all))
    }

    /// A tuple, in one allocation.
    pub(crate) fn from_vec(modes: ShortVec<Self>) -> Self {
        let count = modes.len();
        let mut modes = modes.into_iter();
        // `Arc` allocates once only for iterators whose length the standard library trusts.
        Self::tuple((0..count).map(|_| modes.next().expect("the modes were counted")))
    }

    /// The value, if this is a leaf.
    pub fn as_leaf(&self) -> Option<&T> {
        match self {
            Tree::Leaf(leaf) => Some(leaf),
            Tree::Tuple(_) => None,
        }
    }

    /// The top-level modes.
    pub fn modes(&self) -> &[Self] {
        match self {
            Tree::Leaf(_) => std::slice::from_ref(self),
            Tree::Tuple(modes) => modes,
        }
    }

    /// The number of top-level modes.
    pub fn rank(&self) -> usize {
        self.modes().len()
    }

    /// The levels of nesting: 0 for a leaf.
    pub fn depth(&self) -> usize {
        match self {
            Tree::Leaf(_) => 0,
            Tree::Tuple(modes) => 1 + modes.iter().map(Self::depth).max().unwrap_or(0),
        }
    }

    /// The leaves, from left to right.
    pub fn leaves(&self) -> impl Iterator<Item = &T> {
        let mut outer = ShortVec::new();
        let mut level = self.modes().iter();
        std::iter::from_fn(move || {
            loop {
                match level.next() {
                    Some(Tree::Leaf(leaf)) => return Some(leaf),
                    Some(Tree::Tuple(modes)) => {
                        outer.push(std::mem::replace(&mut level, modes.iter()));
                    }
                    None => level = outer.pop()?,
                }
            }
        })
    }

    /// Replaces every leaf by `f` of it, from left to right, and keeps the nesting.
    pub fn map<U>(&self, mut f: impl FnMut(&T) -> U) -> Tree<U> {
        fn walk<T, U>(tree: &Tree<T>, f: &mut impl FnMut(&T) -> U) -> Tree<U> {
            match tree {
                Tree::Leaf(leaf) => Tree::Leaf(f(leaf)),
                Tree::Tuple(modes) => Tree::tuple(modes.iter().map(|mode| walk(mode, f))),
            }
        }
        walk(self, &mut f)
    }

    /// Replaces every leaf by `f` of it, from left to right, or returns the first error.
    pub fn try_map<U, E>(&self, mut f: impl FnMut(&T) -> Result<U, E>) -> Result<Tree<U>, E> {
        self.graft(&mut |leaf| f(leaf).map(Tree::Leaf))
    }

    /// Replaces every leaf by a tree.
    pub(crate) fn graft<U, E>(
        &self,
        f: &mut impl FnMut(&T) -> Result<Tree<U>, E>,
    ) -> Result<Tree<U>, E> {
        match self {
            Tree::Leaf(leaf) => f(leaf),
            Tree::Tuple(modes) => Tree::try_tuple(modes.iter().map(|mode| mode.graft(f))),
        }
    }

    /// A tree of this nesting with `value` at every leaf: CuTe's `repeat_like`.
    pub fn repeat_like<U: Clone>(&self, value: U) -> Tree<U> {
        self.map(|_| value.clone())
    }

    /// Whether the two have the same nesting.
    pub fn congruent<U>(&self, other: &Tree<U>) -> bool {
        self.weakly_congruent(other) && other.weakly_congruent(self)
    }

    /// Whether `other` has this nesting, with any tree in place of each leaf.
    pub fn weakly_congruent<U>(&self, other: &Tree<U>) -> bool {
        match (self, other) {
            (Tree::Leaf(_), _) => true,
            (Tree::Tuple(a), Tree::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.weakly_congruent(b))
            }
            _ => false,
        }
    }
}

impl<T: Clone> Tree<T> {
    /// A tuple of the leaves. A leaf stays a leaf.
    pub fn flatten(&self) -> Self {
        match self {
            Tree::Leaf(_) => self.clone(),
            Tree::Tuple(_) => Self::from_vec(self.leaves().cloned().map(Tree::Leaf).collect()),
        }
    }

    /// The modes, and then one more.
    pub fn append(&self, mode: Self) -> Self {
        Self::tuple(self.modes().iter().cloned().chain([mode]))
    }

    /// One more mode, and then the modes.
    pub fn prepend(&self, mode: Self) -> Self {
        Self::tuple([mode].into_iter().chain(self.modes().iter().cloned()))
    }
}

impl<T: Clone + Display> Tree<T> {
    /// One top-level mode.
    pub fn mode(&self, index: usize) -> Result<&Self> {
        self.modes().get(index).ok_or_else(|| error!(Mismatch, "{self} has no mode {index}"))
    }

    /// The mode at a path of indices, outermost first.
    pub fn get(&self, path: &[usize]) -> Result<&Self> {
        path.iter().try_fold(self, |tree, &index| tree.mode(index))
    }

    /// A tuple of the listed modes.
    pub fn select(&self, modes: &[usize]) -> Result<Self> {
        Self::try_tuple(modes.iter().map(|&index| self.mode(index).cloned()))
    }

    /// A tuple of a range of modes.
    pub fn take(&self, range: Range<usize>) -> Result<Self> {
        let modes = self.modes().get(range.clone());
        let modes = modes.ok_or_else(|| error!(Mismatch, "{self} has no modes {range:?}"))?;
        Ok(Self::tuple(modes.iter().cloned()))
    }

    /// Nests a range of modes into one.
    pub fn group_modes(&self, range: Range<usize>) -> Result<Self> {
        let group = self.take(range.clone())?;
        let (before, after) = (&self.modes()[..range.start], &self.modes()[range.end..]);
        Ok(Self::tuple(before.iter().cloned().chain([group]).chain(after.iter().cloned())))
    }

    /// Appends copies of a mode until the rank is at least `rank`.
    pub fn append_to_rank(&self, mode: Self, rank: usize) -> Result<Self> {
        Ok(match self.missing_modes(rank)? {
            0 => self.clone(),
            n => Self::tuple(self.modes().iter().cloned().chain(std::iter::repeat_n(mode, n))),
        })
    }

    /// Prepends copies of a mode until the rank is at least `rank`.
    pub fn prepend_to_rank(&self, mode: Self, rank: usize) -> Result<Self> {
        Ok(match self.missing_modes(rank)? {
            0 => self.clone(),
            n => Self::tuple(std::iter::repeat_n(mode, n).chain(self.modes().iter().cloned())),
        })
    }

    fn missing_modes(&self, rank: usize) -> Result<usize> {
        ensure!(rank <= MAX_LEAVES, Limit, "rank {rank} is over the limit of {MAX_LEAVES}");
        Ok(rank.saturating_sub(self.rank()))
    }

    /// Gives the leaves the nesting of `profile`, which has as many.
    pub fn unflatten<U: Display>(&self, profile: &Tree<U>) -> Result<Self> {
        let mismatch = || error!(Mismatch, "{self} and {profile} differ in their number of leaves");
        let mut leaves = self.leaves();
        let nested = profile.try_map(|_| leaves.next().cloned().ok_or_else(mismatch))?;
        if leaves.next().is_some() { Err(mismatch()) } else { Ok(nested) }
    }

    /// A tuple of the modes where the coordinate keeps. A lone keep marker keeps the whole.
    pub fn slice<I: Display>(&self, coord: &Coord<I>) -> Result<Self> {
        self.pick(coord, true)
    }

    /// A tuple of the modes where the coordinate has an integer: the opposite of [`Tree::slice`].
    pub fn dice<I: Display>(&self, coord: &Coord<I>) -> Result<Self> {
        self.pick(coord, false)
    }

    fn pick<I: Display>(&self, coord: &Coord<I>, kept: bool) -> Result<Self> {
        let wanted = |index: &Index<I>| matches!(index, Index::Keep) == kept;
        if coord.as_leaf().is_some_and(wanted) {
            return Ok(self.clone());
        }
        let mut picked = ShortVec::new();
        self.walk_with(coord, &mut |mode, index| {
            if wanted(index) {
                picked.push(mode.clone());
            }
            Ok(())
        })?;
        Ok(Self::from_vec(picked))
    }

    /// Visits each leaf of `guide` with the mode at the same place here. Ranks must be equal.
    pub(crate) fn walk_with<U: Display>(
        &self,
        guide: &Tree<U>,
        visit: &mut impl FnMut(&Self, &U) -> Result<()>,
    ) -> Result<()> {
        match guide {
            Tree::Leaf(leaf) => visit(self, leaf),
            Tree::Tuple(_) => self.pairs(guide)?.try_for_each(|(a, b)| a.walk_with(b, visit)),
        }
    }

    /// The modes of two trees of equal rank, in pairs.
    pub(crate) fn pairs<'a, U: Display>(
        &'a self,
        other: &'a Tree<U>,
    ) -> Result<impl Iterator<Item = (&'a Self, &'a Tree<U>)>> {
        let (ours, theirs) = (self.rank(), other.rank());
        ensure!(ours == theirs, Mismatch, "{other} has rank {theirs}, but {self} has rank {ours}");
        Ok(self.modes().iter().zip(other.modes()))
    }

    /// Each mode here with the mode of `guide` at the same place, where the guide reaches so far.
    pub(crate) fn guided<'a, U: Display>(
        &'a self,
        guide: &'a Tree<U>,
    ) -> Result<impl Iterator<Item = (&'a Self, Option<&'a Tree<U>>)>> {
        let (ours, theirs) = (self.rank(), guide.rank());
        ensure!(theirs <= ours, Mismatch, "{guide} has rank {theirs}, but {self} has rank {ours}");
        Ok(self.modes().iter().enumerate().map(|(i, mode)| (mode, guide.modes().get(i))))
    }
}

impl<T: Display> Display for Tree<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Tree::Leaf(leaf) => write!(f, "{leaf}"),
            Tree::Tuple(modes) => write!(f, "({})", modes.iter().format(",")),
        }
    }
}

impl<T: Debug> Debug for Tree<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.map(|leaf| format!("{leaf:?}")))
    }
}
