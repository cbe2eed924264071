//! Rewrites loops, and the `break`, `continue` and `return` that leave them.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Block, Error, Expr, ExprForLoop, ExprWhile, Label, Lifetime, Meta, RangeLimits,
};

use crate::rewrite::{Names, Rewriter, has_let};

/// A loop around the code that is being rewritten.
pub(crate) struct OpenLoop {
    label: Option<Lifetime>,
    /// `None` for a loop that stays plain Rust.
    names: Option<Names>,
    has_break: bool,
}

impl Rewriter {
    pub(crate) fn any_loop(&mut self, expression: &mut Expr) -> Option<TokenStream> {
        match expression {
            Expr::ForLoop(each) => {
                self.visit_expr_mut(&mut each.expr);
                if let Some(bounds) = bounds(&each.expr) {
                    return Some(self.range_loop(each, &bounds));
                }
                self.bindings.declare(&each.pat, false);
                self.body(&each.label, None, &mut each.body);
            }
            Expr::While(repeat) if !has_let(&repeat.cond) => return Some(self.while_loop(repeat)),
            Expr::While(repeat) => {
                self.visit_expr_mut(&mut repeat.cond);
                self.body(&repeat.label, None, &mut repeat.body);
            }
            Expr::Loop(repeat) => drop(self.body(&repeat.label, None, &mut repeat.body)),
            _ => unreachable!("not a loop"),
        }
        None
    }

    /// Rewrites a loop's body, and tells whether a `break` leaves it.
    fn body(&mut self, label: &Option<Label>, names: Option<&Names>, body: &mut Block) -> bool {
        let label = label.as_ref().map(|label| label.name.clone());
        self.loops.push(OpenLoop { label, names: names.cloned(), has_break: false });
        self.visit_block_mut(body);
        self.loops.pop().is_some_and(|open| open.has_break)
    }

    fn range_loop(&mut self, each: &mut ExprForLoop, bounds: &TokenStream) -> TokenStream {
        let unroll = unroll(&each.attrs).unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            quote!(Auto)
        });
        let names = self.names();
        self.bindings.watch();
        self.bindings.declare(&each.pat, false);
        let has_break = self.body(&each.label, Some(&names), &mut each.body);
        let (define, label) = (self.define_carried(&names), body_label(&names));
        let Names { state, stage, carried } = names;
        let (pattern, body) = (&each.pat, &each.body);
        quote_spanned!(Span::mixed_site()=> {
            let bounds = #bounds;
            let #stage = ::ferrocute::expand::Stage::TRACED;
            #define
            let unroll = ::ferrocute::expand::Unroll::#unroll;
            let (mut #state, #pattern) =
                ::ferrocute::expand::Loop::range(bounds, unroll, #has_break, #carried!());
            #label: #body
            #state.next(#carried!());
            #state.finish(#carried!());
        })
    }

    fn while_loop(&mut self, repeat: &mut ExprWhile) -> TokenStream {
        let names = self.names();
        self.bindings.watch();
        self.visit_expr_mut(&mut repeat.cond);
        self.body(&repeat.label, Some(&names), &mut repeat.body);
        let (define, label) = (self.define_carried(&names), body_label(&names));
        let Names { state, stage, carried } = names;
        let (condition, body) = (&repeat.cond, &repeat.body);
        quote_spanned!(Span::mixed_site()=> {
            let #stage = ::ferrocute::expand::Stage::of_result(|| #condition);
            #define
            let mut #state = ::ferrocute::expand::Loop::conditional(#stage, #carried!());
            while #state.goes_on() && #state.test(#condition, #carried!()) {
                #label: #body
                #state.next(#carried!());
            }
            #state.finish(#carried!());
        })
    }

    /// An exit is recorded. Rust takes it too, unless that would skip the end of a run-time
    /// branch: there tracing goes on, and the builder drops what it adds.
    pub(crate) fn exit(&mut self, expression: &mut Expr, is_in_arm: bool) -> Option<TokenStream> {
        let (record, jump) = match &*expression {
            Expr::Return(exit) if self.is_kernel && exit.expr.is_none() => {
                (quote!(::ferrocute::expand::end_thread()), quote!(return))
            }
            Expr::Break(exit) if exit.expr.is_none() => self.leave_loop(&exit.label, true)?,
            Expr::Continue(exit) => self.leave_loop(&exit.label, false)?,
            _ => {
                visit_mut::visit_expr_mut(self, expression);
                return None;
            }
        };
        Some(if is_in_arm { quote!(if #record { #jump; }) } else { quote!({ #record; #jump }) })
    }

    fn leave_loop(
        &mut self,
        label: &Option<Lifetime>,
        is_break: bool,
    ) -> Option<(TokenStream, TokenStream)> {
        let target = self.loops.iter_mut().rfind(|open| label.is_none() || open.label == *label)?;
        target.has_break |= is_break;
        let names = target.names.as_ref()?;
        let (Names { state, carried, .. }, label) = (names, body_label(names));
        let method = if is_break { quote!(leave) } else { quote!(skip) };
        Some((quote!(#state.#method(#carried!())), quote!(break #label)))
    }
}

fn body_label(names: &Names) -> Lifetime {
    Lifetime::new(&format!("'{}", names.state), Span::mixed_site())
}

/// The start, stop and step of `a..b`, `a..=b`, or either with `.step_by(step)`.
fn bounds(iterator: &Expr) -> Option<TokenStream> {
    let int = |value: &Expr| quote!(::ferrocute::Int::from(#value));
    let (mut range, step) = match iterator {
        Expr::MethodCall(call) if call.method == "step_by" && call.args.len() == 1 => {
            (&*call.receiver, int(&call.args[0]))
        }
        _ => (iterator, quote!(::ferrocute::Int::from(1))),
    };
    while let Expr::Paren(inner) = range {
        range = &inner.expr;
    }
    let Expr::Range(range) = range else { return None };
    let (start, stop) = (int(range.start.as_ref()?), int(range.end.as_ref()?));
    let past = matches!(range.limits, RangeLimits::Closed(_)).then(|| quote!(+ 1));
    Some(quote!([#start, #stop #past, #step]))
}

/// Reads `#[unroll]`, `#[unroll(4)]` and `#[unroll(never)]`.
fn unroll(attributes: &[Attribute]) -> syn::Result<TokenStream> {
    let Some(attribute) = attributes.iter().find(|it| it.path().is_ident("unroll")) else {
        return Ok(quote!(Auto));
    };
    match &attribute.meta {
        Meta::Path(_) => Ok(quote!(Full)),
        Meta::List(list) if list.tokens.to_string() == "never" => Ok(quote!(Never)),
        _ => match attribute.parse_args::<syn::LitInt>().and_then(|it| it.base10_parse::<u16>()) {
            Ok(1) => Ok(quote!(Never)),
            Ok(factor @ 2..) => Ok(quote!(By(#factor))),
            _ => Err(Error::new_spanned(
                attribute,
                "expected `#[unroll]`, `#[unroll(never)]`, or `#[unroll(n)]` with n from 1 to 65535",
            )),
        },
    }
}
