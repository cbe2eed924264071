//! Rewrites a function's body: statements, comparisons and branches.
//!
//! Bodies expand in place, without closures, so that `return` and `?` keep their meaning. The
//! variables that a construct carries are listed once, in a local `macro_rules!`, whose hygiene
//! keeps them apart from inner variables of the same name.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Arm, BinOp, Block, Expr, ExprBinary, ExprClosure, ExprIf, Ident, ItemFn, Stmt};

use crate::bindings::Bindings;
use crate::loops::OpenLoop;

/// The hidden names of one branch or loop.
#[derive(Clone)]
pub(crate) struct Names {
    pub(crate) state: Ident,
    pub(crate) stage: Ident,
    pub(crate) carried: Ident,
}

#[derive(Default)]
pub(crate) struct Rewriter {
    pub(crate) bindings: Bindings,
    pub(crate) loops: Vec<OpenLoop>,
    pub(crate) error: Option<syn::Error>,
    /// Whether `return` ends a kernel's thread.
    pub(crate) is_kernel: bool,
    constructs: usize,
}

impl Rewriter {
    pub(crate) fn rewrite(function: &mut ItemFn, is_kernel: bool) -> syn::Result<()> {
        let mut rewriter = Rewriter { is_kernel, ..Rewriter::default() };
        function.sig.inputs.iter().for_each(|input| rewriter.bindings.declare_parameter(input));
        rewriter.visit_block_mut(&mut function.block);
        function.block.stmts.insert(0, restore_line());
        rewriter.error.map_or(Ok(()), Err)
    }

    pub(crate) fn names(&mut self) -> Names {
        self.constructs += 1;
        let name = |role| format_ident!("{role}_{}", self.constructs, span = Span::mixed_site());
        Names { state: name("state"), stage: name("stage"), carried: name("ferrocute_carried") }
    }

