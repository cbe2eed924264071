//! Finds the outer variables that a branch or loop may change, so that they can be carried.
//!
//! A macro sees no types. So it takes every `mut` variable that is assigned, borrowed mutably,
//! called, or the receiver of a method, and every use of a `&mut` reference.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit::Visit;
use syn::{Expr, ExprArray, ExprTuple, FnArg, Ident, Pat, PatIdent, Type, UnOp};

/// How a variable can change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Fixed,
    Mutable,
    /// It is a `&mut` reference.
    Borrowed,
}

/// The variables in scope, and the changes that each open construct makes to earlier ones.
#[derive(Default)]
pub(crate) struct Bindings {
    variables: Vec<(Ident, Access)>,
    /// For each open construct: how many variables came before it, and which of them it changes.
    watchers: Vec<(usize, Vec<usize>)>,
}

impl Bindings {
    pub(crate) fn declare_parameter(&mut self, parameter: &FnArg) {
        match parameter {
            FnArg::Typed(typed) => self.declare(&typed.pat, is_mutable_reference(&typed.ty)),
            FnArg::Receiver(receiver) => {
                let access = match (&receiver.reference, &receiver.mutability) {
                    (_, None) => Access::Fixed,
                    (Some(_), Some(_)) => Access::Borrowed,
                    (None, Some(_)) => Access::Mutable,
                };
                self.variables.push((receiver.self_token.into(), access));
            }
        }
    }

    /// Brings a pattern's variables into scope.
    pub(crate) fn declare(&mut self, pattern: &Pat, is_borrowed: bool) {
        struct Names<'a>(&'a mut Vec<(Ident, Access)>, bool);
        impl Visit<'_> for Names<'_> {
            fn visit_pat_ident(&mut self, binding: &PatIdent) {
                let access = match (&binding.by_ref, &binding.mutability) {
                    (Some(_), Some(_)) => Access::Borrowed,
                    _ if self.1 => Access::Borrowed,
                    (None, Some(_)) => Access::Mutable,
                    (_, None) => Access::Fixed,
                };
                self.0.push((binding.ident.clone(), access));
                syn::visit::visit_pat_ident(self, binding);
            }
        }
        let is_typed_so = matches!(pattern, Pat::Type(typed) if is_mutable_reference(&typed.ty));
        Names(&mut self.variables, is_borrowed || is_typed_so).visit_pat(pattern);
    }

    /// The mark that [`Bindings::leave_scope`] goes back to.
    pub(crate) fn scope(&self) -> usize {
        self.variables.len()
    }

    pub(crate) fn leave_scope(&mut self, mark: usize) {
        self.variables.truncate(mark);
    }

    /// Starts to note changes.
    pub(crate) fn watch(&mut self) {
        self.watchers.push((self.variables.len(), Vec::new()));
    }

    /// Ends the latest watch. Gives an expression that lends the changed variables through `stage`.
    pub(crate) fn changed(&mut self, stage: &Ident) -> TokenStream {
        let (_, changed) = self.watchers.pop().expect("a watch is open");
        let loans = changed.into_iter().map(|index| {
            let (variable, access) = &self.variables[index];
            let name = variable.to_string();
            let through = (*access == Access::Borrowed).then(|| quote!(*));
            quote!(#stage.lend(#name, &mut #through #variable))
        });
        quote!(&mut [#(#loans),*])
    }

    /// Notes what an expression itself changes, apart from its operands.
    pub(crate) fn note(&mut self, expression: &Expr) {
        match expression {
            Expr::Assign(assign) => self.note_place(&assign.left, true),
            Expr::Binary(binary) if is_assignment(&binary.op) => {
                self.note_place(&binary.left, true)
            }
            Expr::Reference(borrow) if borrow.mutability.is_some() => {
                self.note_place(&borrow.expr, true);
            }
            Expr::MethodCall(call) => self.note_place(&call.receiver, false),
            Expr::Call(call) => self.note_place(&call.func, false),
            Expr::Path(_) => self.note_variable(expression, |access| access == Access::Borrowed),
            _ => {}
        }
    }

    fn note_place(&mut self, place: &Expr, is_written: bool) {
        let inner = match place {
            Expr::Field(field) => &field.base,
            Expr::Index(index) => &index.expr,
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => &unary.expr,
            Expr::Paren(inner) => return self.note_place(&inner.expr, is_written),
            Expr::Tuple(ExprTuple { elems, .. }) | Expr::Array(ExprArray { elems, .. }) => {
                let written = elems.iter().filter(|_| is_written);
                return written.for_each(|it| self.note_place(it, true));
            }
            _ => return self.note_variable(place, |access| access != Access::Fixed),
        };
        // Only a `&mut` reference can be written through without being `mut` itself.
        if let Some(index) = self.find(inner).filter(|_| is_written)
            && self.variables[index].1 == Access::Fixed
        {
            self.variables[index].1 = Access::Borrowed;
        }
        self.note_place(inner, is_written);
    }

    fn find(&self, expression: &Expr) -> Option<usize> {
        let Expr::Path(path) = expression else { return None };
        let name = path.path.get_ident()?;
        self.variables.iter().rposition(|(variable, _)| variable == name)
    }

    fn note_variable(&mut self, expression: &Expr, counts: impl Fn(Access) -> bool) {
        let Some(index) = self.find(expression).filter(|&index| counts(self.variables[index].1))
        else {
            return;
        };
        for (earlier, changed) in &mut self.watchers {
            if index < *earlier && !changed.contains(&index) {
                changed.push(index);
            }
        }
    }
}

fn is_mutable_reference(ty: &Type) -> bool {
    matches!(ty, Type::Reference(reference) if reference.mutability.is_some())
}

fn is_assignment(op: &syn::BinOp) -> bool {
    use syn::BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | BitXorAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}