    /// Ends the latest watch, and defines the macro that lends what changed during it.
    pub(crate) fn define_carried(&mut self, names: &Names) -> TokenStream {
        let (carried, loans) = (&names.carried, self.bindings.changed(&names.stage));
        quote!(macro_rules! #carried { () => { #loans } })
    }

    /// Rewrites a block. In an arm of an `if` statement, an exit may be recorded and not taken.
    fn block(&mut self, block: &mut Block, is_arm: bool) {
        let scope = self.bindings.scope();
        for mut statement in std::mem::take(&mut block.stmts) {
            let span = statement.span();
            match &mut statement {
                Stmt::Item(_) | Stmt::Macro(_) => {}
                Stmt::Local(local) => {
                    let init = local.init.as_ref().map(|init| &*init.expr);
                    let is_borrowed =
                        matches!(init, Some(Expr::Reference(it)) if it.mutability.is_some());
                    local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
                    self.bindings.declare(&local.pat, is_borrowed);
                }
                Stmt::Expr(expression, _) => self.expression(expression, true, is_arm),
            }
            if !matches!(statement, Stmt::Item(_)) {
                block.stmts.push(syn::parse_quote_spanned!(span=> ::ferrocute::expand::at();));
            }
            block.stmts.push(statement);
        }
        self.bindings.leave_scope(scope);
    }

    fn expression(&mut self, expression: &mut Expr, is_statement: bool, is_in_arm: bool) {
        self.bindings.note(expression);
        let scope = self.bindings.scope();
        let rewritten = match expression {
            Expr::If(branch) if !has_let(&branch.cond) => Some(self.branch(branch, is_statement)),
            Expr::Binary(binary) => self.binary(binary),
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => self.any_loop(expression),
            Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => {
                self.exit(expression, is_in_arm)
            }
            Expr::Let(binding) => {
                self.visit_expr_mut(&mut binding.expr);
                return self.bindings.declare(&binding.pat, false);
            }
            Expr::Repeat(repeat) => return self.visit_expr_mut(&mut repeat.expr),
            Expr::Const(_) => None,
            _ => {
                visit_mut::visit_expr_mut(self, expression);
                None
            }
        };
        // The variables of a `let` in a condition last until its `if` or `while` ends.
        if !matches!(expression, Expr::Binary(_)) {
            self.bindings.leave_scope(scope);
        }
        if let Some(tokens) = rewritten {
            *expression = Expr::Verbatim(tokens);
        }
    }

    fn branch(&mut self, branch: &mut ExprIf, is_statement: bool) -> TokenStream {
        self.visit_expr_mut(&mut branch.cond);
        let names = self.names();
        self.bindings.watch();
        self.block(&mut branch.then_branch, is_statement);
        let otherwise = match branch.else_branch.as_mut().map(|(_, otherwise)| &mut **otherwise) {
            None => quote!({}),
            Some(otherwise) => {
                match otherwise {
                    Expr::Block(inner) => self.block(&mut inner.block, is_statement),
                    _ => self.expression(otherwise, is_statement, false),
                }
                quote!(#otherwise)
            }
        };
        let define = self.define_carried(&names);
        let Names { state, stage, carried } = names;
        let (condition, then) = (&branch.cond, &branch.then_branch);
        let arm = |body: TokenStream| {
            quote_spanned!(Span::mixed_site()=> {
                let value = result.insert(#body);
                #state.leave(#stage.lend("the value of the `if`", value), #carried!());
            })
        };
        let (then, otherwise) = (arm(quote!(#then)), arm(otherwise));
        quote_spanned!(Span::mixed_site()=> {
            let condition = #condition;
            let #stage = ::ferrocute::expand::Stage::of(&condition);
            #define
            let mut #state = ::ferrocute::expand::Branch::new(condition, #carried!());
            let mut result = ::core::option::Option::None;
            if #state.takes_then() #then
            if #state.takes_else(#carried!()) #otherwise
            let mut result = result.expect("one arm is taken");
            #state.finish(#stage.lend("the value of the `if`", &mut result), #carried!());
            result
        })
    }

    fn binary(&mut self, binary: &mut ExprBinary) -> Option<TokenStream> {
        let is_plain = has_let(&binary.left) || has_let(&binary.right);
        self.visit_expr_mut(&mut binary.left);
        let method = match binary.op {
            BinOp::And(_) | BinOp::Or(_) if !is_plain => return Some(self.short_circuit(binary)),
            BinOp::Eq(_) => Some("equal"),
            BinOp::Ne(_) => Some("not_equal"),
            BinOp::Lt(_) => Some("less"),
            BinOp::Le(_) => Some("less_or_equal"),
            BinOp::Gt(_) => Some("greater"),
            BinOp::Ge(_) => Some("greater_or_equal"),
            _ => None,
        };
        self.visit_expr_mut(&mut binary.right);
        let method = Ident::new(method?, binary.op.span());
        let (left, right) = (&binary.left, &binary.right);
        Some(quote!(({
            #[allow(unused_imports)]
            use ::ferrocute::expand::{PlainEquality as _, PlainOrder as _, TracedOrder as _};
            ::ferrocute::expand::Operands(&(#left), &(#right)).#method()
        })))
    }

    fn short_circuit(&mut self, binary: &mut ExprBinary) -> TokenStream {
        let names = self.names();
        self.bindings.watch();
        self.visit_expr_mut(&mut binary.right);
        let define = self.define_carried(&names);
        let Names { state, stage, carried } = names;
        let (left, right) = (&binary.left, &binary.right);
        let is_and = matches!(binary.op, BinOp::And(_));
        quote_spanned!(Span::mixed_site()=> ({
            let left = #left;
            let #stage = ::ferrocute::expand::Stage::of(&left);
            #define
            let #state = ::ferrocute::expand::ShortCircuit::new(left, #is_and, #carried!());
            let right = if #state.needs_right() {
                ::core::option::Option::Some(#right)
            } else {
                ::core::option::Option::None
            };
            #state.finish(right, #carried!())
        }))
    }
}

impl VisitMut for Rewriter {
    fn visit_block_mut(&mut self, block: &mut Block) {
        self.block(block, false);
    }

    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        self.expression(expression, false, false);
    }

    fn visit_arm_mut(&mut self, arm: &mut Arm) {
        let scope = self.bindings.scope();
        self.bindings.declare(&arm.pat, false);
        arm.guard.iter_mut().for_each(|(_, guard)| self.visit_expr_mut(guard));
        self.visit_expr_mut(&mut arm.body);
        self.bindings.leave_scope(scope);
    }

    fn visit_expr_closure_mut(&mut self, closure: &mut ExprClosure) {
        closure.inputs.iter().for_each(|input| self.bindings.declare(input, false));
        let outer = (std::mem::take(&mut self.loops), std::mem::take(&mut self.is_kernel));
        self.visit_expr_mut(&mut closure.body);
        (self.loops, self.is_kernel) = outer;
        if let Expr::Block(body) = &mut *closure.body {
            body.block.stmts.insert(0, restore_line());
        }
    }

    // Types and paths hold only constant expressions.
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}

    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
}

/// A statement that gives the caller's line back when the function returns.
fn restore_line() -> Stmt {
    syn::parse_quote_spanned!(Span::mixed_site()=> let _line = ::ferrocute::expand::Line::save();)
}

pub(crate) fn has_let(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(binary) => has_let(&binary.left) || has_let(&binary.right),
        _ => false,
    }
}
